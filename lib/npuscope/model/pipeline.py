"""A pipeline's stages and micro-batches, and the time that it takes to fill and drain.

The slowest stage must work through every micro-batch. It stands still while the first one passes the stages before it
and the last one returns through them, and while the last one visits the stages after it. So it loses one forward and
backward pass of each other stage: with 4 stages of 10 ms and 2 micro-batches, 30 ms beside its 20 ms of work.
"""

from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import Ids, Values, group_ids, group_max, group_median, group_sum
from npuscope.model.collectives.ops import Ops
from npuscope.model.job import job_of
from npuscope.model.topology.peers import Peers
from npuscope.store.run_data import RunData


@dataclass(frozen=True)
class Pipeline:
    micro_batches: int
    # Per stage: one micro-batch's forward and backward pass. A stage that was not measured has the others' median.
    pass_ns: Values
    # How often the pipeline runs in a step: once, unless the capture has no step markers.
    iterations_per_step: float

    @property
    def bubble_ns(self) -> float:
        """In one iteration."""
        return float(self.pass_ns.sum() - self.pass_ns.max())


@dataclass(frozen=True)
class _Stages:
    """What the transfers of each captured stage look like in a usual iteration."""

    number: Ids
    transfer_count: Values
    # From the first transfer to the last, outside transfers.
    work_ns: Values


def has_transfers(run: RunData) -> bool:
    """Whether any rank sends to or receives from one other, as a pipeline's stages do."""
    return bool(run.rows("SELECT rank FROM comm_ops WHERE is_p2p LIMIT 1"))


def find_pipeline(run: RunData) -> Pipeline | None:
    """None unless the ranks' sends and receives are as many as a 1F1B schedule has."""
    if not (run.derived(has_transfers) and (job := job_of(run)) and job.ops.is_p2p.any()):
        return None
    ops, peers = job.ops, job.peers
    stages = _measure_stages(ops, peers)
    stated = run.rows("SELECT coalesce(max(pp_size), 0) AS size FROM ranks")[0].size
    stage_count = max(stated, int(stages.number.max()) + 1)
    is_batched = bool(ops.has_type("batchsendrecv").any())
    micro_batches = _count_micro_batches(stages, stage_count, is_batched) if stage_count > 1 else None
    if micro_batches is None:
        return None
    # The first stage's first forward pass comes before its first transfer, and its last backward pass after its last.
    passes = micro_batches - (stages.number == 0)
    if not passes.any():
        return None
    measured_ns = stages.work_ns[passes > 0] / passes[passes > 0]
    pass_ns = np.full(stage_count, np.median(measured_ns))
    pass_ns[stages.number[passes > 0]] = measured_ns
    iterations_per_rank = np.unique(group_ids(ops.member, peers.iteration)).size / len(ops.members)
    steps_per_rank = np.unique(group_ids(ops.member, ops.step)).size / len(ops.members)
    return Pipeline(micro_batches, pass_ns, iterations_per_rank / steps_per_rank)


def _measure_stages(ops: Ops, peers: Peers) -> _Stages:
    """A `cell` is one rank's iteration. The median over a stage's cells leaves out stragglers and warm-up."""
    member, start, end = ops.member[ops.is_p2p], ops.start[ops.is_p2p], ops.end[ops.is_p2p]
    cell = group_ids(member, peers.iteration[ops.is_p2p])
    first_transfer = np.unique(cell, return_index=True)[1]
    numbers, stage_of_cell = np.unique(peers.stage[member[first_transfer]], return_inverse=True)

    # Transfers to different neighbours may overlap, so work starts only once the earlier ones have all ended.
    cell_offset = cell * group_max(cell, end).max()
    busy_until = np.maximum.accumulate(end + cell_offset) - cell_offset
    gap_before = np.maximum(start - np.roll(busy_until, 1), 0)
    gap_before[first_transfer] = 0

    if not peers.stages_are_numbered:
        # The later a stage, the longer its first transfer waits for the pipeline to fill.
        numbers = group_median(stage_of_cell, (end - start)[first_transfer]).argsort().argsort()
    transfer_count = group_median(stage_of_cell, np.bincount(cell).astype(np.float64))
    return _Stages(numbers, transfer_count, group_median(stage_of_cell, group_sum(cell, gap_before)))


def _count_micro_batches(stages: _Stages, stage_count: int, is_batched: bool) -> int | None:
    """The number at which 1F1B gives every captured stage as many transfers as it has."""
    for micro_batches in range(1, int(stages.transfer_count.min()) + 1):
        expected = [_transfer_count(stage, stage_count, micro_batches, is_batched) for stage in stages.number.tolist()]
        if expected == stages.transfer_count.tolist():
            return micro_batches
    return None


def _transfer_count(stage: int, stage_count: int, micro_batches: int, is_batched: bool) -> int:
    """Each micro-batch crosses each of a stage's boundaries twice. After warm-up, a batch joins two crossings."""
    steady = max(micro_batches - (stage_count - stage - 1), 0) if is_batched else 0
    with_earlier_stage = 2 * micro_batches - max(steady - 1, 0) if stage > 0 else 0
    with_later_stage = 2 * micro_batches - steady if stage < stage_count - 1 else 0
    return with_earlier_stage + with_later_stage
