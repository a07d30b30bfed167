"""Finds a capture's host and device in its job's rank table, hccl.json."""

import json
import logging
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from npuscope.captures.discovery import Capture
from npuscope.captures.ranks import named_rank
from npuscope.errors import InvalidInputError
from npuscope_collector.parts import open_within

logger = logging.getLogger(__name__)

_NAME = "hccl.json"
# Where MindCluster mounts it in a job's own pod.
_MOUNTED = Path("/user/serverid/devindex/config") / _NAME
_LARGEST_BYTES = 8 << 20
_MOST_DEVICES = 1 << 16


@dataclass(frozen=True)
class Seat:
    host: str | None
    device_id: int


def find_seat(capture: Capture, root: Path, given: Path | None) -> Seat | None:
    """Reads the `given` table, else the nearest one above the capture in `root`, else the pod's own."""
    above = [folder / _NAME for folder in (capture.folder, *capture.folder.parents) if folder.is_relative_to(root)]
    choices = [(given, None)] if given else [*((path, root.resolve()) for path in above), (_MOUNTED, None)]
    rank = named_rank(capture.label, capture.files)
    for path, boundary in choices:
        if rank is not None and path.is_file():
            return _read_seats(path, boundary, path.stat().st_mtime_ns).get(rank)
    return None


@lru_cache(maxsize=2)
def _read_seats(path: Path, boundary: Path | None, _changed_ns: int) -> dict[int, Seat]:
    try:
        with open_within(path, boundary) as file:
            return _seats(json.loads(file.read(_LARGEST_BYTES)))
    except (OSError, InvalidInputError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        logger.warning("rank table ignored", extra={"path": path, "error": f"{type(error).__name__}: {error}"})
        return {}


def _seats(table: Any) -> dict[int, Seat]:
    if str(table.get("status", "completed")).strip().lower() != "completed":
        raise ValueError("its status is not completed")
    # Version 2.0 lists ranks, and names no host.
    entries: list[tuple[str | None, Any]] = [(None, entry) for entry in table.get("rank_list", [])]
    for server in table.get("server_list", []):
        entries += [(str(server.get("host_ip") or server["server_id"]), device) for device in server["device"]]
    seats = {int(entry["rank_id"]): Seat(host, int(entry["device_id"])) for host, entry in entries}
    if not all(0 <= seat.device_id < _MOST_DEVICES for seat in seats.values()):
        raise ValueError("a device_id is out of range")
    return seats
