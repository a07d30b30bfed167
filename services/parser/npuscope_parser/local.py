"""Reads the captures under a path into the store, in place and without a server."""

import os
from collections.abc import Collection
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from npuscope.captures.discovery import Capture
from npuscope.captures.kinds import plain_name
from npuscope.errors import UnavailableError
from npuscope.runs.ingesting import Ingested, Progress, as_text
from npuscope.store.schema import captures
from npuscope.store.store import Store
from npuscope.store.table_files import lacks_files
from npuscope.workers.roles import usable_cpus
from npuscope_parser.head_start import HeadStart
from npuscope_parser.helpers import Helpers
from npuscope_parser.parse import ParsedCapture, parse_captures
from npuscope_parser.storing.folders import Folder, store_folder
from npuscope_parser.storing.records import parsed_digests

_GZIP_FACTOR = 20


def ingest(
    store: Store,
    path: Path,
    run_name: str | None = None,
    progress: Progress | None = None,
    head_start: HeadStart | None = None,
) -> Ingested:
    with closing(head_start if head_start and head_start.path == path else HeadStart(path)) as begun:
        begun.inventory.finish_identifying()
        try:
            return _ingest(store, begun, run_name, progress)
        except OSError as error:
            # Arrow's errors name no file. One in the input is a problem of its capture, and does not get here.
            reason = os.strerror(error.errno) if error.errno else error
            raise UnavailableError(f"cannot write to the store in {store.settings.data_dir}: {reason}") from error


def _ingest(store: Store, begun: HeadStart, run_name: str | None, progress: Progress | None) -> Ingested:
    inventory = begun.inventory
    folder = Folder(as_text(begun.path.resolve()), as_text(inventory.search.root), inventory.labels(), run_name)
    found = inventory.by_digest
    with store.database.reading() as connection:
        stored = parsed_digests(connection, found)
        stored -= _with_lost_files(store, connection, stored)
    unparsed = {digest: found[digest] for digest in found if digest not in stored}
    ingested = store_folder(store, folder, _parse(store, unparsed, progress, begun.helpers))
    return Ingested(ingested.run, inventory.left_out + ingested.left_out)


def _with_lost_files(store: Store, connection: sa.Connection, digests: Collection[str]) -> set[str]:
    """A cleaner of old files can leave the database without the files that it names."""
    rows = connection.execute(sa.select(captures).where(captures.c.digest.in_(digests)))
    return {row.digest for row in rows if lacks_files(store.files, row.digest, row.parser_version, row.row_counts)}


def _parse(
    store: Store, unparsed: dict[str, Capture], progress: Progress | None, helpers: Helpers
) -> list[ParsedCapture]:
    if not unparsed:
        return []
    threads = max(len(usable_cpus()) // len(unparsed), 1)
    work = partial(parse_captures, settings=store.settings, threads=threads)
    parsed = []
    for capture in helpers.share_out(work, list(unparsed.items()), list(map(_size_bytes, unparsed.values()))):
        parsed.append(capture)
        if progress:
            progress(len(parsed), len(unparsed))
    return parsed


def _size_bytes(capture: Capture) -> int:
    """About what its files hold once expanded. One that has gone is its reader's to report."""
    with suppress(OSError):
        return sum(
            (capture.folder / name).stat().st_size * (1 if plain_name(name) == name else _GZIP_FACTOR)
            for name in capture.files
        )
    return 0
