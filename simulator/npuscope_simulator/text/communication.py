"""communication.json and communication_matrix.json."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from npuscope_simulator.captures import Json
from npuscope_simulator.job import Job
from npuscope_simulator.model.network import Role
from npuscope_simulator.model.program import OpType
from npuscope_simulator.records import CommunicationOp, RankTimeline, TaskType, Transfer, Transport
from npuscope_simulator.text.naming import group_hash, op_name

MILLION = 1e6  # bytes in a MB, and ns in a ms
MASTER_PLANE = 1
LARGE_PACKET_BYTES = {Transport.HCCS: 32e6, Transport.RDMA: 0.5e6}
PER_OP_KEYS = ("Bandwidth(GB/s)", "Large Packet Ratio")


def communication(job: Job, seen: RankTimeline) -> Json:
    return _by_step_and_section(job, seen, _op_records)


def communication_matrix(job: Job, seen: RankTimeline) -> Json:
    return _by_step_and_section(job, seen, lambda ops: _matrix(seen.rank, ops))


def _by_step_and_section(job: Job, seen: RankTimeline, describe: Callable[[list[CommunicationOp]], Json]) -> Json:
    steps: dict[str, dict[str, list[CommunicationOp]]] = defaultdict(lambda: {"p2p": [], "collective": []})
    for op in seen.ops:
        sections = steps[f"step{op.step}" if job.step_markers else "step"]
        sections["p2p" if op.group.role is Role.PP else "collective"].append(op)
    return {step: {name: describe(ops) for name, ops in sections.items()} for step, sections in steps.items()}


class _TimeSplit(NamedTuple):
    elapse_ns: int
    transit_ns: int
    wait_ns: int
    synchronization_ns: int


def _op_records(ops: list[CommunicationOp]) -> Json:
    if not ops:
        return {}
    splits = [_split_time(op) for op in ops]
    records = {
        f"{op_name(op)}@{group_hash(op.group.id)}": {
            "Communication Time Info": {"Start Timestamp(us)": op.span.start_ns / 1000, **_time_info(split)},
            "Communication Bandwidth Info": _bandwidth_info(op.transfers),
        }
        for op, split in zip(ops, splits, strict=True)
    }
    totals = _bandwidth_info([transfer for op in ops for transfer in op.transfers])
    records["Total Op Info"] = {
        "Communication Time Info": _time_info(_TimeSplit(*map(sum, zip(*splits, strict=True)))),
        "Communication Bandwidth Info": {
            name: {key: value for key, value in info.items() if key not in PER_OP_KEYS} for name, info in totals.items()
        },
    }
    return records


def _split_time(op: CommunicationOp) -> _TimeSplit:
    """As in the real export, this describes one plane only. Waits inside an RDMA transfer count as transit."""
    transfers = [transfer.span for transfer in op.transfers if transfer.plane == MASTER_PLANE]
    waits = [
        task
        for task in op.tasks
        if task.plane == MASTER_PLANE
        and task.type is TaskType.WAIT
        and not any(span.start_ns <= task.start_ns < span.end_ns for span in transfers)
    ]
    first_transfer_ns = transfers[0].start_ns if transfers else op.span.end_ns
    return _TimeSplit(
        op.span.duration_ns,
        sum(span.duration_ns for span in transfers),
        sum(task.end_ns - task.start_ns for task in waits),
        sum(task.end_ns - task.start_ns for task in waits if task.end_ns <= first_transfer_ns),
    )


def _time_info(split: _TimeSplit) -> Json:
    return {
        "Elapse Time(ms)": _millions(split.elapse_ns),
        "Transit Time(ms)": _millions(split.transit_ns),
        "Wait Time(ms)": _millions(split.wait_ns),
        "Synchronization Time(ms)": _millions(split.synchronization_ns),
        "Idle Time(ms)": _millions(split.elapse_ns - split.transit_ns - split.wait_ns),
        "Wait Time Ratio": _ratio(split.wait_ns, split.wait_ns + split.transit_ns),
        "Synchronization Time Ratio": _ratio(split.synchronization_ns, split.synchronization_ns + split.transit_ns),
    }


def _bandwidth_info(transfers: list[Transfer]) -> Json:
    rdma, hccs = (
        _transport_info([transfer for transfer in transfers if transfer.transport is transport])
        for transport in (Transport.RDMA, Transport.HCCS)
    )
    unused = _transport_info([])
    sdma = {**hccs, "Large Packet Ratio": 0, "Size Distribution": {}}
    return {"RDMA": rdma, "HCCS": hccs, "PCIE": unused, "SDMA": sdma, "SIO": unused}


def _transport_info(transfers: list[Transfer]) -> Json:
    durations_ns = defaultdict(list)
    for transfer in transfers:
        durations_ns[transfer.size_bytes].append(transfer.span.duration_ns)
    large = sum(transfer.size_bytes > LARGE_PACKET_BYTES[transfer.transport] for transfer in transfers)
    distribution = {str(size / MILLION): [len(times), sum(times) / MILLION] for size, times in durations_ns.items()}
    return {
        **_transit(transfers),
        "Large Packet Ratio": _ratio(large, len(transfers)),
        "Size Distribution": distribution,
    }


def _transit(transfers: list[Transfer]) -> Json:
    size_bytes = sum(transfer.size_bytes for transfer in transfers)
    time_ns = sum(transfer.span.duration_ns for transfer in transfers)
    return {
        "Transit Size(MB)": _millions(size_bytes),
        "Transit Time(ms)": _millions(time_ns),
        "Bandwidth(GB/s)": _ratio(size_bytes, time_ns),
    }


def _matrix(rank: int, ops: list[CommunicationOp]) -> Json:
    """For each op type, group and link: the total, and a few single ops picked by bandwidth."""
    links: dict[tuple[str, str, str], dict[str, list[Transfer]]] = defaultdict(lambda: defaultdict(list))
    for op in ops:
        op_type = "reduce" if op.type is OpType.REDUCE_SCATTER else op.type.lower()
        hashed, name, source = group_hash(op.group.id), op_name(op), op.group.ranks.index(rank)
        for transfer in op.transfers:
            links[op_type, hashed, f"{source}-{op.group.ranks.index(transfer.peer)}"][name].append(transfer)
    entries: Json = defaultdict(dict)
    for (op_type, hashed, link), by_op in links.items():
        everything = [transfer for transfers in by_op.values() for transfer in transfers]
        transport = {"Transport Type": everything[0].transport.value}
        singles = [{**transport, **_transit(transfers), "Op Name": name} for name, transfers in by_op.items()]
        singles.sort(key=lambda single: -single["Bandwidth(GB/s)"])
        picks = {"top1": singles[0], "middle": singles[len(singles) // 2]}
        picks |= dict(zip(("bottom1", "bottom2", "bottom3"), reversed(singles), strict=False))
        picks["total"] = {**transport, **_transit(everything)}
        for statistic, record in picks.items():
            entries[f"{op_type}-{statistic}@{hashed}"][link] = record
    return entries


def _millions(amount: int) -> float:
    """The export writes zero as an integer."""
    return amount / MILLION if amount else 0


def _ratio(part: int, whole: int) -> float:
    return round(part / whole, 4) if part else 0
