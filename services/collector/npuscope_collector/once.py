"""Ships what a path holds now, finished or not, and waits until it is parsed."""

import socket
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from npuscope.captures.discovery import Capture
from npuscope.client import Client
from npuscope.errors import InvalidInputError, NpuscopeError
from npuscope.runs.ingesting import Ingested, Inventory, Progress, as_text
from npuscope.v1 import upload_pb2 as api
from npuscope.v1.run_pb2 import Problem
from npuscope_collector.deletion import delete_shipped
from npuscope_collector.finishing import fingerprint
from npuscope_collector.settings import CollectorSettings
from npuscope_collector.shipping import Shipment, Shipper

_PATIENCE_S = 120
_BATCH = 1_000
# A small capture spends most of its time waiting for answers.
_CAPTURES_AT_ONCE = 4
# Each pause is this share of the wait so far, within these bounds.
_POLL_SHARE = 0.02
_POLL_S = (0.02, 0.5)
_SETTLED = (api.Upload.STATE_STORED, api.Upload.STATE_FAILED)


@dataclass(frozen=True)
class Collected:
    # The run of each capture that was stored.
    runs: list[str]
    problems: list[Problem]


def collect_once(client: Client, path: Path, settings: CollectorSettings, progress: Progress) -> Collected:
    inventory = Inventory(path, follow_links=False)
    shipper = Shipper(client, patience_s=_PATIENCE_S, bytes_per_s=settings.bytes_per_s, stopping=inventory.stopping)
    fingerprints: dict[Capture, str] = {}

    def ship(capture: Capture) -> str:
        fingerprints[capture] = fingerprint(capture)
        return shipper.ship(settings.shipment(inventory.search.root, capture)).digest

    # One at a time, as the machine may be training.
    labels = _ship_all(inventory, ship, 1, progress)
    settled = _wait_until_parsed(shipper, labels, progress)
    stored = [upload for upload in settled if upload.state == api.Upload.STATE_STORED]
    failures = [Problem(path=labels[upload.digest], message=upload.failure) for upload in settled if upload.failure]
    if not stored:
        raise InvalidInputError(f"no capture in {path} could be read; {failures[0].path} {failures[0].message}")
    if settings.delete_shipped:
        held = (inventory.by_digest[upload.digest] for upload in stored)
        failures += _delete_all(inventory.search.root, {capture: fingerprints[capture] for capture in held})
    return Collected([upload.run for upload in stored], inventory.left_out + failures)


def send_folder(client: Client, path: Path, run_name: str | None, progress: Progress) -> Ingested:
    """The counterpart of a local analysis: the path's captures form runs apart from all others."""
    inventory = Inventory(path)
    shipper = Shipper(client, patience_s=_PATIENCE_S, stopping=inventory.stopping)
    origin = api.Origin(node=socket.gethostname(), root=as_text(inventory.search.root), run=run_name or "")

    def ship(capture: Capture) -> str:
        return shipper.ship(Shipment(capture, origin, await_folder=True)).digest

    labels = _ship_all(inventory, ship, _CAPTURES_AT_ONCE, progress)
    _wait_until_parsed(shipper, labels, progress)
    entries = [api.FolderEntry(digest=digest, label=label) for digest, label in labels.items()]
    request = api.PlaceFolderRequest(origin=origin, entries=entries, path=as_text(path.resolve()))
    placed = shipper.persist(lambda: client.uploads.PlaceFolder(request))
    return Ingested(placed.run, [*inventory.left_out, *placed.left_out])


def _ship_all(inventory: Inventory, ship: Callable[[Capture], str], threads: int, progress: Progress) -> dict[str, str]:
    """Sending is the first half of the progress, and parsing the second. Returns labels by digest."""
    try:
        inventory.start_identifying(ship, threads)
        inventory.finish_identifying(lambda done, total: progress(done // 2, total))
    except BaseException:
        inventory.close()
        raise
    return inventory.labels()


def _delete_all(root: Path, fingerprints: Mapping[Capture, str]) -> list[Problem]:
    by_folder = defaultdict(list)
    for capture in fingerprints:
        by_folder[capture.folder].append(capture)
    problems = []
    for folder, captures in by_folder.items():
        if obstacle := delete_shipped(root, folder, {fingerprints[capture] for capture in captures}):
            problems.append(Problem(path=as_text(captures[0].label), message=as_text(f"was not deleted: {obstacle}")))
    return problems


def _wait_until_parsed(shipper: Shipper, digests: Collection[str], progress: Progress) -> list[api.Upload]:
    pending, started = list(digests), time.monotonic()
    while pending := [upload.digest for upload in _ask(shipper, pending) if upload.state not in _SETTLED]:
        progress((2 * len(digests) - len(pending)) // 2, len(digests))
        shortest_s, longest_s = _POLL_S
        time.sleep(min(max((time.monotonic() - started) * _POLL_SHARE, shortest_s), longest_s))
    # A run's name can change until its last capture has joined.
    return _ask(shipper, list(digests))


def _ask(shipper: Shipper, digests: list[str]) -> list[api.Upload]:
    found: list[api.Upload] = []
    for start in range(0, len(digests), _BATCH):
        request = api.BatchGetUploadsRequest(digests=digests[start : start + _BATCH])
        found += shipper.persist(partial(shipper.client.uploads.BatchGetUploads, request)).uploads
    if len(found) < len(digests):
        raise NpuscopeError("a capture was deleted or replaced on the server before it was read; send it again")
    return found
