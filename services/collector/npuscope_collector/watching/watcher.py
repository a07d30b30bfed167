"""Watches folders, and ships each capture once it has finished. It polls, so NFS works too."""

import logging
import os
import time
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from prometheus_client import Counter, Gauge

from npuscope.captures.discovery import Capture, Search, find_captures
from npuscope.errors import InvalidInputError, NotFoundError
from npuscope.runs.ingesting import as_text
from npuscope_collector.deletion import delete_shipped
from npuscope_collector.finishing import fingerprint, unfinished_reason
from npuscope_collector.settings import CollectorSettings
from npuscope_collector.shipping import Shipper
from npuscope_collector.watching.ledger import Ledger

logger = logging.getLogger(__name__)

_SHIPPED = Counter("npuscope_collector_shipped_captures", "Captures that the parser has acknowledged.")
_SENT_BYTES = Counter("npuscope_collector_sent_bytes", "Bytes sent, after compression.")
_FAILURES = Counter("npuscope_collector_failures", "Times that a capture could not be read, or was refused.")
_PENDING = Gauge("npuscope_collector_pending_captures", "Captures seen and not yet shipped.")

_RETRY_REFUSED_S = 300
# Looking takes at most this share of one core, however many captures lie in the folders.
_IDLE_SHARE, _BUSY_SHARE = 0.005, 0.1
_LONGEST_REST_S = 120


@dataclass
class _Sighting:
    """A version of a capture that is not shipped yet. Times are this process's own, as a file server's may differ."""

    version: str
    since: float
    retry_at: float = 0
    refusal: str = ""


class Watcher:
    def __init__(self, settings: CollectorSettings, shipper: Shipper, ledger: Ledger) -> None:
        self.shipped_count = 0
        self._settings = settings
        self._shipper = shipper
        self._ledger = ledger
        self._pending: dict[Path, dict[str, _Sighting]] = {folder: {} for folder in settings.folders}
        self._left_out: dict[Path, dict[str, str]] = {folder: {} for folder in settings.folders}
        self._due_at = self._last_cpu_s = self._expect_until = 0.0

    @property
    def pending_count(self) -> int:
        return sum(map(len, self._pending.values()))

    @property
    def error(self) -> str:
        refusals = [seen.refusal for pending in self._pending.values() for seen in list(pending.values())]
        missing = [f"{folder} {left_out['.']}" for folder, left_out in self._left_out.items() if "." in left_out]
        return as_text(next(filter(None, [self._shipper.obstacle, *missing, *refusals]), ""))

    def expect_captures(self) -> None:
        """Makes it look often for a while."""
        self._due_at, self._expect_until = 0, time.monotonic() + self._settings.partial_after_s

    def look_if_due(self) -> None:
        if time.monotonic() < self._due_at:
            return
        cpu_s, shipped_count = time.thread_time(), self.shipped_count
        for folder in self._settings.folders:
            self._look(folder)
        if self.shipped_count > shipped_count:
            return
        # The first look also pays for warming up, so one slow look is not taken for the rule.
        last_cpu_s, self._last_cpu_s = self._last_cpu_s, time.thread_time() - cpu_s
        share = _BUSY_SHARE if self.pending_count or time.monotonic() < self._expect_until else _IDLE_SHARE
        self._due_at = time.monotonic() + min(min(last_cpu_s, self._last_cpu_s) / share, _LONGEST_REST_S)

    def _look(self, folder: Path) -> None:
        search = self._search(folder)
        shipped, earlier = self._ledger.shipped(folder), self._pending[folder]
        pending, captures = {}, {as_text(capture.label): capture for capture in search.captures}
        for label, capture in captures.items():
            try:
                version = fingerprint(capture)
            except OSError:
                continue
            if shipped.get(label) != version:
                seen = earlier.get(label)
                pending[label] = seen if seen and seen.version == version else _Sighting(version, time.monotonic())
        self._pending[folder] = pending
        _PENDING.set(self.pending_count)
        for capture_folder, labels in groupby(list(pending), key=lambda label: captures[label].folder):
            versions = set()
            for label in labels:
                if self._ship_if_ready(search, captures[label], pending[label]):
                    self._ledger.record(folder, label, pending[label].version)
                    versions.add(pending.pop(label).version)
                    _PENDING.set(self.pending_count)
            if versions and self._settings.delete_shipped:
                _delete(search.root, capture_folder, versions)
        if not search.unreadable:
            for label in shipped.keys() - captures.keys():
                self._ledger.forget(folder, label)

    def _search(self, folder: Path) -> Search:
        try:
            search = find_captures(folder, follow_links=False)
        except (NotFoundError, InvalidInputError, OSError) as error:
            search = Search(folder, unreadable={".": f"cannot be searched: {error}"})
        for label, reason in search.unreadable.items() - self._left_out[folder].items():
            logger.warning("left out", extra={"path": os.path.normpath(folder / label), "reason": reason})
        self._left_out[folder] = search.unreadable
        return search

    def _ship_if_ready(self, search: Search, capture: Capture, seen: _Sighting) -> bool:
        quiet_s, sent_bytes = time.monotonic() - seen.since, self._shipper.sent_bytes
        if quiet_s < self._settings.quiet_s or time.monotonic() < seen.retry_at:
            return False
        try:
            reason = unfinished_reason(capture)
            if (reason and quiet_s < self._settings.partial_after_s) or fingerprint(capture) != seen.version:
                return False
            upload = self._shipper.ship(self._settings.shipment(search.root, capture, reason or ""))
        except (OSError, InvalidInputError) as error:
            _FAILURES.inc()
            seen.retry_at, seen.refusal = time.monotonic() + _RETRY_REFUSED_S, f"{capture.label}: {error}"
            logger.error("capture not shipped", extra={"capture": capture.label, "error": str(error)})
            return False
        finally:
            _SENT_BYTES.inc(self._shipper.sent_bytes - sent_bytes)
        self.shipped_count += 1
        _SHIPPED.inc()
        logger.info("shipped", extra={"capture": capture.label, "digest": upload.digest, "unfinished": reason})
        return True


def _delete(root: Path, folder: Path, versions: set[str]) -> None:
    if obstacle := delete_shipped(root, folder, versions):
        logger.warning("shipped capture not deleted", extra={"path": str(folder), "reason": obstacle})
