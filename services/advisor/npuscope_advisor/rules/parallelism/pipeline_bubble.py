"""Stages that stand still while the pipeline fills and drains."""

from collections.abc import Iterator

import numpy as np

from npuscope.model.pipeline import find_pipeline, has_transfers
from npuscope.store.run_data import RunData
from npuscope_advisor.framework.rule import Context, Need, Observation, Rule

# With this many micro-batches for each stage, the bubble is under a fifth of the step.
_MICRO_BATCHES_PER_STAGE = 4
_CHUNKS = 2


def check(context: Context) -> Iterator[Observation]:
    steps, pipeline = context.steps, context.run.derived(find_pipeline)
    if pipeline is None:
        return
    # Schedules that fill the bubble with other work wait less than the arithmetic of 1F1B says.
    exposed_ns = np.fmin(steps.exposed_communication_ns, steps.length_ns)
    least_wait_ns = float(steps.rank_means(exposed_ns).min())
    bubble_ns = min(pipeline.bubble_ns * pipeline.iterations_per_step, least_wait_ns)
    step_ns = steps.step_ns
    if bubble_ns <= context.thresholds["step_ratio"] * step_ns:
        return
    stage_count, micro_batches = len(pipeline.pass_ns), pipeline.micro_batches
    more = max(2 * micro_batches, _MICRO_BATCHES_PER_STAGE * stage_count)
    figures = {
        "stage_count": stage_count,
        "micro_batch_count": micro_batches,
        "bubble_ns": bubble_ns,
        "bubble_ratio": bubble_ns / step_ns,
        "more_count": more,
        "more_gain_ns": bubble_ns * (1 - micro_batches / more),
        "chunk_count": _CHUNKS,
        "interleaved_gain_ns": bubble_ns * (1 - 1 / _CHUNKS),
    }
    yield Observation(context.ranks, figures, np.full(steps.shape, bubble_ns), source=None)


def _checkable_ranks(run: RunData) -> list[int]:
    """A job without a pipeline lacks nothing."""
    return list(run.ranks) if run.derived(find_pipeline) or not run.derived(has_transfers) else []


RULE = Rule(check, needs=(Need("schedule", _checkable_ranks),))
