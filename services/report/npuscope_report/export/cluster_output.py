"""The files of `cluster_analysis_output`, as msprof-analyze writes them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import orjson

from npuscope.v1.communication_pb2 import CommunicationGroup
from npuscope.v1.links_pb2 import Link
from npuscope_report.export.cluster_database import cluster_database
from npuscope_report.export.paths import CLUSTER_DATABASE, CLUSTER_FOLDER
from npuscope_report.export.records import TOTAL_OP, Record, communication_record, volume
from npuscope_report.export.source import Source
from npuscope_report.export.step_trace import step_trace_csv, step_trace_rows

# Places in a link's ops, sorted from the fastest.
_BOTTOM_SAMPLES = {"bottom1": -1, "bottom2": -2, "bottom3": -3}


class _Document:
    """Entries by rank set, step, name and group."""

    def __init__(self, groups: Iterable[CommunicationGroup]) -> None:
        self._rank_sets = {group.group_key: str(tuple(group.ranks)) for group in groups}
        self.body: Record = {}

    def entry(self, group_key: str, step: int, name: str) -> Record:
        steps = self.body.setdefault(self._rank_sets.get(group_key, "()"), {})
        entry: Record = steps.setdefault(f"step{step}", {}).setdefault(f"{name}@{group_key}", {})
        return entry


def cluster_files(source: Source) -> dict[str, bytes]:
    groups = source.ask_and_note("ListGroups").groups
    group_details, steps = _groups(groups), step_trace_rows(source)
    communication, matrix = _communication(source, _Document(groups)), _matrix(source, _Document(groups))
    documents = {
        "communication_group.json": group_details,
        "cluster_communication.json": communication,
        "cluster_communication_matrix.json": matrix,
    }
    files = {name: orjson.dumps(body) for name, body in documents.items() if body}
    files["cluster_step_trace_time.csv"] = step_trace_csv(steps).encode()
    database = cluster_database(steps, group_details["comm_group_parallel_info"], communication, matrix)
    return {f"{CLUSTER_FOLDER}/{name}": content for name, content in files.items()} | {CLUSTER_DATABASE: database}


def _groups(groups: Sequence[CommunicationGroup]) -> Record:
    by_type = {
        "collective": [group for group in groups if group.collective_count],
        "p2p": [group for group in groups if group.point_to_point_count],
    }
    details = [
        {"type": kind, "rank_set": [*each.ranks], "group_name": each.group_key, "group_id": "", "pg_name": each.role}
        for kind, members in by_type.items()
        for each in members
    ]
    rank_sets = {kind: [[*group.ranks] for group in members] for kind, members in by_type.items()}
    return rank_sets | {"comm_group_parallel_info": details}


def _communication(source: Source, document: _Document) -> Record:
    """The file has no way to say that a time is unknown, so it leaves out ops without a time split."""
    for split in ("COMMUNICATION_SPLIT_OP", "COMMUNICATION_SPLIT_GROUP"):
        for record in source.ask_and_note("ListCommunication", split=split).records:
            if record.HasField("times"):
                entry = document.entry(record.group_key, record.step, record.op_name or TOTAL_OP)
                entry[str(record.rank)] = communication_record(record, with_utilization=False)
    return document.body


def _matrix(source: Source, document: _Document) -> Record:
    by_type = _mapped(source.ask_and_note("ListLinks", split="LINK_SPLIT_GROUP", include_local=True).links)
    by_op = _mapped(source.ask("ListLinks", split="LINK_SPLIT_OP", include_local=True).links)
    totals: dict[tuple[str, int, str], list[Link]] = defaultdict(list)
    for (group, step, op_type, ends), links in by_op.items():
        # The exports file reduceScatter under reduce.
        listed_type = op_type if (group, step, op_type, ends) in by_type else op_type.removesuffix("scatter")
        for statistic, link in _samples(links):
            document.entry(group, step, f"{listed_type}-{statistic}")[ends] = _link([link])
    for (group, step, op_type, ends), links in by_type.items():
        document.entry(group, step, f"{op_type}-total")[ends] = _link(links)
        totals[group, step, ends] += links
    for (group, step, ends), links in totals.items():
        document.entry(group, step, TOTAL_OP)[ends] = _link(links)
    return document.body


def _mapped(links: Iterable[Link]) -> dict[tuple[str, int, str, str], list[Link]]:
    """By group, step, op type and ends. The file can name a peer only by its global rank."""
    found = defaultdict(list)
    for link in links:
        if link.HasField("peer_rank"):
            found[link.group_key, link.step, link.op_type, f"{link.rank}-{link.peer_rank}"].append(link)
    return found


def _samples(links: Sequence[Link]) -> Iterator[tuple[str, Link]]:
    fastest_first = sorted(links, key=lambda link: -link.gigabytes_per_second)
    yield "top1", fastest_first[0]
    yield "middle", fastest_first[len(links) // 2]
    yield from ((name, fastest_first[place]) for name, place in _BOTTOM_SAMPLES.items() if -place <= len(links))


def _link(parts: Sequence[Link]) -> Record:
    totals = volume(sum(part.size_bytes for part in parts), sum(part.duration_ns for part in parts))
    return {"Transport Type": parts[0].transport, "Op Name": parts[0].op_name, **totals}
