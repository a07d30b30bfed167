"""What reading a path into the store has in common, whether the store is here or on a server."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from npuscope.captures.discovery import Capture, Search, find_captures
from npuscope.errors import InvalidInputError, NotFoundError
from npuscope.escaping import as_text
from npuscope.problems.messages import new_problem
from npuscope.problems.phrases import phrase, reason_of
from npuscope.v1.run_pb2 import Problem

# Called with the captures done so far and their total.
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Ingested:
    # The newest run under the path.
    run: str
    # What else lies there, and is no part of that run; and notes on what became of a name that was in use.
    left_out: list[Problem]


class Inventory:
    """The distinct captures under a path, and what is left out there."""

    def __init__(self, path: Path, *, follow_links: bool = True) -> None:
        self.search: Search = find_captures(path, follow_links=follow_links)
        # Tells the threads that identify captures to give up.
        self.stopping = threading.Event()
        self._digests: dict[Capture, Future[str]] = {}
        self.by_digest: dict[str, Capture] = {}
        self.left_out = [new_problem(label, why) for label, why in self.search.unreadable.items()]
        self.left_out += [new_problem(label, phrase("empty_capture")) for label in self.search.empty]
        if not self.search.captures:
            why = "".join(f"; {problem.path} {problem.message}" for problem in self.left_out[:1])
            raise NotFoundError(f"no profile found in {path}: expected folders such as *_ascend_pt{why}")

    def start_identifying(self, identify: Callable[[Capture], str], threads: int) -> None:
        """`identify` gives a capture's digest."""
        pool = ThreadPoolExecutor(threads)
        for capture in self.search.captures:
            self._digests[capture] = pool.submit(identify, capture)
        pool.shutdown(wait=False)

    def finish_identifying(self, progress: Progress | None = None) -> None:
        """A copy, or a capture with a file that cannot be used, is left out."""
        for done, (capture, digest) in enumerate(self._digests.items()):
            if progress:
                progress(done, len(self._digests))
            self._add(capture, digest)

    def close(self) -> None:
        """Gives up on the captures that are not identified yet."""
        self.stopping.set()
        for digest in self._digests.values():
            digest.cancel()

    def _add(self, capture: Capture, digest: Future[str]) -> None:
        try:
            first = self.by_digest.setdefault(digest.result(), capture)
        except (OSError, InvalidInputError) as error:
            self.left_out.append(new_problem(capture.label, phrase("capture_left_out", reason=reason_of(error))))
            return
        if first is not capture:
            self.left_out.append(new_problem(capture.label, phrase("copy", label=first.label)))

    def labels(self) -> dict[str, str]:
        """By digest. Raises if every capture was left out."""
        if not self.by_digest:
            raise InvalidInputError(f"{self.left_out[-1].path} {self.left_out[-1].message}")
        return {digest: as_text(capture.label) for digest, capture in self.by_digest.items()}
