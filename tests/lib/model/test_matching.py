"""Collectives are matched by order and timing, whatever their names and however the captures' windows differ."""

import numpy as np
import pytest

from npuscope.model.job import job_of
from tests.support.planted import group, plant, span

OP_COUNT = 60


def capture(rank, ends_ms, kept, clock_ms):
    """Each op's size is its true number, and its name counts from the capture's start."""
    ops = [
        span(ends_ms[n] - 0.2 + clock_ms, ends_ms[n] + clock_ms, name=f"hcom_allReduce__1_{seen}_1", element_count=n)
        for seen, n in enumerate(kept)
    ]
    return {"comm_ops": [op | {"group_key": "1"} for op in ops], "groups": [group("1", [0, 1, 2], rank, "tp")]}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("flaw", ["starts late", "stops early", "shifted", "lost an op"])
def test_each_instance_holds_one_true_collective(shared_store, seed, flaw):
    chance = np.random.default_rng(seed)
    ends_ms, cut = np.cumsum(chance.uniform(1, 3, OP_COUNT)).tolist(), int(chance.integers(2, 20))
    whole, flawed = {
        "starts late": (range(OP_COUNT), range(cut, OP_COUNT)),
        "stops early": (range(OP_COUNT), range(OP_COUNT - cut)),
        "shifted": (range(OP_COUNT - cut), range(cut, OP_COUNT)),
        "lost an op": (range(OP_COUNT), [n for n in range(OP_COUNT) if n != cut]),
    }[flaw]
    captures = {rank: capture(rank, ends_ms, flawed if rank == seed % 3 else whole, rank * 0.7) for rank in range(3)}
    run = plant(shared_store, captures)
    job = job_of(run)
    true_ops = {instance: set() for instance in job.instances.instance.tolist()}
    for instance, number in zip(job.instances.instance.tolist(), job.ops.size.tolist(), strict=True):
        true_ops[instance].add(number)
    assert all(len(numbers) == 1 for numbers in true_ops.values())
    assert (job.instances.size == 3).sum() == len(set(whole) & set(flawed))
