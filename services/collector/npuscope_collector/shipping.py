"""Sends captures to the parser: hashes first, then only the parts that it lacks."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import tenacity

from npuscope.captures.discovery import Capture
from npuscope.captures.manifest import FileEntry, describe_files
from npuscope.client import Client
from npuscope.errors import InvalidInputError, NotFoundError, UnavailableError
from npuscope.escaping import as_text
from npuscope.rpc.channel import UnreachableError
from npuscope.v1 import upload_pb2 as api
from npuscope_collector.parts import one_ahead, read_parts
from npuscope_collector.rank_table import Seat

logger = logging.getLogger(__name__)

# At random, so that a cluster's collectors do not all come back at once.
_BACK_OFF = tenacity.wait_random_exponential(multiplier=0.2, min=0.1, max=30)
# Until a server has answered once, a wrong address is likelier than a passing fault.
_FIRST_CONTACT_S = 2


@dataclass(frozen=True)
class Shipment:
    capture: Capture
    origin: api.Origin
    # Links may not lead out of this folder.
    boundary: Path | None = None
    seat: Seat | None = None
    # Empty for a capture that is known to have finished.
    unfinished_reason: str | None = None
    await_folder: bool = False
    # Keeps its run "still arriving" for a while.
    more_may_follow: bool = False


class Shipper:
    def __init__(
        self,
        client: Client,
        *,
        patience_s: float | None,
        bytes_per_s: int | None = None,
        stopping: threading.Event | None = None,
    ) -> None:
        """Without `patience_s` it tries for ever, or until `stopping` is set."""
        self.client = client
        self.sent_bytes = 0
        # Why it is waiting to try again, if it is.
        self.obstacle = ""
        # Of the store that took the last capture.
        self.store_id = ""
        self._patience_s = patience_s
        self._bytes_per_s = bytes_per_s
        self.stopping = stopping or threading.Event()
        self._has_answered = False
        self._last_part_at = 0.0

    def ship(self, shipment: Shipment) -> api.Upload:
        """Returns once the parser holds the capture durably."""
        entries = describe_files(shipment.capture, self.stopping)
        return self.persist(lambda: self._send(shipment, entries))

    def persist[T](self, call: Callable[[], T]) -> T:
        """`call()`, tried again with back-off while the parser is away, busy or out of space."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(UnavailableError),
            after=self._note_failure,
            stop=self._is_out_of_patience,
            wait=_BACK_OFF,
            sleep=self._pause,
            reraise=True,
        )
        result = retrying(call)
        self._has_answered, self.obstacle = True, ""
        return result

    def _note_failure(self, attempts: tenacity.RetryCallState) -> None:
        error = attempts.outcome.exception() if attempts.outcome else None
        self._has_answered |= not isinstance(error, UnreachableError)
        self.obstacle = str(error)
        logger.info("waiting to try again", extra={"error": self.obstacle})

    def _is_out_of_patience(self, attempts: tenacity.RetryCallState) -> bool:
        if self._patience_s is None:
            return False
        # Time in which parts got through is no waiting.
        waited_s = time.monotonic() - max(attempts.start_time, self._last_part_at)
        return waited_s >= (self._patience_s if self._has_answered else _FIRST_CONTACT_S)

    def _send(self, shipment: Shipment, entries: Sequence[FileEntry]) -> api.Upload:
        answer = self.client.uploads.StartUpload(_announcement(shipment, entries))
        upload, self.store_id, self._has_answered = answer.upload, answer.store_id, True
        while upload.state == api.Upload.STATE_RECEIVING:
            parts = read_parts(shipment.capture.folder, entries, upload.received_bytes, shipment.boundary)
            for part in one_ahead(parts):
                self._pause(len(part.data) / self._bytes_per_s if self._bytes_per_s else 0)
                upload = self._send_part(api.SendPartRequest(digest=upload.digest, **vars(part)))
                # Another collector may be sending the same capture.
                if upload.received_bytes != part.offset_bytes + part.size_bytes:
                    break
        return upload

    def _send_part(self, request: api.SendPartRequest) -> api.Upload:
        try:
            upload = self.client.uploads.SendPart(request).upload
        except NotFoundError as error:
            raise UnavailableError(str(error)) from error
        self.sent_bytes += len(request.data)
        self._last_part_at = time.monotonic()
        return upload

    def _pause(self, seconds: float) -> None:
        if self.stopping.wait(seconds):
            raise UnavailableError("the collector is stopping")


def _announcement(shipment: Shipment, entries: Sequence[FileEntry]) -> api.StartUploadRequest:
    if any(as_text(entry.path) != entry.path for entry in entries):
        raise InvalidInputError("the name of one of its files is not UTF-8")
    return api.StartUploadRequest(
        origin=shipment.origin,
        label=as_text(shipment.capture.label),
        files=[api.UploadFile(**vars(entry)) for entry in entries],
        await_folder=shipment.await_folder,
        more_may_follow=shipment.more_may_follow,
        unfinished_reason=shipment.unfinished_reason,
        host=shipment.seat.host if shipment.seat else None,
        device_id=shipment.seat.device_id if shipment.seat else None,
    )
