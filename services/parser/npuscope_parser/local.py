"""Reads the captures under a path into the store, in place and without a server."""

from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

import sqlalchemy as sa

from npuscope.errors import NpuscopeError, UnavailableError
from npuscope.escaping import as_text
from npuscope.runs.ingesting import Ingested, Progress
from npuscope.store.files import new_folder
from npuscope.store.schema import captures
from npuscope.store.scrubbing import scrub_stored_runs
from npuscope.store.store import Store
from npuscope.store.table_files import lacks_files
from npuscope.workers.roles import PARSE
from npuscope_parser.parsed import PARSER_VERSION, ParsedCapture
from npuscope_parser.parsing.executor import Executor, Parsed, ParseJob, into_batches
from npuscope_parser.parsing.prefetch import Prefetch
from npuscope_parser.parsing.tasks import unwritable_store
from npuscope_parser.storing import garbage
from npuscope_parser.storing.folders import Folder, store_folder


def ingest(store: Store, path: Path, run_name: str | None = None, progress: Progress | None = None) -> Ingested:
    """Parses in this process. For worker processes, use `LocalIngest`."""
    with closing(Prefetch(path, in_process=True)) as prefetch, closing(LocalIngest(store, prefetch)) as begun:
        return begun.finish(run_name, progress)


class LocalIngest:
    """The workers parse from the moment that this is made, so the caller can do other work before `finish`."""

    def __init__(self, store: Store, prefetch: Prefetch) -> None:
        self._store = store
        self._prefetch = prefetch
        prefetch.inventory.finish_identifying()
        self._labels = prefetch.inventory.labels()
        self._stored, self._broken_folders = _earlier_parses(store, self._labels)
        try:
            self._executor = Executor(prefetch.runner, {"store_id": store.id, "data_dir": str(store.settings.data_dir)})
            self._jobs = self._start()
        except OSError as error:
            raise unwritable_store(store.settings, error) from error

    def finish(self, run_name: str | None = None, progress: Progress | None = None) -> Ingested:
        path, inventory = self._prefetch.path, self._prefetch.inventory
        parsed = self._wait_for_parses(progress)
        self._prefetch.stop_workers()
        folder = Folder(as_text(path.resolve()), as_text(inventory.search.root), self._labels, run_name)
        try:
            ingested = store_folder(self._store, folder, parsed, self._broken_folders)
        except OSError as error:
            raise unwritable_store(self._store.settings, error) from error
        self._jobs = []
        scrub_stored_runs(self._store.database, self._store.files, self._store.settings)
        return Ingested(ingested.run, inventory.left_out + ingested.left_out)

    def close(self) -> None:
        """Deletes what was parsed, unless it has been recorded. If this fails, the next writer does it."""
        if self._jobs:
            self._prefetch.close()
            with suppress(NpuscopeError):
                with self._store.database.writing() as connection:
                    garbage.release(connection, [job.folder for job in self._jobs])
                garbage.collect_garbage(self._store)

    def _start(self) -> list[ParseJob]:
        found = self._prefetch.inventory.by_digest
        jobs = [
            ParseJob(
                digest=digest,
                label=capture.label,
                paths=capture.files,
                size_bytes=self._prefetch.sizes_bytes[capture],
                source={"path": str(capture.folder)},
                folder=new_folder("captures", digest),
            )
            for digest, capture in found.items()
            if digest not in self._stored
        ]
        if jobs:
            # What a killed analysis left may be what fills the disk.
            garbage.collect_garbage(self._store)
            with self._store.database.writing() as connection:
                garbage.reserve(connection, [job.folder for job in jobs], self._store.writer)
            worker_count = self._prefetch.runner.capacity(PARSE)
            self._executor.start(into_batches(jobs, worker_count), worker_count)
        return jobs

    def _wait_for_parses(self, progress: Progress | None) -> list[ParsedCapture]:
        parsed = []
        while self._executor.wait():
            for outcome in self._executor.take_outcomes():
                if not isinstance(outcome, Parsed):
                    raise UnavailableError(outcome.reason)
                parsed.append(outcome.capture)
            if progress:
                progress(len(parsed), len(self._jobs))
        return parsed


def _earlier_parses(store: Store, digests: Collection[str]) -> tuple[set[str], set[str]]:
    """The digests that this version has stored whole, and the folders from which a cleaner has taken files."""
    current = sa.select(*captures.c["digest", "folder", "row_counts"]).where(
        captures.c.parser_version == PARSER_VERSION
    )
    with store.database.reading() as connection:
        rows = connection.execute(current.where(captures.c.digest.in_(digests))).all()
    broken = {row.folder for row in rows if lacks_files(store.files, row.folder, row.row_counts)}
    return {row.digest for row in rows if row.folder not in broken}, broken
