"""Stores a run from hand-built tables, by the same steps as a parsed capture."""

import uuid

import pyarrow as pa

from npuscope.groups import encode_members
from npuscope.problems.phrases import columns_of
from npuscope.store.files import new_folder, scratch_folder
from npuscope.tables import all_tables
from npuscope.tables.job import PROBLEMS, RANKS
from npuscope_parser.derive.pipeline import derive_all
from npuscope_parser.parse import store_tables
from npuscope_parser.readers.assembly import CaptureData
from npuscope_parser.storing import scopes
from npuscope_parser.storing.placement import Upload, place
from npuscope_parser.storing.records import record_captures

US = 1_000
MS = 1_000_000
# Planted times start here, as a capture's are since the Unix epoch.
EPOCH_NS = 1_700_000_000 * 10**9


def plant(store, captures, name=None):
    """Stores `{rank: {table name: rows}}` as one run, and returns its RunData.

    Rows are a list of dicts, a dict of columns or an Arrow table, and need no `rank`. Give a capture the tables that a
    reader would; the rest is derived. `ranks` may hold one row of facts, such as `world_size`.
    """
    placed = store_planted(store, captures, scopes.of_name(name or f"planted-{uuid.uuid4().hex[:12]}"))
    assert len(placed) == 1, "the planted captures do not overlap in time or steps, so they form several runs"
    return store.open_run(placed[0].name)


def store_planted(store, captures, scope):
    """As `plant`, but returns however many runs the captures form."""
    assert store.id
    parsed = {rank: _parse(store, rank, tables) for rank, tables in captures.items()}
    root = scopes.run_name(scope) or "planted"
    with store.database.writing() as connection:
        record_captures(connection, list(parsed.values()))
        return place(connection, scope, [Upload(root, f"rank{rank}", parsed[rank].digest) for rank in parsed])


def span(start_ms, end_ms, **columns):
    """A row with `start_ns` and `duration_ns`, for a kernel, op, task or host span."""
    return {"start_ns": at(start_ms), "duration_ns": at(end_ms) - at(start_ms), **columns}


def at(time_ms):
    return EPOCH_NS + round(time_ms * MS)


def group(key, members, rank, role=None):
    """A row of `groups`: the view that `rank` has of a declared group."""
    return {"group_key": key, "role": role, "local_rank": members.index(rank), "members": encode_members(members)}


def _parse(store, rank, given):
    data = CaptureData({all_tables()[name]: _shaped(all_tables()[name], rows) for name, rows in given.items()})
    for facts in (*data.tables.pop(RANKS, RANKS.empty()).to_pylist(), {"rank_known": True}):
        data.learn(facts)
    assert derive_all([data]) == [None]
    data.tables[PROBLEMS] = PROBLEMS.of_rows([{"path": path, **columns_of(what)} for path, what in data.problems])
    with scratch_folder(store.settings) as scratch:
        digest = uuid.uuid4().hex * 2
        return store_tables(data, rank, digest, new_folder("captures", digest), store.settings, scratch)


def _shaped(table, rows):
    if not isinstance(rows, list):
        return table.of(rows)
    names = {name for row in rows for name in row}
    return table.of({name: pa.array([row.get(name) for row in rows]) for name in names}) if names else table.empty()
