"""Asks the parser what became of the captures that it took."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

from npuscope.client import Client
from npuscope.v1.upload_pb2 import BatchGetUploadsRequest, Upload

# Few enough that their files can be looked for in S3 within the deadline.
_BATCH = 200
_DEADLINE_S = 30


@dataclass(frozen=True)
class Receipt:
    """Says that a store took an upload."""

    digest: str
    # Empty where it is not known.
    store_id: str


class Outcome(enum.Enum):
    QUEUED = enum.auto()
    # Parsed, and every file was read. Only then may the node's copy go.
    STORED = enum.auto()
    # Parsed, though some file could not be read whole.
    DAMAGED = enum.auto()
    FAILED = enum.auto()
    # A part is gone, or the store is another one. It must be sent again.
    LOST = enum.auto()
    # By a user or by retention. It must not come back.
    DELETED = enum.auto()


_OUTCOMES = {
    Upload.STATE_UNSPECIFIED: Outcome.DELETED,
    Upload.STATE_RECEIVING: Outcome.LOST,
    Upload.STATE_QUEUED: Outcome.QUEUED,
    Upload.STATE_STORED: Outcome.STORED,
    Upload.STATE_FAILED: Outcome.FAILED,
}


@dataclass(frozen=True)
class Report:
    outcome: Outcome
    # Of the store that answered.
    store_id: str
    run: str = ""
    # Why it is FAILED, or DAMAGED.
    failure: str = ""
    damage: str = ""

    @property
    def is_settled(self) -> bool:
        return self.outcome not in (Outcome.QUEUED, Outcome.LOST)


def ask_about(client: Client, receipts: Sequence[Receipt], *, verify_files: bool) -> list[Report]:
    """In the order of `receipts`. `verify_files` has the parser look for its files too."""
    reports = []
    for batch in batched(receipts, _BATCH, strict=False):
        request = BatchGetUploadsRequest(digests=[receipt.digest for receipt in batch], verify_files=verify_files)
        answer = client.uploads.BatchGetUploads(request, timeout=_DEADLINE_S)
        known = {upload.digest: upload for upload in answer.uploads}
        reports += [_report(receipt, known.get(receipt.digest, Upload()), answer.store_id) for receipt in batch]
    return reports


def _report(receipt: Receipt, upload: Upload, store_id: str) -> Report:
    if receipt.store_id and store_id and receipt.store_id != store_id:
        return Report(Outcome.LOST, store_id)
    if upload.state == Upload.STATE_STORED and upload.damaged_files:
        damage = f"the parser could not read all of {upload.damaged_files[0]}"
        return Report(Outcome.DAMAGED, store_id, upload.run, damage=damage)
    return Report(_OUTCOMES[upload.state], store_id, upload.run, upload.failure)
