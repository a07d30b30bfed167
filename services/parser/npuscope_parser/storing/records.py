"""Records parsed captures in the database."""

from collections.abc import Sequence

import sqlalchemy as sa

from npuscope.problems.phrases import phrase
from npuscope.store.schema import capture_rows, captures
from npuscope.tables.job import RANKS
from npuscope_parser.parsed import GIVEN_UP, ParsedCapture, given_up
from npuscope_parser.storing import garbage
from npuscope_parser.storing.placement import mark_stale


def record_captures(connection: sa.Connection, parsed: Sequence[ParsedCapture]) -> list[ParsedCapture]:
    """Replaces what an earlier parse of the same files recorded. `place_stale` then regroups its runs.

    Returns them as recorded: rows that the database will never take fail their own capture, and no other.
    """
    try:
        with connection.begin_nested():
            _record(connection, parsed)
    except (sa.exc.DataError, sa.exc.IntegrityError, OverflowError, ValueError) as error:
        if len(parsed) > 1:
            return [recorded for capture in parsed for recorded in record_captures(connection, [capture])]
        reason = phrase("rows_refused", reason=type(error).__name__)
        parsed = [given_up(parsed[0].digest, parsed[0].folder, reason, None)]
        _record(connection, parsed)
    return list(parsed)


def _record(connection: sa.Connection, parsed: Sequence[ParsedCapture]) -> None:
    by_digest = {capture.digest: capture for capture in parsed}
    known = sa.select(*captures.c["digest", "folder", "row_counts"]).where(captures.c.digest.in_(by_digest))
    earlier = {row.digest: row for row in connection.execute(known)}
    # A parse that was given up says nothing of the files, so what an older version read from them stays.
    for digest in [digest for digest, row in earlier.items() if RANKS.name in row.row_counts]:
        if by_digest[digest].parser_version == GIVEN_UP:
            garbage.discard(connection, [by_digest.pop(digest).folder])
            del earlier[digest]
    rows = {
        digest: {column.name: getattr(capture, column.name) for column in captures.columns}
        for digest, capture in by_digest.items()
    }
    for digest in earlier:
        connection.execute(captures.update().where(captures.c.digest == digest), rows.pop(digest))
    if rows:
        connection.execute(captures.insert(), list(rows.values()))
    for table, stored in capture_rows.items():
        if earlier:
            connection.execute(stored.delete().where(stored.c.digest.in_(earlier)))
        table_rows = [
            row | {"digest": digest}
            for digest, capture in by_digest.items()
            for row in capture.database_rows.get(table.name, [])
        ]
        if table_rows:
            connection.execute(stored.insert(), table_rows)
    if earlier:
        garbage.discard(connection, [row.folder for row in earlier.values()])
        mark_stale(connection, earlier)
