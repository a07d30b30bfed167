"""What is wrong with a run as a whole, though each of its captures is sound."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.problems.messages import new_problem
from npuscope.problems.phrases import phrase
from npuscope.v1.run_pb2 import Problem

# Hosts' clocks can differ by more than a profiling window lasts.
CLOCK_SLACK_NS = 60 * 10**9


def comparable_steps(steps: pa.Table, ranks: pa.Table, labels: Mapping[int, str]) -> tuple[pa.Table, list[Problem]]:
    """A capture without step markers is one long step, which would pass for a slow rank beside marked ones."""
    marked, unmarked = (ranks.filter(pc.equal(ranks["marks_steps"], value))["rank"] for value in (True, False))
    odd, key = (unmarked, "unmarked_steps") if len(unmarked) <= len(marked) else (marked, "marked_steps")
    problems = [new_problem(labels[rank], phrase(key), rank) for rank in odd.to_pylist()]
    return steps.filter(pc.invert(pc.is_in(steps["rank"], odd.combine_chunks()))), problems


def distant_captures(ranks: pa.Table, labels: Mapping[int, str]) -> list[Problem]:
    """A name given to a run can join captures of different windows."""
    timed = ranks.filter(pc.is_valid(ranks["start_ns"])).select(["rank", "start_ns", "end_ns"]).sort_by("start_ns")
    windows = timed.to_pylist()
    problems = []
    for window in windows:
        middle = windows[len(windows) // 2]
        apart_ns = max(window["start_ns"] - middle["end_ns"], middle["start_ns"] - window["end_ns"])
        if apart_ns > CLOCK_SLACK_NS:
            distant = phrase("distant_capture", minutes=apart_ns / 60e9, rank=middle["rank"])
            problems.append(new_problem(labels[window["rank"]], distant, window["rank"]))
    return problems
