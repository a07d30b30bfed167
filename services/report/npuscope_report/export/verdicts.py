"""The texts in msprof's query files. They pass on the tuner's verdicts, and never judge from one op alone."""

from collections.abc import Sequence

from npuscope.v1.communication_pb2 import Communication
from npuscope.v1.links_pb2 import Link
from npuscope.v1.verdicts_pb2 import FindSlowLinksResponse, FindSlowRanksResponse
from npuscope.wording import milliseconds
from npuscope_report.export.records import Record

TRANSPORT_CODES = {"HCCS": 0, "PCIE": 1, "RDMA": 2, "LOCAL": 3, "SIO": 4}


def waiting_in_op(records: Sequence[Communication], verdict: FindSlowRanksResponse) -> str:
    longest = max(records, key=lambda record: record.times.wait_ns)
    if not (longest.covers_all_planes and longest.times.wait_ns):
        return f"Over all ops: {verdict.summary}"
    wait = f"{milliseconds(longest.times.wait_ns)} of {milliseconds(longest.elapsed_ns)}"
    return f"Rank {longest.rank} waits longest here, {wait}. Over all ops: {verdict.summary}"


def links_of_rank(rank: int, verdict: FindSlowLinksResponse) -> str:
    slow = [link.suggestion for link in verdict.slow_links if rank in link.ranks]
    general = [text for transport in verdict.transports for text in transport.suggestions]
    if verdict.slow_links and not slow:
        slow = ["No link of this rank was found to be slow."]
    return " ".join([*(slow or [verdict.summary]), *general])


def time_ratio(links: Sequence[Link]) -> str:
    """Copies within a chip are no part of it."""
    times = {name: sum(link.duration_ns for link in links if link.transport == name) for name in TRANSPORT_CODES}
    del times["LOCAL"]
    total = sum(times.values())
    return ", ".join(f"{name}: {time / total:.1%}" for name, time in times.items()) if total else ""


def by_transport(links: Sequence[Link], verdict: FindSlowLinksResponse) -> list[Record]:
    return [_transport(name, [link for link in links if link.transport == name], verdict) for name in TRANSPORT_CODES]


def _transport(name: str, links: Sequence[Link], verdict: FindSlowLinksResponse) -> Record:
    average, slowest = [], []
    if duration_ns := sum(link.duration_ns for link in links):
        speed = sum(link.size_bytes for link in links) / duration_ns
        average = [f"{milliseconds(duration_ns)} of transfers, at {speed:.3g} GB/s."]
        average += [text for each in verdict.transports if each.transport == name for text in each.suggestions]
        pairs = {frozenset((link.rank, link.peer_rank)) for link in links if link.HasField("peer_rank")}
        slowest = [
            slow.suggestion for slow in verdict.slow_links if slow.transport == name and frozenset(slow.ranks) in pairs
        ]
    return {"Transport Type Info": name, "Average Info": average, "Slowest Link Info": slowest}
