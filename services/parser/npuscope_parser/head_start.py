"""Begins the work on a folder while the caller loads its libraries. It imports nothing heavy."""

from pathlib import Path

from npuscope.captures.discovery import Capture
from npuscope.captures.manifest import capture_digest, describe_files
from npuscope.runs.ingesting import Inventory
from npuscope.workers.roles import usable_cpus
from npuscope_parser.helpers import Helpers


class HeadStart:
    """Hashes the captures. For a wide folder, a helper meanwhile loads its own libraries."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.helpers = Helpers()
        # Finding the captures takes a while, so the folder's entries stand in for them.
        self.helpers.prepare(sum(1 for _ in path.glob("*")), _load_libraries)
        try:
            self.inventory = Inventory(path)
        except BaseException:
            self.helpers.close()
            raise
        self.inventory.start_identifying(self._digest, len(usable_cpus()))

    def close(self) -> None:
        self.inventory.close()
        self.helpers.close()

    def _digest(self, capture: Capture) -> str:
        return capture_digest(capture.label, describe_files(capture, self.inventory.stopping))


def _load_libraries() -> None:
    from npuscope_parser.parse import load_libraries

    load_libraries()
