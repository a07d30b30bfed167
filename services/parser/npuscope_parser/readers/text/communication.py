"""communication.json: each op's group, time split and packet sizes."""

from collections.abc import Iterator, Mapping
from typing import Any

from npuscope.captures.kinds import FileKind
from npuscope.tables.communication import COMM_OPS, COMM_SIZES
from npuscope_parser.readers.json_file import read_json_object
from npuscope_parser.readers.reader import Reader, Reading, Source
from npuscope_parser.readers.values import BYTES_PER_MB, NS_PER_MS, float_microseconds_to_ns, scaled_number, step_number

# SDMA is left out, as it is the sum of the first three. UB includes UBoE here.
TRANSPORTS = ("HCCS", "PCIE", "SIO", "RDMA", "UB")
_SECTIONS = ("p2p", "collective")


def entries(document: Mapping[str, Any]) -> Iterator[tuple[int | None, str, str | None, Any]]:
    """The step, name, group key and body of each entry but the totals, here and in the matrix."""
    for outer_key, inner in document.items():
        # msprof's own file has neither steps nor sections.
        has_sections = all(key in _SECTIONS for key in inner)
        for section in inner.values() if has_sections else [{outer_key: inner}]:
            for key, body in section.items():
                name, _, group = key.partition("@")
                if not name.startswith("Total"):
                    yield step_number(outer_key) if has_sections else None, name, group or None, body


def read(source: Source) -> Reading:
    ops, sizes = [], []
    for step, name, group, body in entries(read_json_object(source.paths[0])):
        times = body["Communication Time Info"]
        traffic = {key: link for key, link in body.get("Communication Bandwidth Info", {}).items() if key in TRANSPORTS}
        start_us = times.get("Start Timestamp(us)")
        start_ns = float_microseconds_to_ns(float(start_us)) if start_us else None
        ops.append(
            {
                "step": step,
                "name": name,
                "group_key": group,
                "start_ns": start_ns,
                "duration_ns": scaled_number(times["Elapse Time(ms)"], NS_PER_MS),
                "transit_ns": scaled_number(times["Transit Time(ms)"], NS_PER_MS),
                "wait_ns": scaled_number(times["Wait Time(ms)"], NS_PER_MS),
                "synchronization_ns": scaled_number(times["Synchronization Time(ms)"], NS_PER_MS),
                "size_bytes": scaled_number(
                    sum(float(link["Transit Size(MB)"]) for link in traffic.values()), BYTES_PER_MB
                ),
            }
        )
        sizes += [
            {
                "op_name": name,
                "op_start_ns": start_ns,
                "transport": transport,
                "packet_bytes": scaled_number(megabytes, BYTES_PER_MB),
                "packet_count": int(count),
                "duration_ns": scaled_number(milliseconds, NS_PER_MS),
            }
            for transport, link in traffic.items()
            for megabytes, (count, milliseconds) in link.get("Size Distribution", {}).items()
        ]
    if not ops:
        return Reading({})
    return Reading({COMM_OPS: COMM_OPS.of_rows(ops), COMM_SIZES: COMM_SIZES.of_rows(sizes)})


# After the sources whose start times are exact.
READER = Reader(FileKind.COMMUNICATION, (COMM_OPS, COMM_SIZES), precedence=40, read=read)
