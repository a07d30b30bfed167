"""The kernels that make up a difference in compute time."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from npuscope.model.arrays import Flags
from npuscope.model.job import Job
from npuscope.tables.device import IS_COMPUTE
from npuscope.v1.diagnosis_pb2 import KernelGap
from npuscope_tuner.diagnosis.prose import Sentence, sentence

_KERNEL_TIMES = f"""
SELECT coalesce(op_type, name) AS name, coalesce(input_shapes, '') AS input_shapes,
    coalesce(any_value(output_shapes), '') AS output_shapes,
    coalesce(sum(total_ns) FILTER (blamed), 0) AS blamed_ns, coalesce(sum(total_ns) FILTER (NOT blamed), 0) AS peer_ns,
    coalesce(sum(call_count) FILTER (blamed), 0) AS blamed_count,
    coalesce(sum(call_count) FILTER (NOT blamed), 0) AS peer_count
FROM kernel_sums JOIN (SELECT unnest($ranks) AS rank, unnest($blamed) AS blamed) USING (rank)
WHERE step IN (SELECT unnest($steps)) AND {IS_COMPUTE}
GROUP BY 1, 2 ORDER BY 1, 2
"""
_SAME_WORK_RATIO = 0.95
_SHOWN_KERNELS = 5
# A dimension explains a gap if its kernels make up this share of it, and the peers spend a small part of that on them.
_DIMENSION_GAP_RATIO = 0.5
_DIMENSION_PEER_RATIO = 0.25


@dataclass(frozen=True)
class KernelGaps:
    largest: Sequence[KernelGap] = ()
    dimension: Sequence[Sentence] = ()
    is_same_work: bool = False


def kernel_gaps(job: Job, blamed: Flags, peers: Flags) -> KernelGaps:
    """The kernels on which the blamed members spend more than their peers, each per rank and step."""
    blamed, peers = blamed & job.members.has_timeline, peers & job.members.has_timeline
    if not (blamed.any() and peers.any()):
        return KernelGaps()
    either = blamed | peers
    parameters = {
        "ranks": job.members.ranks[either].tolist(),
        "blamed": blamed[either].tolist(),
        "steps": list(job.steps),
    }
    rows = job.run.rows(_KERNEL_TIMES, parameters)
    gaps = [
        KernelGap(
            name=row.name,
            input_shapes=row.input_shapes,
            observed_ns=job.per_step(row.blamed_ns / blamed.sum()),
            expected_ns=job.per_step(row.peer_ns / peers.sum()),
        )
        for row in rows
    ]
    same_work_ns = sum(
        row.blamed_ns
        for row in rows
        if row.input_shapes and row.blamed_count * peers.sum() == row.peer_count * blamed.sum()
    )
    widest = sorted(gaps, key=lambda gap: gap.expected_ns - gap.observed_ns)[:_SHOWN_KERNELS]
    return KernelGaps(
        [gap for gap in widest if gap.observed_ns > gap.expected_ns],
        _telling_dimension(gaps, [f"{row.input_shapes};{row.output_shapes}" for row in rows]),
        same_work_ns > _SAME_WORK_RATIO * sum(row.blamed_ns for row in rows),
    )


def _telling_dimension(gaps: Sequence[KernelGap], shapes: Sequence[str]) -> list[Sentence]:
    """A size, such as the vocabulary's, whose kernels run mostly on the blamed ranks and make up most of the gap."""
    observed: dict[int, int] = defaultdict(int)
    expected: dict[int, int] = defaultdict(int)
    for gap, text in zip(gaps, shapes, strict=True):
        for dimension in set(map(int, re.findall(r"\d{1,18}", text))):
            observed[dimension] += gap.observed_ns
            expected[dimension] += gap.expected_ns
    least_ns = max(1, _DIMENSION_GAP_RATIO * sum(gap.observed_ns - gap.expected_ns for gap in gaps))
    telling = [
        (observed[dimension] - expected[dimension], dimension)
        for dimension in observed
        if dimension > 1 and expected[dimension] <= _DIMENSION_PEER_RATIO * observed[dimension]
    ]
    gap_ns, dimension = max(telling, default=(0, 0))
    return [sentence("dimension", dimension=dimension, gap_ns=gap_ns)] if gap_ns >= least_ns else []
