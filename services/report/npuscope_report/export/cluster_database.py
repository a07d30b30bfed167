"""cluster_analysis.db: the text files' content in msprof-analyze's tables.

MindStudio Insight reads this file, and none of the text files, in a tree that has a profiler's database.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

from npuscope_report.export.paths import APPLICATION_ID
from npuscope_report.export.records import TOTAL_OP, Record

Row = Sequence[object]

# In the order of the csv file's columns.
_STEP_TIMES = (
    *("computing", "communication_not_overlapped", "overlapped", "communication", "free", "stage", "bubble"),
    *("communication_not_overlapped_and_exclude_receive", "preparing"),
)
_STEP_PLACES = ("dp_index", "pp_index", "tp_index")
# Each column, and its key in the JSON files.
_OP_TIMES = {
    "start_timestamp": "Start Timestamp(us)",
    "elapsed_time": "Elapse Time(ms)",
    "transit_time": "Transit Time(ms)",
    "wait_time": "Wait Time(ms)",
    "synchronization_time": "Synchronization Time(ms)",
    "idle_time": "Idle Time(ms)",
    "synchronization_time_ratio": "Synchronization Time Ratio",
    "wait_time_ratio": "Wait Time Ratio",
}
_VOLUME = {"transit_size": "Transit Size(MB)", "transit_time": "Transit Time(ms)", "bandwidth": "Bandwidth(GB/s)"}
_PACKETS = ("large_packet_ratio", "package_size", "count", "total_duration")
_OP = ("step", "hccl_op_name", "group_name")


def cluster_database(steps: Sequence[Row], groups: Iterable[Record], communication: Record, matrix: Record) -> bytes:
    """Takes the csv file's rows with their header, and what the JSON files hold."""
    header, *step_rows = steps
    group_columns = ("type", "rank_set", "group_name", "group_id", "pg_name")
    link_columns = (*_OP, "src_rank", "dst_rank", "transport_type", "op_name")
    places = _STEP_PLACES if "DP Index" in header else ()
    # Each table's text columns, its numeric ones, and its rows.
    tables = {
        "ClusterStepTraceTime": (("step", "type", "index"), (*_STEP_TIMES, *places), map(_step, step_rows)),
        "CommunicationGroupMapping": (group_columns, (), map(_group, groups)),
        "ClusterCommunicationTime": (_OP, ("rank_id", *_OP_TIMES), _times(communication)),
        "ClusterCommunicationBandwidth": (
            (*_OP, "band_type"),
            ("rank_id", *_VOLUME, *_PACKETS),
            _bandwidths(communication),
        ),
        "ClusterCommunicationMatrix": (link_columns, tuple(_VOLUME), _links(matrix)),
    }
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"PRAGMA application_id = {int.from_bytes(APPLICATION_ID)}")
        for name, (texts, numbers, rows) in tables.items():
            columns = [f'"{column}" TEXT' for column in texts] + [f'"{column}" NUMERIC' for column in numbers]
            database.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
            database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns))})", rows)
        database.commit()
        return database.serialize()


def _step(row: Row) -> Row:
    return [None if cell == "NA" else cell for cell in row]


def _group(group: Record) -> Row:
    rank_set = f"({','.join(map(str, group['rank_set']))})"
    return group["type"], rank_set, group["group_name"], group["group_id"], group["pg_name"]


def _entries(document: Record) -> Iterator[tuple[tuple[str, str, str], str, Record]]:
    """Each record, after its step, op and group, and its rank or link."""
    for steps in document.values():
        for step, ops in steps.items():
            for op_and_group, records in ops.items():
                op, _, group = op_and_group.rpartition("@")
                yield from (((step, op, group), key, record) for key, record in records.items())


def _times(communication: Record) -> Iterator[Row]:
    for (step, op, group), rank, record in _entries(communication):
        # Insight knows a total by its start of 0.
        times = record["Communication Time Info"] | ({"Start Timestamp(us)": 0} if op == TOTAL_OP else {})
        yield step, op, group, rank, *(times[key] for key in _OP_TIMES.values())


def _bandwidths(communication: Record) -> Iterator[Row]:
    """A row for each packet size, which repeats the transport's totals."""
    for op, rank, record in _entries(communication):
        for transport, traffic in record["Communication Bandwidth Info"].items():
            if traffic["Transit Size(MB)"]:
                totals = [traffic[key] for key in (*_VOLUME.values(), "Large Packet Ratio")]
                for size, (count, duration) in (traffic["Size Distribution"] or {0: (0, 0)}).items():
                    yield *op, transport, rank, *totals, size, count, duration


def _links(matrix: Record) -> Iterator[Row]:
    for op, ends, link in _entries(matrix):
        yield *op, *ends.split("-"), link["Transport Type"], link["Op Name"], *(link[key] for key in _VOLUME.values())
