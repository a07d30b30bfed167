"""Ships each capture in one watched folder, once it has finished."""

import logging
import math
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from prometheus_client import Counter, Gauge

from npuscope.captures.discovery import Capture, Search, find_unpacked_captures, searched_archive
from npuscope.captures.manifest import capture_digest, describe_files
from npuscope.errors import InvalidInputError, NotFoundError, UnavailableError
from npuscope.escaping import as_text
from npuscope.problems.phrases import phrase
from npuscope.translation import Phrase
from npuscope_collector.finishing import activity, fingerprint, unfinished_reason
from npuscope_collector.outcomes import Receipt
from npuscope_collector.settings import CollectorSettings
from npuscope_collector.shipping import Shipper
from npuscope_collector.watching.follow_up import FollowUp
from npuscope_collector.watching.ledger import Ledger, Shipped

logger = logging.getLogger(__name__)

_SHIPPED = Counter("npuscope_collector_shipped_captures", "Captures that the parser has acknowledged.")
_SENT_BYTES = Counter("npuscope_collector_sent_bytes", "Bytes sent, after compression.")
_FAILURES = Counter("npuscope_collector_failures", "Times that a capture could not be read, or was refused.")
_PENDING = Gauge("npuscope_collector_pending_captures", "Captures seen and not yet shipped.")

_RETRY_REFUSED_S = 300
_RETRY_UNPACKING_S = 30

# What is shipped as one: a capture, or an archive of them.
type _Source = Capture | Path


@dataclass
class _Sighting:
    """How long a source has lain unchanged. Times are this process's own, as a file server's may differ."""

    activity: str
    since: float
    retry_at: float = 0
    refusal: str = ""
    # Of an archive: the captures that have gone, by label.
    receipts: dict[str, Receipt] = field(default_factory=dict)


class WatchedFolder:
    """Sources go by their labels."""

    def __init__(self, root: Path, settings: CollectorSettings, shipper: Shipper, ledger: Ledger) -> None:
        self.shipped_count = 0
        self.pending: set[str] = set()
        self._root = root
        self._settings = settings
        self._shipper = shipper
        self._ledger = ledger
        self._follow_up = FollowUp(shipper.client, ledger, deletes=settings.delete_shipped)
        self._sightings: dict[str, _Sighting] = {}
        self._left_out: dict[str, Phrase] = {}

    @property
    def is_busy(self) -> bool:
        return self._follow_up.is_waiting or any(not self._sightings[label].refusal for label in self.pending)

    @property
    def error(self) -> str:
        if "." in self._left_out:
            return f"{self._root} {self._left_out['.']}"
        return next(filter(None, [seen.refusal for seen in list(self._sightings.values())]), "")

    def look(self) -> None:
        search = self._search()
        sources: dict[str, _Source] = {as_text(str(search.label_of(path))): path for path in search.archives}
        sources |= {as_text(capture.label): capture for capture in search.captures}
        self._sightings = {label: seen for label, seen in self._sightings.items() if label in sources}
        recorded, shipped, pending = self._ledger.shipped(self._root), {}, []
        if not search.unreadable:
            for label in recorded.keys() - sources.keys():
                self._ledger.forget(self._root, label)
        for label, source in sources.items():
            # Its files can go at any moment.
            with suppress(OSError):
                if label in recorded and _is_as_shipped(source, recorded[label]):
                    shipped[label] = self._with_receipt(label, source, recorded[label])
                else:
                    self._sight(label, source)
                    pending.append(label)
        _PENDING.inc(len(pending) - len(self.pending))
        self.pending = set(pending)
        self._follow_up.advance(search, shipped, self._is_quiet)
        for label in pending:
            if entry := self._ship_if_ready(label, sources[label]):
                self._ledger.record(self._root, label, entry)
                self.pending.remove(label)
                _PENDING.dec()

    def _search(self) -> Search:
        try:
            search = find_unpacked_captures(self._root, follow_links=False)
        except (NotFoundError, InvalidInputError, OSError) as error:
            search = Search(self._root, unreadable={".": phrase("unsearched", reason=str(error))})
        self._log_left_out(search)
        self._left_out = search.unreadable
        return search

    def _log_left_out(self, search: Search) -> None:
        for label, reason in search.unreadable.items():
            if reason != self._left_out.get(label):
                logger.warning("left out", extra={"path": os.path.normpath(self._root / label), "reason": str(reason)})

    def _with_receipt(self, label: str, source: _Source, entry: Shipped) -> Shipped:
        """A row from before the ledger kept receipts has none."""
        if isinstance(source, Capture) and not entry.receipts:
            digest = capture_digest(source.label, describe_files(source, self._shipper.stopping))
            entry = replace(entry, receipts=(Receipt(digest, store_id=""),))
            self._ledger.record(self._root, label, entry)
        return entry

    def _sight(self, label: str, source: _Source) -> None:
        now = activity(source) if isinstance(source, Capture) else _version(source)
        if label not in self._sightings or self._sightings[label].activity != now:
            self._sightings[label] = _Sighting(now, time.monotonic())

    def _is_quiet(self, capture: Capture) -> bool:
        label = as_text(capture.label)
        try:
            self._sight(label, capture)
        except OSError:
            return False
        return time.monotonic() - self._sightings[label].since >= self._settings.quiet_s

    def _ship_if_ready(self, label: str, source: _Source) -> Shipped | None:
        seen = self._sightings[label]
        if time.monotonic() < max(seen.since + self._settings.quiet_s, seen.retry_at):
            return None
        entry = None
        with _noting_refusal(label, seen):
            entry = (
                self._ship_capture(source, seen) if isinstance(source, Capture) else self._ship_archive(source, seen)
            )
        if entry:
            seen.refusal, seen.receipts = "", {}
        return entry

    def _ship_capture(self, capture: Capture, seen: _Sighting) -> Shipped | None:
        version, reason = fingerprint(capture), unfinished_reason(capture)
        if reason and time.monotonic() - seen.since < self._settings.partial_after_s:
            return None
        # Shipping the ones before it may have taken long.
        if activity(capture) != seen.activity:
            return None
        return Shipped(version, (self._send(capture, reason),), is_partial=bool(reason))

    def _ship_archive(self, archive: Path, seen: _Sighting) -> Shipped | None:
        """It lies unpacked only while it is shipped. What is unfinished in it will stay so, and does not wait."""
        version = _version(archive)
        with ExitStack() as stack:
            try:
                search = stack.enter_context(searched_archive(self._root, archive))
            except (InvalidInputError, UnavailableError) as error:
                # Damage passes only when the archive changes, and that is a new sighting.
                retry_s = _RETRY_UNPACKING_S if isinstance(error, UnavailableError) else math.inf
                _refuse(str(archive.relative_to(self._root)), seen, error, retry_s)
                return None
            self._log_left_out(search)
            for capture in (capture for capture in search.captures if capture.label not in seen.receipts):
                with _noting_refusal(capture.label, seen):
                    seen.receipts[capture.label] = self._send(capture, unfinished_reason(capture))
        is_whole = all(capture.label in seen.receipts for capture in search.captures)
        return Shipped(version, tuple(seen.receipts.values())) if is_whole else None

    def _send(self, capture: Capture, unfinished: str | None) -> Receipt:
        shipment = replace(self._settings.shipment(self._root, capture, unfinished or ""), more_may_follow=True)
        sent_bytes = self._shipper.sent_bytes
        try:
            upload = self._shipper.ship(shipment)
        finally:
            _SENT_BYTES.inc(self._shipper.sent_bytes - sent_bytes)
        self.shipped_count += 1
        _SHIPPED.inc()
        logger.info("shipped", extra={"capture": capture.label, "digest": upload.digest, "unfinished": unfinished})
        return Receipt(upload.digest, self._shipper.store_id)


def _version(source: _Source) -> str:
    if isinstance(source, Capture):
        return fingerprint(source)
    status = source.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def _is_as_shipped(source: _Source, entry: Shipped) -> bool:
    """A capture can finish without a change to any file that was shipped."""
    has_finished = entry.is_partial and isinstance(source, Capture) and not unfinished_reason(source)
    return entry.version == _version(source) and not has_finished


@contextmanager
def _noting_refusal(label: str, seen: _Sighting) -> Iterator[None]:
    try:
        yield
    except (OSError, InvalidInputError) as error:
        _refuse(label, seen, error, _RETRY_REFUSED_S)


def _refuse(label: str, seen: _Sighting, error: Exception, retry_s: float) -> None:
    _FAILURES.inc()
    seen.retry_at, seen.refusal = time.monotonic() + retry_s, f"{label}: {error}"
    logger.error("capture not shipped", extra={"capture": label, "error": str(error)})
