"""What the kernels themselves say about a difference in compute time."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import Flags, Ids, Values, group_median
from npuscope.model.job import Job
from npuscope.v1.diagnosis_pb2 import KernelGap
from npuscope_tuner.diagnosis.prose import Sentence, sentence

_LIKE_KERNELS = """
WITH placed AS (
    SELECT * FROM kernel_sums JOIN (SELECT unnest($ranks) AS rank, unnest($pools) AS pool) USING (rank)
    WHERE step IN (SELECT unnest($steps)) AND input_shapes IS NOT NULL
), own AS (
    SELECT rank, pool, hash(name, input_shapes, input_dtypes) AS kernel, sum(total_ns) AS total_ns,
        sum(call_count) AS call_count, any_value(coalesce(op_type, name, '')) AS label
    FROM placed GROUP BY ALL
), usual AS (
    SELECT pool, kernel, quantile_disc(total_ns / call_count, 0.5) AS call_ns, count(*) AS rank_count,
        min(call_count) = max(call_count) AS same_count,
        count(*) > 1 AND NOT regexp_matches(any_value(label), $unlike) AS is_like
    FROM own GROUP BY ALL
)
SELECT rank,
    sum(total_ns) FILTER (is_like) / sum(call_ns * call_count) FILTER (is_like) AS slowness,
    median(total_ns / (call_ns * call_count)) FILTER (is_like) AS typical_slowness,
    sum(total_ns) FILTER (is_like) / sum(total_ns) AS shared_ratio,
    sum(total_ns) FILTER (same_count AND rank_count = pool_size) / sum(total_ns) AS same_ratio
FROM own JOIN usual USING (pool, kernel)
JOIN (SELECT pool, count(DISTINCT rank) AS pool_size FROM own GROUP BY pool) USING (pool)
GROUP BY rank
"""
_KERNEL_TIMES = """
SELECT coalesce(op_type, name) AS name, coalesce(input_shapes, '') AS input_shapes,
    coalesce(any_value(output_shapes), '') AS output_shapes,
    coalesce(sum(total_ns) FILTER (blamed), 0) AS blamed_ns, coalesce(sum(total_ns) FILTER (NOT blamed), 0) AS peer_ns,
    coalesce(sum(call_count) FILTER (blamed), 0) AS blamed_count,
    coalesce(sum(call_count) FILTER (NOT blamed), 0) AS peer_count
FROM kernel_sums JOIN (SELECT unnest($ranks) AS rank, unnest($blamed) AS blamed) USING (rank)
WHERE step IN (SELECT unnest($steps))
GROUP BY 1, 2 ORDER BY 1, 2
"""
# Packed sequences and the routing of tokens change these kernels' work without changing their shapes, and a kernel
# that is fused with a collective lasts longest on the ranks that wait.
_UNLIKE_KERNELS = (
    "(?i)attention|attn|fmha|grouped_?(matmul|gemm)"
    "|all_?(reduce|gather)|reduce_?scatter|all_?to_?all|MoeDistribute|msccl|cross_device_reduce"
)
# A rank's speed is judged by kernels that others run too only if those make up this much of its time.
_LEAST_SHARED_RATIO = 0.02
_SAME_WORK_RATIO = 0.95
_NOISE_FACTOR = 3
_SHOWN_KERNELS = 5
# A dimension explains a gap if its kernels make up this share of it, and the peers spend a small part of that on them.
_DIMENSION_GAP_RATIO = 0.5
_DIMENSION_PEER_RATIO = 0.25


@dataclass(frozen=True, eq=False)
class LikeKernels:
    """One value per member."""

    # Its time for the kernels that its peers run too, at the same shapes, over theirs. NaN without shapes.
    slowness: Values
    # Whether it runs other shapes, or other numbers of kernels, than its peers.
    has_other_work: Flags
    # The same as `slowness` for the median kernel, however short.
    typical_slowness: Values


@dataclass(frozen=True)
class KernelGaps:
    largest: Sequence[KernelGap] = ()
    dimension: Sequence[Sentence] = ()
    is_same_work: bool = False


def compare_like_kernels(job: Job) -> LikeKernels:
    """Ranks are compared within their stage. Those that are alone in theirs are compared with each other."""
    ranks, stage = job.ops.ranks, job.peers.stage
    pools = np.where(np.bincount(stage)[stage] > 1, stage, -1)
    parameters = {"ranks": ranks.tolist(), "pools": pools.tolist(), "steps": list(job.steps)}
    found = job.run.query(_LIKE_KERNELS, parameters | {"unlike": _UNLIKE_KERNELS})
    member = np.searchsorted(ranks, np.asarray(found["rank"]))
    slowness, typical = np.full((2, len(ranks)), np.nan)
    slowness[member] = np.where(np.asarray(found["shared_ratio"]) >= _LEAST_SHARED_RATIO, found["slowness"], np.nan)
    typical[member] = found["typical_slowness"]
    has_other_work = np.zeros(len(ranks), bool)
    has_other_work[member] = ~(np.asarray(found["same_ratio"]) >= _SAME_WORK_RATIO)
    return LikeKernels(_beyond_noise(slowness, pools + 1), has_other_work, typical)


def _beyond_noise(slowness: Values, pools: Ids) -> Values:
    """Of two ranks the quicker sets each kernel's norm, so noise lifts both above it. The lower shows by how much."""
    floor = np.fmax(group_median(pools, slowness), 1)[pools]
    return np.where(slowness - floor > _NOISE_FACTOR * (floor - 1), slowness / floor, np.minimum(slowness / floor, 1))


def kernel_gaps(job: Job, blamed: Flags, peers: Flags) -> KernelGaps:
    """The kernels on which the blamed members spend more than their peers, each per rank and step."""
    blamed, peers = blamed & job.ops.has_timeline, peers & job.ops.has_timeline
    if not (blamed.any() and peers.any()):
        return KernelGaps()
    either = blamed | peers
    parameters = {"ranks": job.ops.ranks[either].tolist(), "blamed": blamed[either].tolist(), "steps": list(job.steps)}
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
