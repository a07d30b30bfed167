"""Graph mode's iterations, from the `Step Trace` lanes of an Ascend trace."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from npuscope.tables.schema import Table
from npuscope.tables.steps import ALL_REDUCES, ITERATIONS
from npuscope_parser.columns import matches, where

_LANE = re.compile(r"Step Trace(?:\(Model ID:\s*(?P<model>\d+)\))?")
_SPAN = r"^(?P<part>Iteration |FP_BP Time |Reduce_)(?P<iteration>\d+)(_\d+)?$"


def iteration_tables(spans: pa.Table, lanes: Mapping[tuple[int, int], str | None]) -> dict[Table, pa.Table]:
    """`lanes` has the name of each process and thread."""
    models = {lane: match["model"] for lane, name in lanes.items() if (match := _LANE.fullmatch(name or ""))}
    if not models:
        return {}
    iterations: dict[tuple[str, str], dict[str, Any]] = {}
    all_reduces = []
    for span in where(spans, matches(spans["name"], _SPAN)).to_pylist():
        if (lane := (span["pid"], span["tid"])) not in models or not (named := re.match(_SPAN, span["name"])):
            continue
        model, start_ns, end_ns = models[lane], span["start_ns"], span["start_ns"] + span["duration_ns"]
        key = {"model_id": model and int(model), "iteration": int(named["iteration"])}
        row = iterations.setdefault((model, named["iteration"]), dict(key))
        if named["part"] == "Iteration ":
            row |= {"start_ns": start_ns, "end_ns": end_ns}
        elif named["part"] == "FP_BP Time ":
            row |= {"fp_start_ns": start_ns, "bp_end_ns": end_ns}
        else:
            all_reduces.append(key | {"start_ns": start_ns, "end_ns": end_ns})
    whole = sorted((row for row in iterations.values() if "end_ns" in row), key=lambda row: row["end_ns"])
    return {ITERATIONS: ITERATIONS.of_rows(whole), ALL_REDUCES: ALL_REDUCES.of_rows(all_reduces)} if whole else {}
