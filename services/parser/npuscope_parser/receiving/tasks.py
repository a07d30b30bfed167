"""What the parser's workers do."""

import time
from contextlib import closing
from pathlib import Path

from npuscope.captures.discovery import Capture
from npuscope.captures.manifest import FileEntry
from npuscope.errors import UnavailableError
from npuscope.store.files import Files, capture_prefix, open_files, scratch_folder
from npuscope.store.settings import StoreSettings
from npuscope.workers.roles import CLEAN_UP, PARSE, usable_cpus
from npuscope.workers.tasks import Payload, Task
from npuscope_parser.parse import PARSER_VERSION, load_libraries, parse_captures
from npuscope_parser.receiving.content import Content, stored_parts, write_out
from npuscope_parser.receiving.settings import Retention


def parse_received(payload: Payload) -> Payload:
    """The outcome of each capture, by digest."""
    started = time.monotonic()
    if payload["parser_version"] != PARSER_VERSION:
        raise UnavailableError("the parser and this worker are of different versions")
    settings, received = StoreSettings.for_server(), payload["captures"]
    files = open_files(settings)
    with scratch_folder(settings) as scratch:
        captures = [(each["digest"], _written_out(files, each, scratch / each["digest"])) for each in received]
        parsed = parse_captures(captures, settings, len(usable_cpus()) if payload["alone"] else 1)
    seconds = (time.monotonic() - started) / len(received)
    return {
        each["digest"]: {"parsed": vars(capture), "stored_bytes": _stored_bytes(files, each), "seconds": seconds}
        for each, capture in zip(received, parsed, strict=True)
    }


def _written_out(files: Files, received: Payload, folder: Path) -> Capture:
    entries = [FileEntry(**file) for file in received["files"]]
    write_out(Content(stored_parts(files, received["parts"])), entries, folder)
    return Capture(folder, tuple(entry.path for entry in entries), received["label"])


def _stored_bytes(files: Files, received: Payload) -> int:
    prefixes = f"{capture_prefix(received['digest'])}/{PARSER_VERSION}", received["prefix"]
    return sum(file.size_bytes for prefix in prefixes for file in files.list_tree(prefix))


def warm_up(_: Payload) -> None:
    load_libraries()


def clean_up(payload: Payload) -> list[str]:
    # Imported here, as a parse worker has no use for SQLAlchemy.
    from npuscope.store.store import Store
    from npuscope_parser.receiving.cleaning import clean

    with closing(Store(StoreSettings.for_server())) as store:
        return clean(store, Retention(**payload))


PARSE_RECEIVED = Task(PARSE, parse_received)
WARM_UP = Task(PARSE, warm_up)
CLEAN = Task(CLEAN_UP, clean_up)
TASKS = (PARSE_RECEIVED, WARM_UP, CLEAN)
