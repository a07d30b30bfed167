"""Keeps the `runs` table in step with a scope's uploads."""

import hashlib
import itertools
import time
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any

import sqlalchemy as sa

from npuscope.store.consistency import CLOCK_SLACK_NS
from npuscope.store.schema import capture_rows, captures, runs, uploads
from npuscope.tables.job import GROUPS, RANKS
from npuscope_parser.evidence.members import Member
from npuscope_parser.storing import scopes
from npuscope_parser.storing.garbage import discard, discard_unused_captures
from npuscope_parser.storing.grouping import Cluster, group_into_runs
from npuscope_parser.storing.identity import inherited_uids

_ranks, _groups = capture_rows[RANKS], capture_rows[GROUPS]
# A capture without times can only belong to a run that is still arriving.
_STILL_ARRIVING_NS = 3600 * 10**9
_STALE = "stale-"
IS_STALE = runs.c.revision.startswith(_STALE)


@dataclass(frozen=True)
class Upload:
    """A parsed capture's place among its siblings."""

    root: str
    label: str
    digest: str
    node: str = ""
    # Only for a capture that a collector sent.
    expects_more_until_ns: int | None = None


@dataclass(frozen=True)
class PlacedRun:
    name: str
    cluster: Cluster


def place(
    connection: sa.Connection, scope: str, added: Sequence[Upload], removed_ids: Collection[int] = ()
) -> list[PlacedRun]:
    """The one way in which a scope's captures change. Returns the runs that were looked at, the newest first."""
    removal = uploads.delete().where(uploads.c.id.in_(removed_ids)).returning(uploads)
    removed = connection.execute(removal).all()
    _add_uploads(connection, scope, added)
    placed = _regroup(connection, scope, {upload.run_id for upload in removed}, removed)
    discard_unused_captures(connection, {upload.digest for upload in removed})
    return placed


def _add_uploads(connection: sa.Connection, scope: str, added: Sequence[Upload]) -> None:
    """A capture that the scope already has stays as it is."""
    fresh = {upload.digest: upload for upload in reversed(added)}
    held = sa.select(uploads.c.digest).where(uploads.c.scope == scope, uploads.c.digest.in_(fresh))
    for digest in connection.scalars(held):
        del fresh[digest]
    if fresh:
        connection.execute(uploads.insert(), [asdict(upload) | {"scope": scope} for upload in reversed(fresh.values())])


def _regroup(
    connection: sa.Connection, scope: str, changed_run_ids: Collection[int], removed: Sequence[sa.Row[Any]] = ()
) -> list[PlacedRun]:
    """Groups the uploads that have no run, together with those of the runs that they could change."""
    in_question = sa.or_(_affected(connection, scope), runs.c.id.in_(changed_run_ids))
    affected = connection.execute(sa.select(runs).where(runs.c.scope == scope, in_question)).all()
    affected_ids = [run.id for run in affected]
    chosen = sa.and_(uploads.c.scope == scope, sa.or_(uploads.c.run_id.is_(None), uploads.c.run_id.in_(affected_ids)))
    rows = {row.id: row for row in _read_uploads(connection, chosen)}
    clusters = _group(connection, chosen, rows.values(), named=scopes.run_name(scope) is not None)
    uids = inherited_uids(
        affected, [*rows.values(), *removed], [[rows[m.upload_id] for m in c.members] for c in clusters]
    )
    uid_of = dict(zip(map(id, clusters), uids, strict=True))

    connection.execute(uploads.update().where(chosen).values(run_id=None))
    connection.execute(runs.delete().where(runs.c.id.in_(affected_ids)))
    unchanged = {run.revision: run for run in affected}
    names: dict[int, str] = {}
    now_ns, newest_known_ns = time.time_ns(), None
    for cluster in sorted(_naming_order(clusters, scope), key=lambda cluster: not cluster.has_known_ranks):
        revision = _revision(cluster, rows)
        earlier = unchanged.pop(revision, None)
        updated_ns = earlier.updated_ns if earlier else now_ns
        # Neither the plain name nor the place of the newest run goes to a stray capture beside a real run.
        if cluster.has_known_ranks:
            newest_known_ns = max(updated_ns, newest_known_ns or 0)
        elif newest_known_ns:
            updated_ns = min(updated_ns, newest_known_ns - 1)
        start_ns, end_ns = cluster.window or (None, None)
        names[id(cluster)] = free_name(connection, scopes.run_name(scope) or _default_name(cluster, rows))
        insertion = runs.insert().values(
            name=names[id(cluster)],
            uid=uid_of[id(cluster)],
            scope=scope,
            revision=revision,
            merged_folder=earlier.merged_folder if earlier else None,
            start_ns=start_ns,
            end_ns=end_ns,
            updated_ns=updated_ns,
        )
        own_uploads = uploads.c.id.in_([member.upload_id for member in cluster.members])
        run_id = connection.scalar(insertion.returning(runs.c.id))
        connection.execute(uploads.update().where(own_uploads).values(run_id=run_id))
    discard(connection, [run.merged_folder for run in unchanged.values()])
    return [PlacedRun(names[id(cluster)], cluster) for cluster in clusters]


def mark_stale(connection: sa.Connection, digests: Collection[str]) -> None:
    """Gives the runs of captures that were parsed again a passing revision, which costs far less than regrouping."""
    changed = runs.c.id.in_(sa.select(uploads.c.run_id).where(uploads.c.digest.in_(digests)))
    discard(connection, connection.scalars(sa.select(runs.c.merged_folder).where(changed)).all())
    for run_id in connection.scalars(sa.select(runs.c.id).where(changed)).all():
        passing = {"revision": _STALE + uuid.uuid4().hex, "merged_folder": None}
        connection.execute(runs.update().where(runs.c.id == run_id), passing)


def place_stale(connection: sa.Connection) -> None:
    run_ids = defaultdict(list)
    for run in connection.execute(sa.select(runs).where(IS_STALE)).all():
        run_ids[run.scope].append(run.id)
    for scope, changed in run_ids.items():
        _regroup(connection, scope, changed)


def shared_runs_of(connection: sa.Connection, labels: Mapping[str, str]) -> list[PlacedRun]:
    """The collectors' runs that hold just these captures (labels by digest), the newest first; else none."""
    holders = sa.select(uploads.c.run_id).where(uploads.c.scope == scopes.SHARED, uploads.c.digest.in_(labels))
    run_ids = set(connection.scalars(holders))
    chosen = uploads.c.run_id.in_(run_ids)
    rows = {row.id: row for row in _read_uploads(connection, chosen)}
    if {row.digest: row.label for row in rows.values()} != labels:
        return []
    clusters = _group(connection, chosen, rows.values(), named=False)
    names = {run.revision: run.name for run in connection.execute(sa.select(runs).where(runs.c.id.in_(run_ids)))}
    revisions = [_revision(cluster, rows) for cluster in clusters]
    if set(revisions) != set(names):
        return []
    return [PlacedRun(names[revision], cluster) for revision, cluster in zip(revisions, clusters, strict=True)]


def _group(
    connection: sa.Connection, chosen: sa.ColumnElement[bool], rows: Iterable[sa.Row[Any]], *, named: bool
) -> list[Cluster]:
    group_keys = _read_group_keys(connection, chosen)
    return group_into_runs([_member(row, group_keys[row.digest], named) for row in rows], named=named)


def _affected(connection: sa.Connection, scope: str) -> sa.ColumnElement[bool]:
    """The shared scope grows without end, so only its runs near the new uploads in time are grouped again."""
    if scope != scopes.SHARED:
        return sa.true()
    start_ns, end_ns, untimed_count = connection.execute(
        sa.select(
            sa.func.min(_ranks.c.start_ns),
            sa.func.max(_ranks.c.end_ns),
            sa.func.count() - sa.func.count(_ranks.c.end_ns),
        )
        .select_from(uploads.outerjoin(_ranks, _ranks.c.digest == uploads.c.digest))
        .where(uploads.c.scope == scope, uploads.c.run_id.is_(None))
    ).one()
    arriving = runs.c.updated_ns > time.time_ns() - _STILL_ARRIVING_NS
    conditions = [arriving if untimed_count else sa.and_(arriving, runs.c.start_ns.is_(None))]
    if start_ns is not None:
        conditions.append(
            sa.and_(runs.c.start_ns <= end_ns + CLOCK_SLACK_NS, runs.c.end_ns >= start_ns - CLOCK_SLACK_NS)
        )
    return sa.or_(*conditions)


def _read_uploads(connection: sa.Connection, chosen: sa.ColumnElement[bool]) -> list[sa.Row[Any]]:
    facts = _ranks.c["rank", "rank_known", "world_size", "start_ns", "end_ns", "first_step", "last_step"]
    source = uploads.join(captures).outerjoin(_ranks, _ranks.c.digest == uploads.c.digest)
    query = sa.select(uploads, *captures.c["parser_version", "row_counts", "sync_points"], *facts).select_from(source)
    return list(connection.execute(query.where(chosen)))


def _read_group_keys(connection: sa.Connection, chosen: sa.ColumnElement[bool]) -> dict[str, set[str]]:
    query = sa.select(_groups.c.digest, _groups.c.group_key).join(uploads, uploads.c.digest == _groups.c.digest)
    keys = defaultdict(set)
    for digest, key in connection.execute(query.where(chosen)):
        keys[digest].add(key)
    return keys


def _member(row: sa.Row[Any], group_keys: set[str], named: bool) -> Member:
    return Member(
        upload_id=row.id,
        label=row.label,
        digest=row.digest,
        rank=row.rank,
        rank_known=row.rank_known is not False,
        world_size=row.world_size,
        window=None if row.start_ns is None else (row.start_ns, row.end_ns),
        steps=None if row.first_step is None else (row.first_step, row.last_step),
        group_keys=frozenset(group_keys),
        root=row.root if named else "",
        sync_points=row.sync_points or {},
    )


def _revision(cluster: Cluster, rows: Mapping[int, sa.Row[Any]]) -> str:
    own = [rows[member.upload_id] for member in cluster.members]
    # The row counts tell a parse that failed from a later one that did not.
    lines = sorted(f"{row.digest} {row.parser_version} {sum(row.row_counts.values())} {row.label}" for row in own)
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:24]


def _naming_order(clusters: list[Cluster], scope: str) -> list[Cluster]:
    """A name that users chose goes to the run that they sent last. A default name stays with the oldest."""
    if scopes.run_name(scope) is None:
        return clusters[::-1]
    return sorted(clusters, key=lambda cluster: min(member.upload_id for member in cluster.members), reverse=True)


def _default_name(cluster: Cluster, rows: Mapping[int, sa.Row[Any]]) -> str:
    folder = cluster.folder.name or min(PurePosixPath(rows[m.upload_id].root).name for m in cluster.members) or "run"
    return (
        f"{folder}-{datetime.fromtimestamp(cluster.window[0] // 10**9, UTC):%Y%m%d-%H%M}" if cluster.window else folder
    )


def free_name(connection: sa.Connection, wanted: str) -> str:
    taken = set(connection.scalars(sa.select(runs.c.name).where(runs.c.name.startswith(wanted, autoescape=True))))
    numbered = (f"{wanted}-{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([wanted], numbered) if name not in taken)
