"""A PROF folder: its streams in slices, its dictionaries, and its metadata."""

import json
from collections import defaultdict
from pathlib import Path

from npuscope_simulator.captures import COUNTER_MHZ, UPTIME_NS, Json, host_name, process_id, time_in_name
from npuscope_simulator.job import DEVICES_PER_HOST
from npuscope_simulator.text.naming import group_hash
from npuscope_simulator.text.tables import CORE_MHZ, CUBE_CORES, VECTOR_CORES

SLICE_BYTES = 2 * 2**20
DEVICE_MHZ = 50
HOST_DEVICE_ID = 64  # the number by which the profiler means the host
DEVICE_UPTIME_NS = 3_600 * 10**9
# The profiler starts this long before the job's first step.
LEAD_NS = 1_000_000
CUBE_EVENTS = "0x416,0x417,0x9,0x302,0xc,0x303,0x54,0x55"
VECTOR_EVENTS = "0x8,0xa,0x9,0xb,0xc,0xd,0x54,0x55"


class ProfFolder:
    def __init__(self, rank: int, level: int, start_ns: int, slice_bytes: int = SLICE_BYTES) -> None:
        self.rank, self.level, self.device = rank, level, rank % DEVICES_PER_HOST
        self._start_ns, self._slice_bytes = start_ns, slice_bytes
        self._slices: dict[str, list[bytearray]] = defaultdict(lambda: [bytearray()])
        self._hashes: dict[str, int] = {}

    def host_tick(self, time_ns: int) -> int:
        return (time_ns - self._start_ns + UPTIME_NS) * COUNTER_MHZ // 1000

    def device_tick(self, time_ns: int) -> int:
        return (time_ns - self._start_ns + DEVICE_UPTIME_NS) * DEVICE_MHZ // 1000

    def hash(self, text: str) -> int:
        if text not in self._hashes:
            self._hashes[text] = int(group_hash(text))
            self.add_to_host("unaging.additional.hash_dic", f"{self._hashes[text]}:{text}\n".encode())
        return self._hashes[text]

    def add_to_host(self, stream: str, record: bytes) -> None:
        self._add(f"host/data/{stream}", record)

    def add_to_device(self, stream: str, record: bytes) -> None:
        self._add(f"device_{self.device}/data/{stream}.data.{self.device}", record)

    def _add(self, stream: str, record: bytes) -> None:
        slices = self._slices[stream]
        if len(slices[-1]) >= self._slice_bytes:
            slices.append(bytearray())
        slices[-1] += record

    def write(self, parent: Path, end_ns: int) -> Path:
        folder = parent / f"PROF_000001_{time_in_name(self._start_ns)}_{process_id(self.rank):08}SIMULATE"
        host, device = folder / "host", folder / f"device_{self.device}"
        for side, suffix in ((host, ""), (device, f".{self.device}")):
            (side / "data").mkdir(parents=True)
            (side / "sample.json").write_text(json.dumps(self._sample(side is device)))
            for name, text in self._metadata(side is device, end_ns).items():
                (side / f"{name}{suffix}").write_text(text)
        for stream, slices in self._slices.items():
            for number, content in enumerate(slices):
                (folder / f"{stream}.slice_{number}").write_bytes(content)
                (folder / f"{stream}.slice_{number}.done").write_text(f"filesize:{len(content)}\n")
        return folder

    def _metadata(self, is_device: bool, end_ns: int) -> dict[str, str]:
        begin_us, end_us = (self._start_ns - LEAD_NS) // 1000, (end_ns + LEAD_NS) // 1000
        began, ended = (time_us * 1000 - self._start_ns + UPTIME_NS for time_us in (begin_us, end_us))
        section = f"Device{self.device}" if is_device else "Host"
        files = {
            "info.json": json.dumps(self._info(is_device)),
            "start_info": json.dumps({"collectionTimeBegin": str(begin_us), "clockMonotonicRaw": str(began)}),
            "end_info": json.dumps({"collectionTimeEnd": str(end_us), "clockMonotonicRaw": str(ended)}),
            "host_start.log": f"[{section}]\n{_start_log(UPTIME_NS, self.host_tick(self._start_ns))}cntvct_diff: 0\n",
        }
        if is_device:
            files["dev_start.log"] = _start_log(DEVICE_UPTIME_NS, self.device_tick(self._start_ns))
        return files

    def _info(self, is_device: bool) -> Json:
        cores = {"ai_core_num": CUBE_CORES, "aiv_num": VECTOR_CORES}
        clocks = {"hwts_frequency": str(DEVICE_MHZ), "aic_frequency": str(CORE_MHZ), "aiv_frequency": str(CORE_MHZ)}
        return {
            "version": "1.0",
            "platform_version": "5",
            "drvVersion": 467992,
            "hostname": host_name(self.rank),
            "pid": str(process_id(self.rank)),
            "rank_id": -1,
            "devices": str(self.device) if is_device else "",
            "CPU": [{"Id": 0, "Frequency": f"{COUNTER_MHZ:.6f}"}],
            "DeviceInfo": [{"id": self.device, **cores, **clocks}] if is_device else [],
        }

    def _sample(self, is_device: bool) -> Json:
        sample = {"prof_level": f"level{self.level}", "devices": str(self.device if is_device else HOST_DEVICE_ID)}
        for core, events in (("ai_core", CUBE_EVENTS), ("aiv", VECTOR_EVENTS)) if self.level else ():
            sample |= {f"{core}_profiling_mode": "task-based", f"{core}_profiling_events": events}
        return sample


def _start_log(monotonic_ns: int, tick: int) -> str:
    return f"clock_monotonic_raw: {monotonic_ns}\ncntvct: {tick}\n"
