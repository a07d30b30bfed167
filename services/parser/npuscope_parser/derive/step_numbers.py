"""Finds a capture's steps, and the step of each event."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.intervals import Times
from npuscope.problems.phrases import phrase
from npuscope.tables.communication import COMM_OPS, LINKS
from npuscope.tables.device import KERNELS
from npuscope.tables.host import HOST_SPANS, LAUNCHES
from npuscope.tables.steps import ITERATIONS, STEPS
from npuscope_parser.columns import aggregate, bounds, matches, take_or_null, to_numpy, where, with_known
from npuscope_parser.readers.assembly import CaptureData
from npuscope_parser.readers.assembly.combining import first_known

_STEP_SPAN = "ProfilerStep#"
_EVENT_TABLES = (KERNELS, COMM_OPS)
_NEVER = np.iinfo(np.int64).max


def number_steps(data: CaptureData) -> None:
    """Afterwards `steps` has a row for each step, and kernels and ops have their step."""
    marked = pa.concat_tables([_host_steps(data), data.get(STEPS)])
    if marked["step"].null_count == len(marked):
        marked = _graph_steps(data)
    found = pa.concat_tables([marked, _event_steps(data)])
    numbers = sorted(set(found["step"].drop_null().to_pylist()))
    marks_steps = numbers not in ([], [0]) or found["host_start_ns"].null_count < len(found)
    limits = {"first_step": numbers[0], "last_step": numbers[-1]} if marks_steps else {}
    data.learn({"marks_steps": marks_steps, **limits})
    if not marks_steps:
        _make_one_step(data)
        return
    _note_steps_left_out(data, numbers)
    data.tables[STEPS] = _one_row_per_step(found, numbers)
    for table in _EVENT_TABLES:
        events = data.get(table)
        unnumbered_count = events["step"].null_count
        # Among numbered events, one without a number lies outside every step, unless launches show otherwise.
        if unnumbered_count and (unnumbered_count == len(events) or LAUNCHES in data.tables):
            data.update(table, step=pc.coalesce(events["step"], _step_on_device(data, to_numpy(events["start_ns"]))))
    if (links := data.get(LINKS))["step"].null_count:
        ops = data.get(COMM_OPS)
        of_op = ops["step"].take(pc.index_in(links["op_name"], ops["name"]))
        only_step = pa.scalar(numbers[0] if len(numbers) == 1 else None, pa.int64())
        data.update(LINKS, step=pc.coalesce(links["step"], of_op, only_step))


def _one_row_per_step(found: pa.Table, numbers: list[int]) -> pa.Table:
    """Each value comes from the first row that has it."""
    steps: dict[int, dict[str, Any]] = {number: {} for number in numbers}
    for row in found.to_pylist():
        if row["step"] is not None:
            steps[row["step"]] = first_known(steps[row["step"]], row)
    return STEPS.of_rows(list(steps.values()))


def _note_steps_left_out(data: CaptureData, numbers: list[int]) -> None:
    """A step trace that lacks steps in which kernels ran has been cut."""
    exported = data.get(STEPS)
    if exported["computing_ns"].null_count == len(exported):
        return
    listed = with_known(exported, "computing_ns")["step"].drop_null().to_pylist()
    ran = pc.unique(data.get(KERNELS)["step"]).drop_null().to_pylist()
    if listed and (lacking := [step for step in ran if step > max(listed)]):
        message = phrase("lost_steps", count=len(lacking), total=len(numbers))
        data.problems.append((data.sources[STEPS], message))


def step_on_host(steps: pa.Table, times: Times) -> pa.Array:
    """The step that the host was in. Without the host's step spans, the step that the device ran or ran next."""
    if steps["host_start_ns"].null_count < len(steps):
        return _step_in_windows(steps, to_numpy(steps["host_start_ns"], _NEVER), to_numpy(steps["host_end_ns"]), times)
    ends = to_numpy(steps["end_ns"], _NEVER)
    return steps["step"].take(np.minimum(np.searchsorted(ends, times), len(steps) - 1))


def _make_one_step(data: CaptureData) -> None:
    if any(len(data.get(table)) for table in (STEPS, HOST_SPANS, *_EVENT_TABLES)):
        data.tables[STEPS] = data.get(STEPS)[:1] or STEPS.of_rows([{}])
    for table in (STEPS, LINKS, *_EVENT_TABLES):
        if table in data.tables:
            data.update(table, step=np.zeros(len(data.tables[table]), np.int64))


def _host_steps(data: CaptureData) -> pa.Table:
    spans = data.get(HOST_SPANS).select(["name", "start_ns", "duration_ns"])
    spans = where(spans, matches(spans["name"], rf"^{_STEP_SPAN}\d{{1,18}}$"))
    numbers = [int(name.removeprefix(_STEP_SPAN)) for name in spans["name"].to_pylist()]
    starts, ends = bounds(spans)
    return STEPS.of({"step": pa.array(numbers, pa.int64()), "host_start_ns": starts, "host_end_ns": ends})


def _graph_steps(data: CaptureData) -> pa.Table:
    """In graph mode, the iterations of the model that ran most often are the steps."""
    iterations = data.get(ITERATIONS)
    if iterations["model_id"].null_count < len(iterations):
        iterations = iterations.filter(pc.equal(iterations["model_id"], pc.mode(iterations["model_id"])[0]["mode"]))
    return STEPS.of(iterations.select(["iteration", "start_ns", "end_ns"]).rename_columns({"iteration": "step"}))


def _event_steps(data: CaptureData) -> pa.Table:
    numbers = pa.chunked_array([pc.unique(data.get(table)["step"]) for table in _EVENT_TABLES])
    return STEPS.of({"step": numbers})


def _step_on_device(data: CaptureData, times: Times) -> pa.Array:
    """The step that launched each event. For one without a launch, a step opens with the first that it launched."""
    steps, launches = data.tables[STEPS], data.get(LAUNCHES)
    if len(steps) == 1 and not steps["host_start_ns"][0].is_valid and not steps["start_ns"][0].is_valid:
        return pa.repeat(steps["step"][0], len(times))
    launched = pa.table({"step": step_on_host(steps, to_numpy(launches["host_ns"])), "at": launches["device_start_ns"]})
    numbered = [data.get(table).select(["step", "start_ns"]).rename_columns(["step", "at"]) for table in _EVENT_TABLES]
    moments = pa.concat_tables([launched, *numbered])
    seen = aggregate(moments.append_column("last", moments["at"]), ["step"], at="min", last="max")
    seen = seen.take(pc.index_in(steps["step"], seen["step"]))
    opens = to_numpy(pc.coalesce(steps["start_ns"], seen["at"], steps["host_start_ns"]), _NEVER)
    closes = np.full(len(steps), _NEVER)
    if len(launches) or steps["end_ns"][-1].is_valid:
        closes[-1] = to_numpy(pc.max_element_wise(steps["end_ns"], steps["host_end_ns"], seen["last"]), _NEVER)[-1]
    by_time = _step_in_windows(steps, opens, closes, times)
    if steps["host_start_ns"].null_count == len(steps):
        return by_time
    return pc.coalesce(launched["step"].take(pc.index_in(pa.array(times), launched["at"])), by_time)


def _step_in_windows(steps: pa.Table, opens: Times, closes: Times, times: Times) -> pa.Array:
    order = np.argsort(opens, kind="stable")
    place = np.searchsorted(opens[order], times, side="right") - 1
    row = np.where((times >= 0) & (place >= 0) & (times <= closes[order[place]]), order[place], -1)
    return take_or_null(steps["step"], row)
