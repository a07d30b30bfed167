"""Checks what comes from the network against the stated limits."""

import re
from itertools import pairwise
from pathlib import PurePosixPath

from npuscope.errors import InvalidInputError, LimitError
from npuscope.rpc.limits import check_count, check_text
from npuscope.runs.names import check_run_name
from npuscope.v1 import upload_pb2 as api

MOST_FILES = 20_000
MOST_PARTS = 20_000
MOST_BATCH = 1_000
MOST_FOLDER_ENTRIES = 30_000
_LONGEST_NAME_BYTES = 255
_DEEPEST_PATH = 32
_SHA256 = re.compile(r"[0-9a-f]{64}")
# Zstandard adds well under this to content that does not shrink.
_FRAME_OVERHEAD_BYTES = 1_024
_MOST_GROWTH = 1.01


def check_start(request: api.StartUploadRequest, max_capture_bytes: int) -> None:
    check_origin(request.origin)
    check_path(request.label)
    check_text("the reason", request.unfinished_reason)
    check_text("the host", request.host, _LONGEST_NAME_BYTES)
    if not request.files:
        raise InvalidInputError("a capture needs at least one file")
    check_count("files in a capture", request.files, MOST_FILES)
    for file in request.files:
        check_path(file.path)
        check_hash(file.sha256)
        if file.size_bytes < 0:
            raise InvalidInputError(f"{file.path!r} has a negative size")
    paths = [file.path for file in request.files]
    folders = {str(parent) for path in paths for parent in PurePosixPath(path).parents}
    if any(first >= second for first, second in pairwise(paths)) or not folders.isdisjoint(paths):
        raise InvalidInputError("files must come in ascending order of path, each once, and none inside another")
    if (size_bytes := sum(file.size_bytes for file in request.files)) > max_capture_bytes:
        raise LimitError(f"it holds {size_bytes:,} bytes, and the parser's --max-capture-size is {max_capture_bytes:,}")


def check_part(part: api.SendPartRequest, capture_bytes: int, part_count: int) -> None:
    end = part.offset_bytes + part.size_bytes
    if part.size_bytes < 0 or end > capture_bytes or (part.size_bytes == 0 and end < capture_bytes):
        raise InvalidInputError(f"a part must lie within the capture's {capture_bytes:,} bytes, and not be empty")
    if len(part.data) > part.size_bytes * _MOST_GROWTH + _FRAME_OVERHEAD_BYTES:
        raise LimitError("a part is larger than the content that it claims to hold")
    if part_count >= MOST_PARTS:
        raise LimitError(f"a capture comes in at most {MOST_PARTS:,} parts")


def check_origin(origin: api.Origin) -> None:
    check_text("the node's name", origin.node, _LONGEST_NAME_BYTES)
    if origin.run:
        check_run_name(origin.run)
    check_text("the folder's path", origin.root)


def check_path(path: str) -> None:
    check_text("a path", path)
    names = path.split("/")
    if not {"", ".", ".."}.isdisjoint(names):
        raise InvalidInputError(f"{path!r} is not a plain relative path")
    check_count("levels in a path", names, _DEEPEST_PATH)
    for name in names:
        check_text("a file's name", name, _LONGEST_NAME_BYTES)


def check_hash(text: str) -> None:
    if not _SHA256.fullmatch(text):
        raise InvalidInputError("a hash is 64 lower-case hexadecimal digits")
