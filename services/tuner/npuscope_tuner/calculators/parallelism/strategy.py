"""The job's parallel mode, stages and places, with the advice for that mode."""

from collections import defaultdict
from dataclasses import asdict, fields

from npuscope.model.steps.selection import at_step
from npuscope.model.topology.layout import AXES, AXIS_OF_ROLE, rank_places
from npuscope.model.topology.peers import marks_steps
from npuscope.store.run_data import RunData
from npuscope.tables.job import PARALLEL_STRATEGY, RANKS
from npuscope.v1 import parallelism_pb2 as api
from npuscope.v1.run_pb2 import Skipped
from npuscope_tuner.calculator import Calculator, requested_step
from npuscope_tuner.calculators.parallelism.advice import (
    CHECKS,
    EXPOSED_COLLECTIVES,
    UNSPLIT_GRADIENTS,
    Check,
    RankSums,
)
from npuscope_tuner.calculators.parallelism.times import parallel_times
from npuscope_tuner.comparison import Comparison, compare
from npuscope_tuner.phrases import phrase, say
from npuscope_tuner.selection import skipped_unless

_TIMES = [field.name for field in fields(RankSums) if field.name != "step_count"]


def get_parallel_strategy(run: RunData, request: api.GetParallelStrategyRequest) -> api.GetParallelStrategyResponse:
    run = at_step(run, requested_step(request))
    compared, places, mode = compare(run, request), rank_places(run), _mode(run)
    response = api.GetParallelStrategyResponse(
        mode=mode, places=[api.RankPlace(rank=rank, **asdict(place)) for rank, place in places.items()]
    )
    if mode == api.PARALLEL_MODE_PIPELINE:
        stages = defaultdict(list)
        for rank, place in places.items():
            if place.pp is not None:
                stages[place.pp].append(rank)
        response.stages.extend(api.PipelineStage(stage=stage, ranks=stages[stage]) for stage in sorted(stages))
    if mode == api.PARALLEL_MODE_UNSPECIFIED:
        response.skipped.append(Skipped(name="parallel-mode", reason=say("no_mode", request.language)))
    elif mode in CHECKS:
        _judge(run, compared, response, request.language)
    return response


def _mode(run: RunData) -> api.ParallelMode.ValueType:
    if strategies := run.database_tables[PARALLEL_STRATEGY][:1].to_pylist():
        kind = strategies[0]["parallel_type"] or "data_parallel"
        if kind == "stand_alone":
            return api.PARALLEL_MODE_STAND_ALONE
        if (strategies[0]["stage_count"] or 1) > 1:
            return api.PARALLEL_MODE_PIPELINE
        return api.PARALLEL_MODE_DATA if kind == "data_parallel" else api.PARALLEL_MODE_MODEL
    axes = _split_axes(run)
    if "pp" in axes:
        return api.PARALLEL_MODE_PIPELINE
    if axes:
        return api.PARALLEL_MODE_DATA if axes == {"dp"} else api.PARALLEL_MODE_MODEL
    return api.PARALLEL_MODE_STAND_ALONE if run.coverage.world_size == 1 else api.PARALLEL_MODE_UNSPECIFIED


def _split_axes(run: RunData) -> set[str]:
    facts = run.database_tables[RANKS]
    stated = {axis for axis in AXES if any((size or 1) > 1 for size in facts[f"{axis}_size"].to_pylist())}
    roles = {group.role for group in run.groups.values() if len(group.members) > 1}
    return stated | {axis for role, axis in AXIS_OF_ROLE.items() if role in roles}


def _judge(run: RunData, compared: Comparison, response: api.GetParallelStrategyResponse, language: int) -> None:
    sums = _rank_sums(run, compared)
    response.skipped.extend(
        compared.skipped + skipped_unless(sums, compared.ranks, "parallel-advice", say("no_timeline", language))
    )
    if not sums:
        return
    failed = []
    for check in CHECKS[response.mode]:
        if check.needs_steps and not marks_steps(run):
            response.skipped.append(Skipped(name=check.name, reason=say("no_markers", language)))
            continue
        value = check.measure(run, sums)
        if value is None:
            response.skipped.append(Skipped(name=check.name, reason=say("no_measure", language)))
            continue
        exceeded = value > check.limit
        response.checks.add(
            name=check.name, description=say(check.name, language), value=value, limit=check.limit, exceeded=exceeded
        )
        failed += [check] if exceeded else []
    if UNSPLIT_GRADIENTS in failed:
        response.suggestions.append(_suggestion(run, UNSPLIT_GRADIENTS, language))
    elif failed:
        response.suggestions.extend(
            [*(_suggestion(run, check, language) for check in failed), say("waiting_counts", language)]
        )


def _rank_sums(run: RunData, compared: Comparison) -> dict[int, RankSums]:
    """From the steps whose times are all known."""
    times = parallel_times(run, compared.steps, compared.ranks)
    intervals = times["interval_ns"].fill_null(0)
    times = times.drop_columns("interval_ns").append_column("interval_ns", intervals).drop_null()
    sums = times.group_by("rank").aggregate([*((name, "sum") for name in _TIMES), ("step", "count")])
    return {
        row["rank"]: RankSums(**{name: row[f"{name}_sum"] for name in _TIMES}, step_count=row["step_count"])
        for row in sums.to_pylist()
    }


def _suggestion(run: RunData, check: Check, language: int) -> str:
    """In the terms of the job's own framework."""
    kinds = run.database_tables[PARALLEL_STRATEGY]["parallel_type"].to_pylist()
    advice = phrase(f"{check.name}-advice")
    if kinds:
        searches = check is EXPOSED_COLLECTIVES and kinds[0] == "auto_parallel"
        options = [*check.mindspore_options, *(["search_mode"] if searches else [])]
        return say("advice_with_options", language, advice=advice, options=say("and", language).join(options))
    if check is EXPOSED_COLLECTIVES and _split_axes(run) <= {"dp", "pp"}:
        advice = phrase("unsharded-advice")
    return say("advice", language, advice=advice)


CALCULATOR = Calculator("GetParallelStrategy", get_parallel_strategy)
