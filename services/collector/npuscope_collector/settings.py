"""What an operator can set on a collector."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from npuscope.captures.discovery import Capture
from npuscope.check.names import DeviceName
from npuscope.escaping import as_text
from npuscope.v1.upload_pb2 import Origin
from npuscope_collector.rank_table import find_seat
from npuscope_collector.shipping import Shipment


@dataclass(frozen=True)
class CollectorSettings:
    folders: Sequence[Path]
    node: str
    run: str = ""
    rank_table: Path | None = None
    bytes_per_s: int | None = None
    delete_shipped: bool = False
    interval_s: float = 2
    # How long a finished capture, and one that has not finished, must stay unchanged before it is shipped.
    quiet_s: float = 5
    partial_after_s: float = 1800
    # The devices that it offers for checks.
    devices: Sequence[DeviceName] = ()

    def shipment(self, root: Path, capture: Capture, unfinished_reason: str | None = None) -> Shipment:
        return Shipment(
            capture,
            Origin(node=self.node, root=as_text(root), run=self.run),
            # A capture from an archive lies in a folder of the collector's own.
            boundary=(root if capture.folder.is_relative_to(root) else capture.folder).resolve(),
            seat=find_seat(capture, root, self.rank_table),
            unfinished_reason=unfinished_reason,
        )
