"""msprof's query files."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import orjson

from npuscope.errors import InvalidInputError
from npuscope.rpc.fields import field_or_none
from npuscope.v1.communication_pb2 import Communication
from npuscope.v1.links_pb2 import Link
from npuscope_report.export import verdicts
from npuscope_report.export.paths import QUERY_FOLDER
from npuscope_report.export.records import Record, communication_record, ratio, volume
from npuscope_report.export.source import Source

_BOTH, _COMMUNICATION, _MATRIX, _CRITICAL_COMMUNICATION, _CRITICAL_MATRIX = -1, 6, 7, 9, 10
_DATA_TYPES = {_BOTH, _COMMUNICATION, _MATRIX, _CRITICAL_COMMUNICATION, _CRITICAL_MATRIX}
_TOTAL = "Total HCCL Operators"
_ALL = -1
_NO_MODEL = 4294967295


def query_files(source: Source, data_types: Collection[int]) -> dict[str, bytes]:
    """Without `data_types`, those of every type."""
    if not _DATA_TYPES.issuperset(data_types):
        raise InvalidInputError(f"data_types must be among {sorted(_DATA_TYPES)}")
    data_types = data_types or _DATA_TYPES
    model = field_or_none(source.ask("ListIterations", step=None), "main_model_id")
    window = f"{_NO_MODEL if model is None else model}_{_ALL if source.step is None else source.step}"
    path_rank, critical = _ALL if source.path_rank is None else source.path_rank, {"rank": source.path_rank}
    queries = (
        ({_BOTH, _COMMUNICATION}, f"communication_{_ALL}", _communication, None),
        ({_BOTH, _MATRIX}, f"matrix_{_ALL}", _matrix, None),
        ({_CRITICAL_COMMUNICATION}, f"communication_cpa_{path_rank}", _communication, critical),
        ({_CRITICAL_MATRIX}, f"matrix_cpa_{path_rank}", _matrix, critical),
    )
    documents = {name: build(source, ops) for types, name, build, ops in queries if types.intersection(data_types)}
    return {f"{QUERY_FOLDER}/{name}_{window}.json": orjson.dumps(body) for name, body in documents.items() if body}


def _communication(source: Source, critical_ops: Record | None) -> Record:
    totals = source.ask_and_note("ListCommunication", critical_ops=critical_ops).records
    if not totals:
        return {}
    ops = _by_op(source.ask("ListCommunication", split="COMMUNICATION_SPLIT_OP", critical_ops=critical_ops).records)
    slow_ranks, slow_links = source.ask("FindSlowRanks"), source.ask("FindSlowLinks", critical_ops=critical_ops)
    link_texts = {rank: verdicts.links_of_rank(rank, slow_links) for rank in slow_links.coverage.ranks}
    document = {
        name: {
            str(record.rank): communication_record(record, with_utilization=True)
            | {"Slow Link Suggestion": link_texts[record.rank] if record.traffic or name == _TOTAL else ""}
            for record in records
        }
        | {"Slow Rank Suggestion": verdicts.waiting_in_op(records, slow_ranks)}
        for name, records in (ops | {_TOTAL: list(totals)}).items()
    }
    document[_TOTAL]["Slow Rank Suggestion"] = " ".join([slow_ranks.summary, *slow_ranks.suggestions])
    return document


def _matrix(source: Source, critical_ops: Record | None) -> list[Record]:
    fields: dict[str, Any] = {"critical_ops": critical_ops, "include_local": True}
    totals = source.ask_and_note("ListLinks", **fields).links
    if not totals:
        return []
    ops = _by_op(source.ask_and_note("ListLinks", split="LINK_SPLIT_OP", **fields).links)
    slow_links = source.ask("FindSlowLinks", critical_ops=critical_ops)
    return [
        {
            "op_name": name,
            "link_info": [_link(link) for link in links],
            "Time Ratio": verdicts.time_ratio(links),
            "Matrix Suggestion": verdicts.by_transport(links, slow_links),
        }
        for name, links in (ops | {_TOTAL: list(totals)}).items()
    ]


def _link(link: Link) -> Record:
    return {
        "Src Rank": str(link.rank),
        "Dst Rank": str(link.peer_rank) if link.HasField("peer_rank") else link.unmapped_peer,
        "Transport Type": verdicts.TRANSPORT_CODES.get(link.transport, -1),
        **volume(link.size_bytes, link.duration_ns),
        "Bandwidth(Utilization)": ratio(link, "utilization_ratio"),
        "Large Packet Ratio": ratio(link, "large_packet_ratio"),
    }


def _by_op[Row: (Communication, Link)](rows: Iterable[Row]) -> dict[str, Sequence[Row]]:
    """By the op's name, with its group and step added where several ops share that."""
    ops: dict[tuple[str, str, int], list[Row]] = defaultdict(list)
    for row in rows:
        ops[row.op_name, row.group_key, row.step].append(row)
    namesakes = Counter(name for name, _, _ in ops)
    return {
        name if namesakes[name] == 1 else f"{name}@{group}@step{step}": members
        for (name, group, step), members in ops.items()
    }
