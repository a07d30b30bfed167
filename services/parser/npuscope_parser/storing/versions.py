"""Tells a newer version of a capture from another capture. Folders and collectors both ask here."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from npuscope.store.schema import capture_rows, captures
from npuscope.tables.job import RANKS
from npuscope.tables.steps import STEPS
from npuscope_parser.evidence.members import Span, gap

_ranks, _steps = capture_rows[RANKS], capture_rows[STEPS]
# Two exports of one capture can round its times differently.
_SAME_MOMENT_NS = 1_000_000


@dataclass(frozen=True)
class Recording:
    """What a capture's content says of whose it is, and when it was made. One that could not be read has no rank."""

    rank: int | None
    rank_known: bool
    level: int | None
    window: Span | None
    steps: Span | None
    step_starts_ns: Mapping[int, int]


def read_recordings(connection: sa.Connection, digests: Collection[str]) -> dict[str, Recording]:
    starts_ns: dict[str, dict[int, int]] = defaultdict(dict)
    timed = sa.select(*_steps.c["digest", "step", "start_ns"]).where(_steps.c.start_ns.is_not(None))
    for digest, step, start_ns in connection.execute(timed.where(_steps.c.digest.in_(digests))):
        starts_ns[digest][step] = start_ns
    facts = _ranks.c["rank", "rank_known", "level", "start_ns", "end_ns", "first_step", "last_step"]
    query = sa.select(captures.c.digest, *facts).outerjoin(_ranks).where(captures.c.digest.in_(digests))
    return {
        row.digest: Recording(
            rank=row.rank,
            rank_known=bool(row.rank_known),
            level=row.level,
            window=None if row.start_ns is None else (row.start_ns, row.end_ns),
            steps=None if row.first_step is None else (row.first_step, row.last_step),
            step_starts_ns=starts_ns[row.digest],
        )
        for row in connection.execute(query)
    }


def is_newer_version(new: Recording, old: Recording, *, at_same_place: bool) -> bool:
    """Whether both are of one rank in one profiling window. A path can be used again by another window or job.

    `at_same_place` says that they came from one path on one machine.
    """
    if old.rank is None:
        return at_same_place
    if new.rank is None or (new.rank_known and old.rank_known and new.rank != old.rank):
        return False
    if old.window is None:
        # It was unfinished. Where neither has times, nothing shows that they are one.
        return at_same_place and new.window is not None
    # Two jobs that run at once overlap too, but do not keep in step.
    if shared := old.step_starts_ns.keys() & new.step_starts_ns.keys():
        return abs(old.step_starts_ns[max(shared)] - new.step_starts_ns[max(shared)]) <= _SAME_MOMENT_NS
    return overlap(old, new)


def overlap(one: Recording, other: Recording) -> bool:
    return bool(one.window and other.window) and max(gap(one.window, other.window), gap(one.steps, other.steps)) <= 0
