"""UploadService."""

import hashlib
import itertools
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import PurePosixPath
from typing import Any

import sqlalchemy as sa

from npuscope.captures.manifest import FileEntry, capture_digest
from npuscope.errors import InvalidInputError, NotFoundError, UnavailableError
from npuscope.rpc.limits import check_count, check_text
from npuscope.rpc.service import Handler, Service
from npuscope.store.files import new_folder, scratch_folder
from npuscope.store.schema import arrivals, capture_rows, received, runs, uploads
from npuscope.store.store import Store
from npuscope.tables.job import PROBLEMS
from npuscope.v1 import upload_pb2 as api
from npuscope_parser import metrics
from npuscope_parser.receiving import limits, queue
from npuscope_parser.receiving.content import Content, stored_parts, verify
from npuscope_parser.receiving.losses import notice_losses
from npuscope_parser.receiving.queue import NOTHING_RECEIVED, QUEUED_AFRESH, State
from npuscope_parser.receiving.settings import ParserSettings
from npuscope_parser.storing.folders import Folder, store_folder
from npuscope_parser.storing.garbage import discard

logger = logging.getLogger(__name__)

_STATES = {
    State.RECEIVING: api.Upload.STATE_RECEIVING,
    State.QUEUED: api.Upload.STATE_QUEUED,
    State.PARSED: api.Upload.STATE_STORED,
    State.FAILED: api.Upload.STATE_FAILED,
}


def upload_service(store: Store, settings: ParserSettings, on_work: Callable[[], None]) -> Service:
    """`on_work` is called when there is something new to parse or to place."""
    receiver = _Receiver(store, settings, on_work)
    handlers: dict[str, Handler] = {
        "StartUpload": receiver.start,
        "SendPart": receiver.take_part,
        "BatchGetUploads": receiver.describe,
        "PlaceFolder": receiver.place_folder,
    }
    return Service(api.DESCRIPTOR.services_by_name["UploadService"], handlers)


class _Receiver:
    def __init__(self, store: Store, settings: ParserSettings, on_work: Callable[[], None]) -> None:
        self._store = store
        self._settings = settings
        self._on_work = on_work

    def start(self, request: api.StartUploadRequest) -> api.StartUploadResponse:
        limits.check_start(request, self._settings.max_capture_bytes)
        entries = [FileEntry(file.path, file.size_bytes, file.sha256) for file in request.files]
        digest = capture_digest(request.label, entries)
        notice_losses(self._store, [digest])
        with self._store.database.writing() as connection:
            if row := queue.find(connection, digest):
                queue.change(connection, digest, _on_announced_again(row, request, entries))
            else:
                self._admit(connection, digest, request, entries)
            if not request.await_folder:
                _note_arrival(connection, digest, request)
            (upload,) = _describe(connection, [digest])
        if upload.state == api.Upload.STATE_QUEUED:
            self._on_work()
        return api.StartUploadResponse(upload=upload, store_id=self._store.id)

    def take_part(self, part: api.SendPartRequest) -> api.SendPartResponse:
        limits.check_hash(part.digest)
        with self._store.database.reading() as connection:
            row = queue.find(connection, part.digest)
        if row and row.state == State.RECEIVING and row.received_bytes == part.offset_bytes:
            self._append(row, part)
        with self._store.database.reading() as connection:
            found = _describe(connection, [part.digest])
        if not found:
            raise NotFoundError("there is no such upload; start it again")
        return api.SendPartResponse(upload=found[0])

    def describe(self, request: api.BatchGetUploadsRequest) -> api.BatchGetUploadsResponse:
        check_count("digests", request.digests, limits.MOST_BATCH)
        for digest in request.digests:
            limits.check_hash(digest)
        # A listing costs little on a disk, and a request in S3.
        if request.verify_files or not self._store.settings.s3:
            notice_losses(self._store, request.digests)
        with self._store.database.reading() as connection:
            return api.BatchGetUploadsResponse(uploads=_describe(connection, request.digests), store_id=self._store.id)

    def place_folder(self, request: api.PlaceFolderRequest) -> api.PlaceFolderResponse:
        origin = request.origin
        limits.check_origin(origin)
        check_text("the path", request.path)
        check_count("captures in a folder", request.entries, limits.MOST_FOLDER_ENTRIES)
        for entry in request.entries:
            limits.check_hash(entry.digest)
            limits.check_path(entry.label)
        if not request.entries:
            raise InvalidInputError("a folder needs at least one capture")
        labels = {entry.digest: entry.label for entry in request.entries}
        folder = Folder(request.path or origin.root, origin.root, labels, origin.run or None, origin.node)
        ingested = store_folder(self._store, folder)
        return api.PlaceFolderResponse(run=ingested.run, left_out=ingested.left_out)

    def _admit(
        self, connection: sa.Connection, digest: str, request: api.StartUploadRequest, entries: Sequence[FileEntry]
    ) -> None:
        if (depth := queue.queue_depth(connection)) >= self._settings.max_queue:
            raise UnavailableError(f"the parser is busy, with {depth} captures waiting; try again later")
        facts = {
            "digest": digest,
            "label": request.label,
            "unfinished_reason": request.unfinished_reason or None,
            "host": request.host or None,
            "device_id": request.device_id if request.HasField("device_id") else None,
            "folder": new_folder("received", digest),
            "stored_bytes": 0,
            "updated_ns": time.time_ns(),
        }
        connection.execute(received.insert(), facts | _announced(entries))

    def _append(self, row: sa.Row[Any], part: api.SendPartRequest) -> None:
        limits.check_part(part, row.size_bytes, len(row.parts))
        data, end = part.data, part.offset_bytes + part.size_bytes
        metrics.RECEIVED_BYTES.inc(len(data))
        is_last = end == row.size_bytes
        if is_last and not self._has_every_part(row, data):
            return
        # The hash in the key keeps two senders of one capture from overwriting each other's parts.
        key = f"{row.folder}/{part.offset_bytes}-{hashlib.sha256(data).hexdigest()[:32]}.zst"
        with scratch_folder(self._store.settings) as scratch:
            (scratch / "part").write_bytes(data)
            self._store.files.put({key: scratch / "part"})
        state = State.QUEUED if is_last else State.RECEIVING
        if self._advance(row, {"state": state, "received_bytes": end, "parts": [*row.parts, key]}) and is_last:
            metrics.RECEIVED_CAPTURES.inc()
            logger.info("received", extra={"capture": row.label, "digest": row.digest, "size_bytes": end})
            self._on_work()

    def _has_every_part(self, row: sa.Row[Any], last_part: bytes) -> bool:
        """Otherwise the upload starts again. Raises if the parts are there, but not what was announced."""
        parts = itertools.chain(stored_parts(self._store.files, row.parts), [last_part])
        try:
            verify(Content(parts), [FileEntry(**file) for file in row.files])
        except InvalidInputError:
            self._advance(row, NOTHING_RECEIVED)
            raise
        except FileNotFoundError:
            self._advance(row, NOTHING_RECEIVED)
            return False
        return True

    def _advance(self, row: sa.Row[Any], values: dict[str, Any]) -> bool:
        """Does nothing if another sender of the same capture got there first."""
        with self._store.database.writing() as connection:
            now = queue.find(connection, row.digest)
            if not now or now.folder != row.folder:
                # It was deleted meanwhile, perhaps before this part was written.
                discard(connection, [row.folder])
                return False
            if (now.state, now.parts, now.files) != (row.state, row.parts, row.files):
                return False
            queue.change(connection, row.digest, values)
        return True


def _announced(entries: Sequence[FileEntry]) -> dict[str, Any]:
    size_bytes = sum(entry.size_bytes for entry in entries)
    return NOTHING_RECEIVED | {"files": [asdict(entry) for entry in entries], "size_bytes": size_bytes}


def _on_announced_again(
    row: sa.Row[Any], request: api.StartUploadRequest, entries: Sequence[FileEntry]
) -> dict[str, Any]:
    """A capture that failed gets another try, and one that has finished since is no longer called partial."""
    has_finished = row.unfinished_reason and request.HasField("unfinished_reason") and not request.unfinished_reason
    values: dict[str, Any] = {"unfinished_reason": None} if has_finished else {}
    if row.state == State.FAILED or (row.state == State.PARSED and has_finished):
        return values | QUEUED_AFRESH
    # The digest does not cover sizes, so wrong ones must not hold up a later sender.
    announced = _announced(entries)
    return values | announced if row.state == State.RECEIVING and row.files != announced["files"] else values


def _note_arrival(connection: sa.Connection, digest: str, request: api.StartUploadRequest) -> None:
    origin = request.origin
    arrival = {"digest": digest, "node": origin.node, "root": origin.root, "label": request.label}
    arrival["run_name"] = origin.run
    if not connection.execute(sa.select(arrivals.c.id).filter_by(**arrival)).first():
        connection.execute(arrivals.insert(), arrival | {"more_may_follow": request.more_may_follow})
    if not request.more_may_follow:
        # This is its sender's last, so those before it wait for no more either.
        sender = {"node": origin.node, "root": origin.root}
        connection.execute(arrivals.update().filter_by(**sender).values(more_may_follow=False))
        waiting = uploads.update().filter_by(**sender).where(uploads.c.expects_more_until_ns > 0)
        connection.execute(waiting.values(expects_more_until_ns=0))


_IS_ARRIVING = sa.exists().where(arrivals.c.digest == received.c.digest)
_LAST_RUN = (
    sa.select(runs.c.name)
    .join(uploads)
    .where(uploads.c.digest == received.c.digest)
    .order_by(uploads.c.id.desc())
    .limit(1)
    .scalar_subquery()
)
_PROGRESS = sa.select(
    *received.c["digest", "state", "received_bytes", "failure"],
    _IS_ARRIVING.label("is_arriving"),
    _LAST_RUN.label("run"),
).where(received.c.digest.in_(sa.bindparam("digests", expanding=True)))


def _describe(connection: sa.Connection, digests: Sequence[str]) -> list[api.Upload]:
    rows = connection.execute(_PROGRESS, {"digests": list(digests)}).all()
    damaged = _damaged_files(connection, [row.digest for row in rows if row.state == State.PARSED])
    return [
        api.Upload(
            digest=row.digest,
            state=_STATES[State.QUEUED if row.is_arriving and row.state != State.RECEIVING else row.state],
            received_bytes=row.received_bytes,
            failure=row.failure,
            run=row.run,
            damaged_files=sorted(damaged[row.digest]),
        )
        for row in rows
    ]


def _damaged_files(connection: sa.Connection, digests: Sequence[str]) -> dict[str, set[str]]:
    """By digest. A problem can also be about the capture as a whole, or about a file that is missing."""
    damaged: dict[str, set[str]] = defaultdict(set)
    if digests:
        problems = capture_rows[PROBLEMS]
        query = sa.select(problems.c.path, *received.c["digest", "label", "files"])
        for row in connection.execute(
            query.where(problems.c.digest == received.c.digest, received.c.digest.in_(digests))
        ):
            # A capture that is one file has that file's name as its label.
            path = row.path or PurePosixPath(row.label).name
            damaged[row.digest].update(file["path"] for file in row.files if file["path"] == path)
    return damaged
