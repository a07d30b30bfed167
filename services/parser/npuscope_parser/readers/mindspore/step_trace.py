"""step_trace_raw_N_detail_time.csv: each iteration, with a duration, start and end column per communication op."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.captures.kinds import FileKind
from npuscope.tables.communication import COMM_OPS
from npuscope.tables.job import RANKS
from npuscope.tables.steps import ALL_REDUCES, ITERATIONS
from npuscope_parser.readers.csv_file import Field, find_layout, integer, read_rows
from npuscope_parser.readers.reader import Reader, Reading, Source
from npuscope_parser.readers.values import parse_op_name

_NS_PER_TICK = 10
_OP_COLUMN = re.compile(r"(?P<column>stream_(?P<stream>\d+)_(\d+_)?(?P<op>.+))_start_point", re.IGNORECASE)
# The file has one model and does not name it.
_MODEL_ID = 0


def _ticks(text: pa.Array) -> pa.Array:
    """A point that was never reached is written as 0."""
    times = pc.multiply(integer(text), _NS_PER_TICK)
    return pc.if_else(pc.greater(times, 0), times, None)


_FIELDS = {
    "iteration": Field(("step_num",), required=True),
    "start_ns": Field(("start_point",), _ticks, required=True),
    "end_ns": Field(("end_point",), _ticks, required=True),
    "fp_start_ns": Field(("fp_point",), _ticks),
    "bp_end_ns": Field(("bp_point",), _ticks),
}


def read(source: Source) -> Reading:
    header = find_layout(source.paths[0], [_FIELDS["iteration"]]).header
    columns = [match for name in header if (match := _OP_COLUMN.fullmatch(name.strip()))]
    points = [f"{match['column']}_{end}_point" for match in columns for end in ("start", "end")]
    found = read_rows(source, _FIELDS | {name: Field((name,), _ticks) for name in points})
    # The row `-` is the mean of the others.
    rows = found.table.filter(pc.ascii_is_decimal(found.table["iteration"]))
    iterations = ITERATIONS.of(
        {name: rows[name] for name in _FIELDS if name in rows.column_names}
        | {"model_id": pa.repeat(_MODEL_ID, len(rows))}
    )
    ops = _ops(rows, columns)
    reduces = ops.filter(pc.equal(ops["op_type"], "allReduce"))
    all_reduces = {
        "model_id": pa.repeat(_MODEL_ID, len(reduces)),
        "iteration": reduces["step"],
        "start_ns": reduces["start_ns"],
        "end_ns": pc.add(reduces["start_ns"], reduces["duration_ns"]),
    }
    tables = {ITERATIONS: iterations, COMM_OPS: ops, ALL_REDUCES: ALL_REDUCES.of(all_reduces)}
    return Reading(tables, found.problems, {"framework": "mindspore"})


def _ops(rows: pa.Table, columns: list[re.Match[str]]) -> pa.Table:
    parts = []
    for match in columns:
        starts, ends = rows[f"{match['column']}_start_point"], rows[f"{match['column']}_end_point"]
        op = {
            "step": rows["iteration"],
            "name": pc.binary_join_element_wise(match["op"], rows["iteration"], "_"),
            # Older versions mark only the gradients' all-reduces, and call them `parallel`.
            "op_type": pa.repeat(parse_op_name(match["op"])[0] or "allReduce", len(rows)),
            "stream": pa.repeat(int(match["stream"]), len(rows)),
            "start_ns": starts,
            "duration_ns": pc.subtract(ends, starts),
        }
        parts.append(pa.table(op))
    ops = COMM_OPS.of(pa.concat_tables(parts)) if parts else COMM_OPS.empty()
    return ops.filter(pc.greater_equal(ops["duration_ns"], 0))


READER = Reader(FileKind.GRAPH_STEP_TRACE, (ITERATIONS, COMM_OPS, ALL_REDUCES, RANKS), precedence=21, read=read)
