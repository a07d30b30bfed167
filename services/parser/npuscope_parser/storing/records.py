"""Adds and removes the database rows of captures and uploads."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass

import sqlalchemy as sa

from npuscope.store.schema import capture_rows, captures, uploads
from npuscope_parser.parse import PARSER_VERSION, ParsedCapture
from npuscope_parser.storing.garbage import discard_parse
from npuscope_parser.storing.placement import mark_stale


@dataclass(frozen=True)
class Upload:
    """A parsed capture's place among its siblings."""

    root: str
    label: str
    digest: str
    node: str = ""


def parsed_digests(connection: sa.Connection, digests: Collection[str]) -> set[str]:
    """Those that this version of the parser has already stored."""
    query = sa.select(captures.c.digest).where(captures.c.parser_version == PARSER_VERSION)
    return set(connection.scalars(query.where(captures.c.digest.in_(digests))))


def record_captures(connection: sa.Connection, parsed: Sequence[ParsedCapture]) -> None:
    """Replaces what an earlier parse of the same files recorded. `place_stale` then regroups its runs."""
    by_digest = {capture.digest: capture for capture in parsed}
    known = sa.select(captures.c.digest, captures.c.parser_version).where(captures.c.digest.in_(by_digest))
    earlier = {row.digest: row.parser_version for row in connection.execute(known)}
    versions = {
        digest: {"digest": digest, "parser_version": PARSER_VERSION, "row_counts": capture.row_counts}
        for digest, capture in by_digest.items()
    }
    for digest in earlier:
        connection.execute(captures.update().where(captures.c.digest == digest), versions.pop(digest))
    if versions:
        connection.execute(captures.insert(), list(versions.values()))
    for table, stored in capture_rows.items():
        if earlier:
            connection.execute(stored.delete().where(stored.c.digest.in_(earlier)))
        rows = [
            row | {"digest": digest}
            for digest, capture in by_digest.items()
            for row in capture.database_rows.get(table.name, [])
        ]
        if rows:
            connection.execute(stored.insert(), rows)
    for digest, version in earlier.items():
        if version != PARSER_VERSION:
            discard_parse(connection, digest, version)
    if earlier:
        mark_stale(connection, earlier)


def add_uploads(connection: sa.Connection, scope: str, arrivals: Sequence[Upload]) -> None:
    """A capture that the scope already has stays as it is. The others have no run until `place_uploads`."""
    fresh = {upload.digest: upload for upload in reversed(arrivals)}
    held = sa.select(uploads.c.digest).where(uploads.c.scope == scope, uploads.c.digest.in_(fresh))
    for digest in connection.scalars(held):
        del fresh[digest]
    if fresh:
        connection.execute(uploads.insert(), [asdict(upload) | {"scope": scope} for upload in reversed(fresh.values())])
