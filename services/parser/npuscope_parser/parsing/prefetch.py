"""Begins the work on a folder while the caller loads its libraries. It imports nothing heavy."""

import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from npuscope.captures.discovery import Capture
from npuscope.captures.kinds import plain_name
from npuscope.captures.manifest import capture_digest, describe_files
from npuscope.runs.ingesting import Inventory
from npuscope.workers.embedded import EmbeddedRunner
from npuscope.workers.in_process import InProcessRunner
from npuscope.workers.roles import PARSE, usable_cpus
from npuscope.workers.runner import Runner
from npuscope_parser.parsing.tasks import WARM_UP

# A worker takes half a second to load its libraries, so each needs about that much work.
_CAPTURES_PER_WORKER = 12
_BYTES_PER_WORKER = 32 * 2**20
_GZIP_FACTOR = 20


class Prefetch:
    """Finds and hashes the captures under a path, while the worker processes that will parse them start."""

    def __init__(self, path: Path, *, in_process: bool = False) -> None:
        self.path = path
        self.inventory = Inventory(path)
        self.sizes_bytes = {capture: _size_bytes(capture) for capture in self.inventory.search.captures}
        self.runner = InProcessRunner() if in_process else _start_workers(list(self.sizes_bytes.values()))
        self.inventory.start_identifying(self._digest, len(usable_cpus()))
        self._stopping = threading.Thread(target=self.runner.close)

    def stop_workers(self) -> None:
        """Frees their memory, without waiting for it."""
        if not self._stopping.ident:
            self._stopping.start()

    def close(self) -> None:
        self.inventory.close()
        self.stop_workers()
        self._stopping.join()

    def _digest(self, capture: Capture) -> str:
        return capture_digest(capture.label, describe_files(capture, self.inventory.stopping))


def _start_workers(sizes_bytes: list[int]) -> Runner:
    useful = max(len(sizes_bytes) // _CAPTURES_PER_WORKER, sum(sizes_bytes) // _BYTES_PER_WORKER, 1)
    count = min(useful, len(sizes_bytes), len(usable_cpus()))
    runner = EmbeddedRunner({PARSE.name: replace(PARSE, concurrency=count)})
    for _ in range(count):
        runner.submit(WARM_UP, {})
    return runner


def _size_bytes(capture: Capture) -> int:
    """About what its files hold once expanded. One that has gone is its reader's to report."""
    with suppress(OSError):
        return sum(
            (capture.folder / name).stat().st_size * (1 if plain_name(name) == name else _GZIP_FACTOR)
            for name in capture.files
        )
    return 0
