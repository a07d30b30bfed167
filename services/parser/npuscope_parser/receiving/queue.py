"""The database as the record of what is still to parse. A parser leases a capture, and a lease can lapse."""

import enum
import time
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from npuscope.problems.phrases import columns_of, phrase
from npuscope.store.schema import captures, received
from npuscope.tables.job import PROBLEMS, RANKS
from npuscope_parser.parsed import PARSER_VERSION, ParsedCapture
from npuscope_parser.parsing.executor import Parsed, ParseJob
from npuscope_parser.storing import garbage
from npuscope_parser.storing.records import record_captures


class State(enum.StrEnum):
    RECEIVING = "receiving"
    QUEUED = "queued"
    PARSED = "parsed"
    FAILED = "failed"


QUEUED_AFRESH: dict[str, Any] = {"state": State.QUEUED, "failure": None, "leased_until_ns": 0, "lease_count": 0}
NOTHING_RECEIVED: dict[str, Any] = QUEUED_AFRESH | {"state": State.RECEIVING, "received_bytes": 0, "parts": []}
_IS_QUEUED = received.c.state == State.QUEUED
# Building a statement takes longer than running it, so those that run for every capture are built once.
_IS_CHOSEN = received.c.digest.in_(sa.bindparam("digests", expanding=True))
_DEPTH = sa.select(sa.func.count()).where(_IS_QUEUED)
_UNLEASED = (
    sa.select(received)
    .where(_IS_QUEUED, received.c.leased_until_ns < sa.bindparam("now_ns"), ~_IS_CHOSEN)
    .order_by(received.c.lease_count, sa.exists().where(captures.c.digest == received.c.digest), "updated_ns")
    .limit(sa.bindparam("count"))
)
_LEASE = (
    received.update().where(_IS_QUEUED, _IS_CHOSEN).values(lease_count=received.c.lease_count + sa.bindparam("begun"))
)
_SENDERS_FACTS = sa.select(*received.c["digest", "unfinished_reason", "host", "device_id", "stored_bytes"]).where(
    _IS_QUEUED, _IS_CHOSEN
)
_FIND = sa.select(received).where(received.c.digest == sa.bindparam("chosen"))
_CHANGE = received.update().where(received.c.digest == sa.bindparam("chosen"))


def find(connection: sa.Connection, digest: str) -> sa.Row[Any] | None:
    return connection.execute(_FIND, {"chosen": digest}).first()


def change(connection: sa.Connection, digest: str, values: dict[str, Any]) -> None:
    connection.execute(_CHANGE, values | {"chosen": digest, "updated_ns": time.time_ns()})


def queue_depth(connection: sa.Connection) -> int:
    return connection.execute(_DEPTH).scalar_one()


def queue_outdated(connection: sa.Connection) -> int:
    """Queues what an older version parsed. Its runs stay readable meanwhile."""
    outdated = sa.select(captures.c.digest).where(captures.c.parser_version < PARSER_VERSION)
    chosen = received.update().where(
        received.c.state.in_([State.PARSED, State.FAILED]), received.c.digest.in_(outdated)
    )
    return connection.execute(chosen, QUEUED_AFRESH).rowcount


def find_unleased(connection: sa.Connection, count: int, running: Collection[str]) -> list[sa.Row[Any]]:
    """Those that were tried before, or are only being parsed again, come last."""
    return list(connection.execute(_UNLEASED, {"now_ns": time.time_ns(), "digests": list(running), "count": count}))


def lease(connection: sa.Connection, digests: Collection[str], seconds: float, *, begun: int = 0) -> None:
    """Holds the captures for `seconds` from now, and adds `begun` to the count of their parses."""
    until_ns = time.time_ns() + int(seconds * 1e9)
    connection.execute(_LEASE, {"digests": list(digests), "leased_until_ns": until_ns, "begun": begun})


def record_outcomes(connection: sa.Connection, outcomes: Collection[Parsed]) -> None:
    by_digest = {outcome.job.digest: outcome for outcome in outcomes}
    # One that is no longer queued was finished by another parser, or deleted.
    queued = {row.digest: row for row in connection.execute(_SENDERS_FACTS, {"digests": list(by_digest)})}
    kept = garbage.keep(connection, [by_digest[digest].job.folder for digest in queued])
    garbage.release(connection, [outcome.job.folder for outcome in outcomes])
    parsed = [
        _with_senders_facts(each.capture, queued[each.job.digest]) for each in outcomes if each.job.folder in kept
    ]
    for capture in record_captures(connection, parsed):
        values: dict[str, Any] = {"state": State.FAILED if capture.failure else State.PARSED, "leased_until_ns": 0}
        stored_bytes = by_digest[capture.digest].stored_bytes or queued[capture.digest].stored_bytes
        change(connection, capture.digest, values | {"failure": capture.failure, "stored_bytes": stored_bytes})


def ask_again(connection: sa.Connection, job: ParseJob) -> None:
    """For a capture whose parts are lost. Whoever next announces it or asks after it sends it again."""
    row = find(connection, job.digest)
    if row and row.state == State.QUEUED and row.parts == job.source["parts"]:
        change(connection, job.digest, NOTHING_RECEIVED)
    garbage.release(connection, [job.folder])


def _with_senders_facts(parsed: ParsedCapture, facts: sa.Row[Any]) -> ParsedCapture:
    """What the capture itself says of its host and device comes first."""
    rows, counts, rank = dict(parsed.database_rows), dict(parsed.row_counts), None
    if RANKS.name in rows:
        (own,) = rows[RANKS.name]
        rank = own["rank"]
        rows[RANKS.name] = [own | {name: getattr(facts, name) for name in ("host", "device_id") if own[name] is None}]
    if facts.unfinished_reason and not parsed.failure:
        problem = {"rank": rank, "path": "", **columns_of(phrase("unfinished", reason=facts.unfinished_reason))}
        rows[PROBLEMS.name] = [*rows.get(PROBLEMS.name, []), problem]
        counts[PROBLEMS.name] = len(rows[PROBLEMS.name])
    return replace(parsed, database_rows=rows, row_counts=counts)
