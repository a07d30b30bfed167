"""Compares each rank's kernels with the same kernels on other ranks."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from npuscope.model.arrays import Flags, Values
from npuscope.model.job import Job
from npuscope.tables.device import IS_COMPUTE
from npuscope.tables.kernel_kinds import ATTENTION_KERNEL, EXPERT_KERNEL, OPTIMIZER_KERNEL

# `period` is the step's index, or 0 where steps cannot be compared.
_PLACED = f"""
WITH placed AS (
    SELECT rank, stage, if($has_steps, list_position($steps, step) - 1, 0) AS period, name,
        coalesce(op_type, name, '') AS label, input_shapes, input_dtypes, output_shapes, total_ns, call_count
    FROM kernel_sums JOIN (SELECT unnest($ranks) AS rank, unnest($stages) AS stage) USING (rank)
    WHERE step IN (SELECT unnest($steps)) AND total_ns > 0 AND {IS_COMPUTE}
), labels AS (
    SELECT label, regexp_matches(label, '{ATTENTION_KERNEL}') OR regexp_matches(label, '{EXPERT_KERNEL}') AS varies,
        regexp_matches(label, '{OPTIMIZER_KERNEL}') AS is_optimizer, regexp_matches(label, '(?i)matmul') AS is_matmul
    FROM (SELECT DISTINCT label FROM placed)
)
"""
# A kernel that most ranks of the stage run at the same shapes is compared as it is. The others, whose shapes follow
# the number of tokens, are added up by name. Their time is compared after allowing for their size, by the exponent
# that relates the two on the whole stage.
_BY_SHAPES = f"""{_PLACED}, own AS (
    SELECT rank, stage, period, label, hash(name, input_shapes, input_dtypes) AS kernel,
        any_value(input_shapes) AS input_shapes, any_value(output_shapes) AS output_shapes,
        sum(total_ns) AS total_ns, sum(call_count) AS call_count
    FROM placed WHERE input_shapes IS NOT NULL GROUP BY ALL
), in_job AS (
    SELECT period, kernel, quantile_disc(total_ns / call_count, 0.5) AS call_ns, count(*) AS job_count
    FROM own GROUP BY ALL
), in_stage AS (
    SELECT stage, period, kernel, count(*) AS stage_count, min(call_count) = max(call_count) AS same_count
    FROM own GROUP BY ALL
), stages AS (
    SELECT stage, count(DISTINCT rank) AS stage_size FROM own GROUP BY ALL
), counted AS MATERIALIZED (
    SELECT *, job_count > 1 AND 2 * stage_count > stage_size AS is_shared
    FROM own JOIN in_job USING (period, kernel) JOIN in_stage USING (stage, period, kernel)
    JOIN stages USING (stage) JOIN labels USING (label)
), tensors AS (
    SELECT *, [list_product([try_cast(size AS DOUBLE) FOR size IN string_split(shape, ',')])
            FOR shape IN string_split(input_shapes, ';')] AS inputs,
        list_product([try_cast(size AS DOUBLE) FOR size IN string_split(output_shapes, ',')]) AS output
    FROM counted WHERE NOT is_shared AND NOT varies AND stage_size > 1
), by_name AS (
    SELECT rank, stage, period, label, sum(total_ns) AS total_ns, ln(sum(total_ns) / sum(call_count)) AS time,
        ln(1 + sum(call_count * abs(coalesce(if(is_matmul, sqrt(abs(inputs[1] * inputs[2] * output)), NULL),
            list_sum(inputs), 0))) / sum(call_count)) AS size
    FROM tensors GROUP BY ALL
), centred AS (
    SELECT * REPLACE (time - median(time) OVER peers AS time, size - median(size) OVER peers AS size)
    FROM by_name WHERE isfinite(size) WINDOW peers AS (PARTITION BY stage, period, label)
    QUALIFY count(*) OVER peers > 1
), exponents AS (
    SELECT stage, label, least(greatest(median(time / size), 0), 3) AS exponent
    FROM centred WHERE abs(size) > 0.005 GROUP BY ALL
), resized AS (
    SELECT *, time - coalesce(exponent, 1) * size AS excess FROM centred LEFT JOIN exponents USING (stage, label)
), compared AS (
    SELECT rank, period, total_ns, call_ns * call_count AS usual_ns FROM counted WHERE is_shared AND NOT varies
    UNION ALL
    SELECT rank, period, total_ns,
        total_ns / exp(excess - quantile_disc(excess, 0.5) OVER (PARTITION BY stage, period, label)) FROM resized
), totals AS (
    SELECT rank, period, sum(total_ns) AS all_ns, coalesce(sum(total_ns) FILTER (stage_count = stage_size
        AND (same_count OR NOT $has_steps)), 0) / all_ns AS same_ratio
    FROM counted GROUP BY ALL
)
SELECT rank, period, same_ratio, median(total_ns / usual_ns) AS typical,
    if(sum(total_ns) >= $least_ratio * all_ns, sum(total_ns) / sum(usual_ns), NULL) AS slowness
FROM totals LEFT JOIN compared USING (rank, period) GROUP BY rank, period, same_ratio, all_ns
"""
_BY_NAMES = f"""{_PLACED}, own AS (
    SELECT rank, stage, period, name, is_optimizer, sum(total_ns) AS total_ns,
        sum(total_ns) / sum(call_count) AS call_ns
    FROM placed JOIN labels USING (label) WHERE NOT varies GROUP BY ALL
), in_stage AS (
    SELECT stage, period, name, quantile_disc(call_ns, 0.5) AS stage_ns FROM own GROUP BY ALL
), in_job AS (
    SELECT period, name, quantile_disc(stage_ns, 0.5) AS job_ns, count(*) AS stage_count FROM in_stage GROUP BY ALL
)
SELECT rank, period, median(call_ns / stage_ns) FILTER (NOT is_optimizer) AS typical,
    sum(total_ns) FILTER (is_optimizer) / sum(total_ns * stage_ns / call_ns) FILTER (is_optimizer) AS optimizer,
    if(count_if(stage_count > 1) >= $least_count, quantile_cont(stage_ns / job_ns, 0.25) FILTER (stage_count > 1), NULL)
        AS of_stage
FROM own JOIN in_stage USING (stage, period, name) JOIN in_job USING (period, name) GROUP BY ALL
"""
# A rank's speed is judged by kernels that others run too only if those make up this much of its time.
_LEAST_SHARED_RATIO = 0.02
_SAME_WORK_RATIO = 0.95
# Stages are compared by the names of their kernels only if they share this many.
_LEAST_NAME_COUNT = 5


@dataclass(frozen=True, eq=False)
class LikeKernels:
    """Grids of members by steps, or with one column where steps cannot be compared.

    Each value is a member's time over the usual time, and NaN where it is unknown. Attention and the experts' kernels
    are left out, as the samples change their work without changing their shapes.
    """

    # For kernels of the same shapes. Unknown without shapes.
    slowness: Values
    # For the median kernel, however short.
    typical: Values
    # For the optimizer's kernels, which no sample lengthens. Known only without shapes, as is the next.
    optimizer: Values
    # That of the member's stage against the other stages, which three in four kernels reach.
    of_stage: Values
    # Per member: whether it runs other shapes, or other numbers of kernels, than its peers.
    has_other_work: Flags


def compare_like_kernels(job: Job) -> LikeKernels:
    parameters = {
        "ranks": job.members.ranks.tolist(),
        "stages": job.peers.stage.tolist(),
        "steps": list(job.steps),
        "has_steps": job.has_steps,
    }
    by_shapes = job.run.query(_BY_SHAPES, parameters | {"least_ratio": _LEAST_SHARED_RATIO})
    slowness, typical, same_ratio = (_grid(job, by_shapes, name) for name in ("slowness", "typical", "same_ratio"))
    optimizer = of_stage = np.full(slowness.shape, np.nan)
    if np.isnan(slowness).any():
        by_names = job.run.query(_BY_NAMES, parameters | {"least_count": _LEAST_NAME_COUNT})
        optimizer, of_stage = _grid(job, by_names, "optimizer"), _grid(job, by_names, "of_stage")
        typical = np.where(np.isnan(slowness), _grid(job, by_names, "typical"), typical)
    return LikeKernels(slowness, typical, optimizer, of_stage, (same_ratio < _SAME_WORK_RATIO).any(axis=1))


def _grid(job: Job, rows: pa.Table, column: str) -> Values:
    grid = np.full((len(job.members), job.peers.iteration_count if job.has_steps else 1), np.nan)
    member, period = np.searchsorted(job.members.ranks, np.asarray(rows["rank"])), np.asarray(rows["period"])
    has_ops = period < grid.shape[1]
    grid[member[has_ops], period[has_ops]] = np.asarray(rows[column])[has_ops]
    return grid
