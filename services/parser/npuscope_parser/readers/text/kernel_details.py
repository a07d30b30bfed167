"""kernel_details.csv and msprof's op_summary: compute kernels, and the span of each communication op."""

import pyarrow.compute as pc

from npuscope.captures.kinds import FileKind
from npuscope.tables.communication import COMM_OPS
from npuscope.tables.device import COMMUNICATION_KERNEL, KERNELS
from npuscope.tables.job import RANKS
from npuscope_parser.columns import matches, one_of, where
from npuscope_parser.readers.csv_file import Field, integer, microseconds, read_rows, real, timestamp
from npuscope_parser.readers.reader import Reader, Reading, Source


def _ratio(core: str, pipe: str, *, on_unified_core: bool) -> Field:
    """A chip with one kind of core has no prefix, and the 310B writes `_exe`."""
    return Field(
        (*((f"{pipe}_ratio", f"{pipe}_exe_ratio") if on_unified_core else ()), f"{core}_{pipe}_ratio"),
        real,
    )


_FIELDS = {
    "step": Field(("Step Id",), integer),
    "name": Field(("Name", "Op Name"), required=True),
    "start_ns": Field(("Start Time(us)", "Task Start Time(us)"), timestamp, required=True),
    "duration_ns": Field(("Duration(us)", "Task Duration(us)"), microseconds, required=True),
    "stream": Field(("Stream ID",), integer),
    "op_type": Field(("Type", "OP Type")),
    "core": Field(("Accelerator Core", "Task Type")),
    "op_state": Field(("OP State",)),
    "block_count": Field(("Block Dim", "Block Num"), integer),
    "mix_block_count": Field(("Mix Block Dim", "Mix Block Num"), integer),
    "hf32": Field(("HF32 Eligible",), lambda text: pc.equal(pc.ascii_upper(text), "YES")),
    "input_shapes": Field(("Input Shapes",)),
    "input_dtypes": Field(("Input Data Types",)),
    "input_formats": Field(("Input Formats",)),
    "output_shapes": Field(("Output Shapes",)),
    "output_dtypes": Field(("Output Data Types",)),
    "output_formats": Field(("Output Formats",)),
    "cube_ns": Field(("aicore_time(us)",), microseconds),
    "vector_ns": Field(("aiv_time(us)",), microseconds),
    **{
        f"cube_{pipe}_ratio": _ratio("aic", pipe, on_unified_core=True)
        for pipe in ("mac", "scalar", "mte1", "mte2", "fixpipe")
    },
    **{
        f"vector_{pipe}_ratio": _ratio("aiv", pipe, on_unified_core=pipe in ("vec", "mte3"))
        for pipe in ("vec", "scalar", "mte2", "mte3")
    },
}


def read(source: Source) -> Reading:
    found = read_rows(source, _FIELDS)
    rows = KERNELS.of(found.table)
    communicates = one_of(rows["core"], ["HCCL", "COMMUNICATION"]) | matches(rows["name"], "^hcom_")
    is_op = communicates & ~matches(rows["name"], COMMUNICATION_KERNEL)
    tables = {
        KERNELS: where(rows, ~is_op),
        COMM_OPS: COMM_OPS.of(where(rows.select(["step", "name", "start_ns", "duration_ns", "stream"]), is_op)),
    }
    return Reading(tables, found.problems, {"device_id": found.device_id}, has_holes=found.has_holes)


READER = Reader(FileKind.KERNEL_DETAILS, (KERNELS, COMM_OPS, RANKS), precedence=20, read=read)
