"""communication_matrix.json: the traffic on each link."""

from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from npuscope.captures.kinds import FileKind
from npuscope.tables.communication import LINKS
from npuscope.tables.schema import Table
from npuscope_parser.readers.json_file import read_json_object
from npuscope_parser.readers.reader import Reader, Reading, Source
from npuscope_parser.readers.text.communication import entries
from npuscope_parser.readers.values import BYTES_PER_MB, NS_PER_MS, UNSET_ID, parse_op_name, scaled_number

# Entries such as allreduce-top1 repeat single ops of allreduce-total.
_SAMPLES = ("-top1", "-middle", "-bottom1", "-bottom2", "-bottom3")


class MatrixCell(NamedTuple):
    step: int | None
    # A type's total or sample. Older files, and msprof's own, have one entry per op.
    entry: str
    group_key: str | None
    local_rank: int
    peer: int
    transport: str
    megabytes: float
    milliseconds: float


def link_tables(cells: Iterable[MatrixCell]) -> dict[Table, pa.Table]:
    rows = []
    for cell in cells:
        if cell.entry.endswith(_SAMPLES):
            continue
        is_total = cell.entry.endswith("-total")
        op_type = cell.entry.removesuffix("-total") if is_total else parse_op_name(cell.entry)[0]
        rows.append(
            {
                "step": cell.step,
                "group_key": cell.group_key,
                "op_type": op_type and op_type.lower(),
                "op_name": None if is_total else cell.entry,
                "local_rank": cell.local_rank,
                "peer": cell.local_rank if cell.peer == UNSET_ID else cell.peer,
                "transport": cell.transport and cell.transport.upper(),
                "size_bytes": scaled_number(cell.megabytes, BYTES_PER_MB),
                "duration_ns": scaled_number(cell.milliseconds, NS_PER_MS),
            }
        )
    return {LINKS: LINKS.of_rows(rows)} if rows else {}


def read(source: Source) -> Reading:
    cells = []
    for step, name, group, links in entries(read_json_object(source.paths[0])):
        for ends, link in links.items():
            local_rank, peer = map(int, ends.split("-"))
            transport, size, time = link["Transport Type"], link["Transit Size(MB)"], link["Transit Time(ms)"]
            cells.append(MatrixCell(step, name, group, local_rank, peer, transport, size, time))
    return Reading(link_tables(cells))


READER = Reader(FileKind.COMMUNICATION_MATRIX, (LINKS,), precedence=20, read=read)
