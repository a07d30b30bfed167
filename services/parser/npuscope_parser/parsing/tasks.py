"""What the parser's workers do. Each task imports its own libraries, which those who only submit it do not need."""

import os
import time
from contextlib import closing
from pathlib import Path

from npuscope.captures.discovery import Capture
from npuscope.captures.manifest import FileEntry
from npuscope.errors import InvalidInputError, UnavailableError
from npuscope.store.files import Files, open_files, scratch_folder
from npuscope.store.identity import worker_settings
from npuscope.store.settings import StoreSettings
from npuscope.workers.roles import CLEAN_UP, PARSE, usable_cpus
from npuscope.workers.tasks import Payload, Task


def parse(payload: Payload) -> Payload:
    """The outcome of each capture, by digest. The payload is `Executor`'s."""
    from npuscope_parser.parsed import PARSER_VERSION

    if payload["parser_version"] != PARSER_VERSION:
        raise UnavailableError("the parser and this worker are of different versions")
    # A local analysis names its own store, whose files need not survive a power cut: the captures stay where they are.
    data_dir = payload.get("data_dir")
    settings = StoreSettings(Path(data_dir)) if data_dir else worker_settings(payload["store_id"])
    threads = max(len(usable_cpus()) // payload["parses_at_once"], 1)
    try:
        return _parse(payload["captures"], settings, threads)
    except OSError as error:
        # One in the input is a problem of its capture, and does not get here.
        raise unwritable_store(settings, error) from error


def unwritable_store(settings: StoreSettings, error: OSError) -> UnavailableError:
    # Arrow's errors name no file.
    reason = os.strerror(error.errno) if error.errno else error
    return UnavailableError(f"cannot write to the store in {settings.data_dir}: {reason}")


def _parse(jobs: list[Payload], settings: StoreSettings, threads: int) -> Payload:
    from npuscope_parser.parse import CaptureToParse, parse_captures

    started, files = time.monotonic(), open_files(settings)
    outcomes: Payload = {}
    readable = []
    with scratch_folder(settings) as scratch:
        for job in jobs:
            try:
                folder = _local_folder(job["source"], files, scratch / job["digest"])
            except (FileNotFoundError, InvalidInputError) as error:
                outcomes[job["digest"]] = {"lost": str(error)}
            else:
                capture = Capture(folder, tuple(job["paths"]), job["label"])
                readable.append(CaptureToParse(job["digest"], capture, job["folder"]))
        parsed = parse_captures(readable, settings, threads)
    seconds = (time.monotonic() - started) / len(jobs)
    sources = {job["digest"]: job["source"] for job in jobs}
    for each in parsed:
        stored_bytes = _stored_bytes(files, each.folder, sources[each.digest])
        outcomes[each.digest] = {"parsed": vars(each), "stored_bytes": stored_bytes, "seconds": seconds}
    return outcomes


def _local_folder(source: Payload, files: Files, spare: Path) -> Path:
    """Where the capture's files can be read: in place, or written out from the parts that were received."""
    if "path" in source:
        return Path(source["path"])
    from npuscope_parser.receiving.content import Content, stored_parts, write_out

    write_out(Content(stored_parts(files, source["parts"])), [FileEntry(**file) for file in source["files"]], spare)
    return spare


def _stored_bytes(files: Files, folder: str, source: Payload) -> int:
    """Retention by size counts only captures that were received."""
    prefixes = (folder, source["folder"]) if "folder" in source else ()
    return sum(file.size_bytes for prefix in prefixes for file in files.list_tree(prefix))


def warm_up(_: Payload) -> None:
    from npuscope_parser.parse import load_libraries

    load_libraries()


def clean_up(payload: Payload) -> list[str]:
    from npuscope.store.store import Store
    from npuscope_parser.receiving.cleaning import clean
    from npuscope_parser.receiving.settings import Retention

    with closing(Store(worker_settings(payload["store_id"]))) as store:
        return clean(store, Retention(**payload["retention"]))


PARSE_CAPTURES = Task(PARSE, parse)
WARM_UP = Task(PARSE, warm_up)
CLEAN = Task(CLEAN_UP, clean_up)
TASKS = (PARSE_CAPTURES, WARM_UP, CLEAN)
