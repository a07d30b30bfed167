"""step_trace_time.csv: the vendor's breakdown of each step."""

from npuscope.captures.kinds import FileKind
from npuscope.errors import InvalidInputError
from npuscope.problems.phrases import phrase
from npuscope.tables.job import RANKS
from npuscope.tables.steps import STEPS
from npuscope_parser.readers.csv_file import Field, integer, microseconds, read_rows
from npuscope_parser.readers.reader import Reader, Reading, Source

_FIELDS = {
    # Empty in a capture without step markers.
    "step": Field(("Step",), integer),
    "computing_ns": Field(("Computing",), microseconds, required=True),
    "communication_ns": Field(("Communication",), microseconds, required=True),
    "exposed_communication_ns": Field(("Communication(Not Overlapped)",), microseconds, required=True),
    "free_ns": Field(("Free",), microseconds, required=True),
    "preparing_ns": Field(("Preparing",), microseconds),
}


def read(source: Source) -> Reading:
    rows = read_rows(source, _FIELDS)
    if not len(rows.table):
        raise InvalidInputError(
            phrase("no_whole_rows", reason=rows.problems[0][1]) if rows.problems else phrase("no_rows")
        )
    return Reading({STEPS: STEPS.of(rows.table)}, rows.problems, {"device_id": rows.device_id})


READER = Reader(FileKind.STEP_TRACE, (STEPS, RANKS), precedence=20, read=read)
