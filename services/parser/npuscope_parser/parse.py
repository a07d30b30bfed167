"""Turns one capture into tables. This is the heavy work, and it never touches the database."""

import logging
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pyarrow as pa

from npuscope.captures.discovery import Capture
from npuscope.captures.ranks import named_rank
from npuscope.problems.phrases import columns_of, phrase
from npuscope.store.files import open_files, scratch_folder
from npuscope.store.settings import StoreSettings
from npuscope.store.table_files import put_tables
from npuscope.tables.communication import COMM_OPS
from npuscope.tables.job import GROUPS, PARALLEL_STRATEGY, PROBLEMS, RANKS
from npuscope.tables.schema import Home
from npuscope.tables.steps import STEPS
from npuscope.translation import Phrase
from npuscope_parser.derive.pipeline import all_summaries, derive_all
from npuscope_parser.evidence.sync_points import pick_sync_points
from npuscope_parser.parsed import ParsedCapture, unreadable
from npuscope_parser.readers.assembly import CaptureData, read_captures
from npuscope_parser.readers.assembly.losses import describe_loss, missing_files
from npuscope_parser.readers.assembly.reading import all_readers
from npuscope_parser.readers.trace import ascend

logger = logging.getLogger(__name__)


class CaptureToParse(NamedTuple):
    digest: str
    capture: Capture
    # The prefix that its files get in the store.
    folder: str


def load_libraries() -> None:
    """Spares the first capture the imports, and the planning of the usual trace's query."""
    all_readers()
    all_summaries()
    with ascend.DIALECT.reader():
        pass


def parse_captures(
    captures: Sequence[CaptureToParse], settings: StoreSettings, threads: int = 1
) -> list[ParsedCapture]:
    """Small ones parse a tenth faster together, as a stage's code stays in the processor's cache."""
    with scratch_folder(settings) as scratch:
        found = read_captures([each.capture for each in captures], scratch, threads)
        return [
            _conclude(each, data, failure, settings, scratch)
            for each, data, failure in zip(captures, found, derive_all(found), strict=True)
        ]


def _conclude(
    source: CaptureToParse, data: CaptureData, failure: Exception | None, settings: StoreSettings, scratch: Path
) -> ParsedCapture:
    digest, capture, folder = source
    rank = _identify(data, capture)
    if failure:
        logger.debug("cannot analyse %s", capture.folder, exc_info=failure)
        reason = phrase("contradiction", reason=f"{type(failure).__name__}: {failure}")
        return unreadable(digest, folder, reason, rank, _problems(data, capture))
    if not any(len(data.get(table)) for table in (STEPS, PARALLEL_STRATEGY)):
        return _without_data(source, data, rank)
    data.lost_files += missing_files(data, capture.files)
    problems = [{"path": path, **columns_of(problem)} for path, problem in _problems(data, capture)]
    data.tables[PROBLEMS] = PROBLEMS.of_rows(problems)
    return store_tables(data, rank or 0, digest, folder, settings, scratch)


def store_tables(
    data: CaptureData, rank: int, digest: str, folder: str, settings: StoreSettings, scratch: Path
) -> ParsedCapture:
    """Puts the capture's files in the store."""
    own_rank = pa.scalar(rank, pa.int64())
    tables = {table: rows.set_column(0, "rank", pa.repeat(own_rank, len(rows))) for table, rows in data.tables.items()}
    put_tables(open_files(settings), tables, folder, scratch)
    database_rows = {table.name: rows.to_pylist() for table, rows in tables.items() if table.home is Home.DATABASE}
    database_rows[RANKS.name] = [dict.fromkeys(RANKS.schema.names) | data.facts | {"rank": rank}]
    row_counts = {table.name: len(rows) for table, rows in tables.items()} | {RANKS.name: 1}
    sync_points = pick_sync_points(
        data.get(COMM_OPS), database_rows.get(GROUPS.name, []), marks_steps=bool(data.facts.get("marks_steps"))
    )
    return ParsedCapture(digest, folder, row_counts, database_rows, sync_points)


def _without_data(source: CaptureToParse, data: CaptureData, rank: int | None) -> ParsedCapture:
    """Each damaged file is a problem of its own, and the capture's line repeats the first as the cause."""
    digest, capture, folder = source
    causes = [(lost.path, lost.reason) for lost in data.lost_files] + data.problems
    if not causes:
        return unreadable(digest, folder, phrase("nothing_readable"), rank)
    first_path, first = causes[0]
    if len(capture.files) == len(causes) == 1 and not _path_from_label(capture, first_path):
        return unreadable(digest, folder, first, rank)
    named = [(_path_from_label(capture, path), message) for path, message in causes]
    reason = phrase("nothing_readable_as", name=PurePosixPath(first_path).name, reason=first)
    return unreadable(digest, folder, reason, rank, named)


def _problems(data: CaptureData, capture: Capture) -> list[tuple[str, Phrase]]:
    found = [*data.problems, *(describe_loss(data, lost) for lost in data.lost_files)]
    return [(_path_from_label(capture, path), message) for path, message in found]


def _path_from_label(capture: Capture, path: str) -> str:
    """The label of a capture that is one file already ends in that file's name."""
    return "" if PurePosixPath(capture.label).name == path else path


def _identify(data: CaptureData, capture: Capture) -> int | None:
    """The rank: from what the files say, their names, the folder's name, or the capture's place in its only group."""
    groups = data.get(GROUPS)
    place = groups["local_rank"][0].as_py() if len(groups) == 1 else None
    rank: int | None = data.facts["rank"] if "rank" in data.facts else named_rank(capture.label, capture.files)
    if rank is None and len(data.get(COMM_OPS)):
        rank = place
        data.problems.append(("", phrase("no_rank") if rank is None else phrase("guessed_rank", rank=rank)))
    data.facts["rank_known"] = rank is not None
    return rank
