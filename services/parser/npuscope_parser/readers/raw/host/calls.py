"""CANN's API calls. Host records share no id: each belongs to the call during which it was stamped."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from npuscope.tables.host import HOST_SPANS
from npuscope.tables.schema import LABEL
from npuscope_parser.readers.raw.arrays import Array, Spans, count_within, labels, named_as, pair_up
from npuscope_parser.readers.raw.files import layouts
from npuscope_parser.readers.raw.files.folder import Folder, select
from npuscope_parser.readers.raw.files.metadata import HostSetup
from npuscope_parser.readers.raw.host.dictionaries import Dictionaries

_POINT_EVENT = -1
_LEVEL_NAMES = {
    layouts.ACL_LEVEL: "AscendCL",
    layouts.MODEL_LEVEL: "Model",
    layouts.NODE_LEVEL: "Node",
    layouts.HCCL_LEVEL: "Hccl",
    layouts.RUNTIME_LEVEL: "Runtime",
}


@dataclass(frozen=True)
class Calls(Spans):
    """In order of start, in host ticks."""

    level: Array
    type: Array
    # An op's name, as a hash.
    item: Array

    def of_type(self, dictionaries: Dictionaries, level: int, *names: str) -> Calls:
        calls = self[np.flatnonzero(self.level == level)]
        return calls[named_as(calls.type, partial(dictionaries.type_name, level), names.__contains__)]


def read_calls(folder: Folder) -> Calls:
    stream = folder.read(layouts.API_CALL)
    records = select(stream.records, stream.records["time"] != 0)
    starts, ends = records["time"].copy(), records["end"].copy()
    points = np.flatnonzero(ends == _POINT_EVENT)
    opening, closing = _pair_events(records[points])
    ends[points[opening]] = starts[points[closing]]
    backwards = (ends < starts) & (ends != _POINT_EVENT)
    folder.problems.count(stream.path, "backward_calls", backwards.sum())
    rows = np.flatnonzero((ends >= starts) & (starts > 0))
    calls = Calls(records["thread"], starts, ends, records["level"], records["type"], records["item"])
    return calls[rows[np.argsort(starts[rows], kind="stable")]]


def _pair_events(events: Array) -> tuple[Array, Array]:
    """Like events alternate between opening and closing a call."""
    order = np.argsort(events["time"], kind="stable")
    identity = np.column_stack([events[name][order] for name in ("level", "type", "thread", "request", "item")])
    keys = np.unique(identity, axis=0, return_inverse=True)[1]
    opening, closing = pair_up(keys, np.arange(len(keys)), count_within(keys) % 2 == 1)
    return order[opening], order[closing]


def api_spans(calls: Calls, dictionaries: Dictionaries, setup: HostSetup) -> pa.Table:
    """Without the calls that loaded a graph long before the window opened."""
    clock, window = setup.clock, setup.window
    calls = calls[window.could_hold(clock, calls.start) & window.could_hold(clock, calls.end)]

    def name_of(code: int) -> str:
        level, number = divmod(code, 2**32)
        return f"{_LEVEL_NAMES.get(level, level)}@{dictionaries.type_name(level, number)}"

    return HOST_SPANS.of(
        {
            "start_ns": clock.to_ns(calls.start),
            "duration_ns": clock.durations(calls.end - calls.start),
            "thread": calls.thread,
            "kind": pa.repeat(pa.scalar("api", LABEL), len(calls)),
            "name": labels(calls.level.astype(np.int64) << 32 | calls.type, name_of),
        }
    )
