"""Ships what a path holds now, finished or not, and waits until it is parsed."""

import socket
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from npuscope.captures.discovery import Capture, find_unpacked_captures
from npuscope.client import Client
from npuscope.errors import InvalidInputError, NpuscopeError
from npuscope.escaping import as_text
from npuscope.runs.ingesting import Ingested, Inventory, Progress
from npuscope.v1 import upload_pb2 as api
from npuscope.v1.run_pb2 import Problem
from npuscope_collector.deletion import delete_stored
from npuscope_collector.finishing import fingerprint
from npuscope_collector.outcomes import Outcome, Receipt, Report, ask_about
from npuscope_collector.settings import CollectorSettings
from npuscope_collector.shipping import Shipment, Shipper

_PATIENCE_S = 120
# A small capture spends most of its time waiting for answers.
_CAPTURES_AT_ONCE = 4
# Each pause is this share of the wait so far, within these bounds.
_POLL_SHARE = 0.02
_POLL_S = (0.02, 0.5)
_MOST_SENDINGS = 3


@dataclass(frozen=True)
class Collected:
    # The run of each capture that was stored.
    runs: list[str]
    problems: list[Problem]


def collect_once(client: Client, path: Path, settings: CollectorSettings, progress: Progress) -> Collected:
    inventory = Inventory(path, follow_links=False)
    shipper = Shipper(client, patience_s=_PATIENCE_S, bytes_per_s=settings.bytes_per_s, stopping=inventory.stopping)
    fingerprints: dict[Capture, str] = {}

    def shipment(capture: Capture) -> Shipment:
        # The last one, and any that is sent again after it, tells the parser that the run has arrived.
        more_may_follow = capture not in fingerprints and capture is not inventory.search.captures[-1]
        fingerprints[capture] = fingerprint(capture)
        return replace(settings.shipment(inventory.search.root, capture), more_may_follow=more_may_follow)

    # One at a time, as the machine may be training.
    reports = _Delivery(inventory, shipper, shipment, progress).complete(threads=1)
    labels = inventory.labels()
    failures = [Problem(path=labels[digest], message=each.failure) for digest, each in reports.items() if each.failure]
    runs = [report.run for report in reports.values() if report.outcome is not Outcome.FAILED]
    if not runs:
        raise InvalidInputError(f"no capture in {path} could be read; {failures[0].path} {failures[0].message}")
    if settings.delete_shipped:
        by_capture = {inventory.by_digest[digest]: report for digest, report in reports.items()}
        failures += _delete_all(path, by_capture, fingerprints)
    return Collected(runs, inventory.left_out + failures)


def send_folder(client: Client, path: Path, run_name: str | None, progress: Progress) -> Ingested:
    """The counterpart of a local analysis: the path's captures form runs apart from all others."""
    inventory = Inventory(path)
    shipper = Shipper(client, patience_s=_PATIENCE_S, stopping=inventory.stopping)
    origin = api.Origin(node=socket.gethostname(), root=as_text(inventory.search.root), run=run_name or "")
    delivery = _Delivery(inventory, shipper, lambda capture: Shipment(capture, origin, await_folder=True), progress)
    delivery.complete(_CAPTURES_AT_ONCE)
    entries = [api.FolderEntry(digest=digest, label=label) for digest, label in inventory.labels().items()]
    request = api.PlaceFolderRequest(origin=origin, entries=entries, path=as_text(path.resolve()))
    placed = shipper.persist(lambda: client.uploads.PlaceFolder(request))
    return Ingested(placed.run, [*inventory.left_out, *placed.left_out])


class _Delivery:
    """Takes an inventory's captures as far as their parse. Sending is half of the progress, and parsing the rest."""

    def __init__(
        self, inventory: Inventory, shipper: Shipper, shipment: Callable[[Capture], Shipment], progress: Progress
    ) -> None:
        self._inventory = inventory
        self._shipper = shipper
        self._shipment = shipment
        self._progress = progress
        self._receipts: dict[Capture, Receipt] = {}
        self._sendings: Counter[Capture] = Counter()

    def complete(self, threads: int) -> dict[str, Report]:
        """By digest."""
        try:
            self._inventory.start_identifying(self._ship, threads)
            self._inventory.finish_identifying(lambda done, total: self._progress(done // 2, total))
        except BaseException:
            self._inventory.close()
            raise
        digests, started = list(self._inventory.labels()), time.monotonic()
        reports = self._ask(digests, verify_files=True)
        while pending := [digest for digest, report in reports.items() if not report.is_settled]:
            self._progress((2 * len(digests) - len(pending)) // 2, len(digests))
            shortest_s, longest_s = _POLL_S
            time.sleep(min(max((time.monotonic() - started) * _POLL_SHARE, shortest_s), longest_s))
            reports = self._ask(pending)
            if all(report.is_settled for report in reports.values()):
                # A run's name can change until its last capture has joined.
                reports = self._ask(digests, verify_files=True)
        return reports

    def _ship(self, capture: Capture) -> str:
        self._sendings[capture] += 1
        self._receipts[capture] = Receipt(self._shipper.ship(self._shipment(capture)).digest, self._shipper.store_id)
        return self._receipts[capture].digest

    def _ask(self, digests: list[str], *, verify_files: bool = False) -> dict[str, Report]:
        """Sends again what the server has lost."""
        captures = [self._inventory.by_digest[digest] for digest in digests]
        receipts = [self._receipts[capture] for capture in captures]
        reports = self._shipper.persist(lambda: ask_about(self._shipper.client, receipts, verify_files=verify_files))
        for capture, digest, report in zip(captures, digests, reports, strict=True):
            if report.outcome is Outcome.DELETED:
                raise NpuscopeError("a capture was deleted or replaced on the server before it was read; send it again")
            if report.outcome is Outcome.LOST and self._sendings[capture] >= _MOST_SENDINGS:
                raise NpuscopeError(f"the server lost {as_text(capture.label)} {_MOST_SENDINGS} times; check its store")
            if report.outcome is Outcome.LOST and self._ship(capture) != digest:
                raise NpuscopeError(f"{as_text(capture.label)} changed while it was sent; send it again")
        return dict(zip(digests, reports, strict=True))


def _delete_all(path: Path, reports: Mapping[Capture, Report], fingerprints: Mapping[Capture, str]) -> list[Problem]:
    stored = {
        capture.label: fingerprints[capture] for capture, report in reports.items() if report.outcome is Outcome.STORED
    }
    obstacles = {capture.label: report.damage for capture, report in reports.items() if report.damage}
    obstacles |= delete_stored(find_unpacked_captures(path, follow_links=False), stored)
    return [
        Problem(path=as_text(label), message=as_text(f"was not deleted: {why}")) for label, why in obstacles.items()
    ]
