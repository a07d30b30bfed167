"""Random jobs for benchmarks and property tests."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import exp, log

import numpy as np

from npuscope.errors import InvalidInputError
from npuscope_simulator.job import Fault, FaultKind, GradientSync, Job, PipelineStyle
from npuscope_simulator.model.arrays import Stream, generator
from npuscope_simulator.model.network import communicating_pairs

MIN_RANKS = 8
DP_SIZES = (1, 2, 3, 4, 6, 8, 16, 32, 64, 128, 256)
TP_SIZES = PP_SIZES = (1, 2, 4, 8)
HEALTHY_SHARE = 0.25
TWO_FAULT_SHARE = 0.2  # of the jobs that have a fault
MIN_COST, MAX_COST = 0.05, 0.4
DENSE_FAULTS: list[FaultKind] = [
    kind for kind in FaultKind if kind not in (FaultKind.HOT_EXPERT, FaultKind.SLOW_CPU, FaultKind.SLOW_NETWORK)
]


def random_job(seed: int, max_ranks: int = 256) -> Job:
    """A job of mixed shape, style and profiling level, with no fault, one or two."""
    if max_ranks < MIN_RANKS:
        raise InvalidInputError(f"max_ranks must be {MIN_RANKS} or more, not {max_ranks}")
    random = generator(seed, Stream.SHAPE)
    fault_count = 0 if random.random() < HEALTHY_SHARE else 2 if random.random() < TWO_FAULT_SHARE else 1
    kinds = [DENSE_FAULTS[index] for index in random.permutation(len(DENSE_FAULTS))[:fault_count]]
    # A stage is placed first, so that the other fault can keep clear of it.
    kinds.sort(key=lambda kind: kind is not FaultKind.STAGE_IMBALANCE)
    job = _draw_healthy_job(random, seed, max_ranks, kinds)
    taken: set[int] = set()
    for kind in kinds:
        fault = _draw_fault(random, job, kind, taken)
        job = replace(job, faults=(*job.faults, fault))
        taken.update(fault.ranks)
    return job


def _draw_healthy_job(random: np.random.Generator, seed: int, max_ranks: int, kinds: list[FaultKind]) -> Job:
    min_dp = 2 if FaultKind.WORKLOAD_IMBALANCE in kinds else 1
    min_pp = 2 if FaultKind.STAGE_IMBALANCE in kinds else 1
    # In a stage of one or two ranks, a slow rank could not be told from a heavy stage or a fast neighbour.
    shapes = [
        (dp, tp, pp)
        for dp, tp, pp in product(DP_SIZES, TP_SIZES, PP_SIZES)
        if MIN_RANKS <= dp * tp * pp <= max_ranks and dp >= min_dp and pp >= min_pp and dp * tp > 2
    ]
    dp, tp, pp = _pick(random, shapes)
    # Level0 records nothing about links.
    level = 1 if FaultKind.SLOW_LINK in kinds else _pick(random, (0, 1, 1, 1, 1))
    return Job(
        dp=dp,
        tp=tp,
        pp=pp,
        steps=_pick(random, (2, 3, 4)),
        micro_batches=_pick(random, (1, 2) if pp == 1 else (2, 4)),
        layers=_pick(random, (1, 1, 2)),
        seed=seed,
        hidden_size=_pick(random, (4096, 8192)),
        sequence_length=_pick(random, (8192, 16384)),
        pipeline_style=_pick(random, list(PipelineStyle)),
        gradient_sync=_pick(random, list(GradientSync)),
        sharded_optimizer=random.random() < 0.3,
        host_clock_offset_ns=int(10 ** random.uniform(3, 9.5)),
        level=level,
        step_markers=random.random() < 0.85,
        counters_per_kernel=0,
    )


def _draw_fault(random: np.random.Generator, job: Job, kind: FaultKind, taken: set[int]) -> Fault:
    cost = round(exp(random.uniform(log(MIN_COST), log(MAX_COST))), 3)
    period = _pick(random, (1, 2)) if kind is FaultKind.GC else 1
    spread = kind in (FaultKind.HOST, FaultKind.STAGE_IMBALANCE) and random.random() < 0.5
    return Fault(kind, _draw_ranks(random, job, kind, taken), cost, period, spread)


def _draw_ranks(random: np.random.Generator, job: Job, kind: FaultKind, taken: set[int]) -> tuple[int, ...]:
    match kind:
        case FaultKind.WORKLOAD_IMBALANCE:
            return ()
        case FaultKind.STAGE_IMBALANCE:
            return job.stage_ranks(_pick(random, range(job.pp)))
        case FaultKind.SLOW_LINK:
            by_role = [
                [pair for pair in pairs if taken.isdisjoint(pair)] for pairs in communicating_pairs(job).values()
            ]
            return _pick(random, _pick(random, [pairs for pairs in by_role if pairs]))
        case _:
            return (_pick(random, [rank for rank in range(job.world_size) if rank not in taken]),)


def _pick[Option](random: np.random.Generator, options: Sequence[Option]) -> Option:
    return options[int(random.integers(len(options)))]
