"""Records in the vendor's keys and units. What is unknown is null."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from npuscope.rpc.fields import field_or_none
from npuscope.v1.communication_pb2 import Communication, TransportTraffic
from npuscope.v1.links_pb2 import Link

Record = dict[str, Any]
MILLION = 1_000_000
TOTAL_OP = "Total Op Info"
_TRANSPORTS = ("RDMA", "HCCS", "PCIE", "SDMA", "SIO")
_TIMES = {
    "Transit Time(ms)": "transit_ns",
    "Wait Time(ms)": "wait_ns",
    "Synchronization Time(ms)": "synchronization_ns",
    "Idle Time(ms)": "idle_ns",
}
_RATIOS = {"Wait Time Ratio": "wait_ratio", "Synchronization Time Ratio": "synchronization_ratio"}


def communication_record(record: Communication, *, with_utilization: bool) -> Record:
    known = record.HasField("times")
    times = {
        "Start Timestamp(us)": record.start_ns / 1_000,
        "Elapse Time(ms)": record.elapsed_ns / MILLION,
        **{key: getattr(record.times, name) / MILLION if known else None for key, name in _TIMES.items()},
        **{key: round(getattr(record.times, name), 4) if known else None for key, name in _RATIOS.items()},
    }
    traffic = {each.transport: each for each in record.traffic}
    if on_host := [each for name, each in traffic.items() if name != "RDMA"]:
        traffic["SDMA"] = _sum_of(on_host)
    bandwidths = {
        name: _bandwidth(traffic[name], with_utilization) if name in traffic else _unused(with_utilization)
        for name in _TRANSPORTS
    }
    return {
        "Communication Time Info": times,
        "Communication Bandwidth Info": bandwidths if known or record.traffic else {},
    }


def volume(size_bytes: int, duration_ns: int) -> Record:
    return {
        "Transit Size(MB)": size_bytes / MILLION,
        "Transit Time(ms)": duration_ns / MILLION,
        "Bandwidth(GB/s)": round(size_bytes / duration_ns, 4) if duration_ns else 0,
    }


def ratio(message: Link | TransportTraffic, name: str) -> float | None:
    value = field_or_none(message, name)
    return None if value is None else round(float(value), 4)


def _sum_of(parts: Sequence[TransportTraffic]) -> TransportTraffic:
    size_bytes, duration_ns = sum(part.size_bytes for part in parts), sum(part.duration_ns for part in parts)
    return TransportTraffic(size_bytes=size_bytes, duration_ns=duration_ns, large_packet_ratio=0, utilization_ratio=0)


@cache
def _unused(with_utilization: bool) -> Record:
    return _bandwidth(_sum_of([]), with_utilization)


def _bandwidth(traffic: TransportTraffic, with_utilization: bool) -> Record:
    distribution = {
        str(size.packet_bytes / MILLION): [size.packet_count, size.duration_ns / MILLION]
        for size in traffic.packet_sizes
    }
    record = volume(traffic.size_bytes, traffic.duration_ns)
    if with_utilization:
        record["Bandwidth(Utilization)"] = ratio(traffic, "utilization_ratio")
    return record | {"Large Packet Ratio": ratio(traffic, "large_packet_ratio"), "Size Distribution": distribution}
