import itertools
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from npuscope.store.schema import runs, uploads
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope_parser.evidence.members import Member
from npuscope_parser.parsed import ParsedCapture
from npuscope_parser.storing import scopes
from npuscope_parser.storing.grouping import group_into_runs
from npuscope_parser.storing.placement import Upload, place
from npuscope_parser.storing.records import record_captures

SECOND = 10**9
_ids = itertools.count()


def member(rank, start_s=0, folder="job", steps=(1, 2), keys=("g",), world_size=None):
    label = f"{folder}/{rank}@{start_s}"
    window = (start_s * SECOND, (start_s + 5) * SECOND)
    return Member(next(_ids), label, label, rank, True, world_size, window, steps, frozenset(keys))


def grouped(members, named=False):
    return [sorted(m.label for m in cluster.members) for cluster in group_into_runs(members, named=named)]


@pytest.mark.parametrize(
    ("other", "is_one_run"),
    [
        (member(1), True),
        (member(1, 40), True),
        (member(1, 40, steps=(9, 10)), False),
        (member(1, 600), False),
        (member(0, 1), False),
        (member(1, folder="node2"), True),
        (member(1, folder="other-job", keys=("h",)), False),
        (member(1, world_size=16), False),
        (replace(member(1), rank_known=False), False),
        (Member(-1, "job/unreadable", "unreadable"), True),
    ],
)
def test_which_captures_share_a_run(other, is_one_run):
    assert (len(grouped([member(0, world_size=8), other])) == 1) == is_one_run


def test_a_name_joins_far_captures_but_never_two_of_one_rank():
    assert grouped([member(0), member(1, 600, "elsewhere", keys=())], named=True) == [["elsewhere/1@600", "job/0@0"]]
    assert grouped([member(0), member(0, 600)], named=True) == [["job/0@600"], ["job/0@0"]]


def test_two_jobs_that_ran_at_once_under_one_name_do_not_trade_ranks():
    starts_s = {"/a": (0, 2), "/b": (3, 1)}
    members = [replace(member(rank, starts_s[root][rank]), root=root) for root in starts_s for rank in (0, 1)]
    assert grouped(members, named=True) == [["job/0@3", "job/1@1"], ["job/0@0", "job/1@2"]]


@st.composite
def windows(draw):
    """The true runs: windows of two jobs, on hosts whose clocks differ by up to 20 s, with some ranks missing."""
    truth = []
    for job, number in draw(st.sets(st.tuples(st.sampled_from("ab"), st.integers(0, 2)), min_size=1)):
        offsets_s = draw(st.dictionaries(st.integers(0, 3), st.integers(0, 20), min_size=1))
        steps = (10 * number, 10 * number + 1)
        truth.append([member(rank, 50 * number + late, job, steps, (job,)) for rank, late in offsets_s.items()])
    return truth


@given(windows(), st.randoms(use_true_random=False))
def test_the_true_runs_are_found_in_any_order(truth, chance):
    members = [one for run in truth for one in run]
    found = grouped(chance.sample(members, len(members)))
    assert found == grouped(members)
    assert sorted(found) == sorted(sorted(one.label for one in run) for run in truth)


def stored_runs(batches):
    with (
        TemporaryDirectory() as folder,
        closing(Store(StoreSettings(Path(folder)))) as store,
        store.database.writing() as connection,
    ):
        for batch in batches:
            record_captures(connection, [parsed(one) for one in batch])
            place(connection, scopes.SHARED, [Upload("/data", one.label, one.digest) for one in batch])
        return sorted(connection.execute(sa.select(uploads.c.label, runs.c.revision).join(runs)).all())


def parsed(one):
    (start_ns, end_ns), (first, last) = one.window, one.steps
    rank = {"rank": one.rank, "start_ns": start_ns, "end_ns": end_ns, "first_step": first, "last_step": last}
    groups = [{"rank": one.rank, "group_key": key} for key in one.group_keys]
    return ParsedCapture(one.digest, "", {"ranks": 1}, {"ranks": [rank], "groups": groups})


@settings(max_examples=15)
@given(windows(), st.randoms(use_true_random=False))
def test_arriving_one_by_one_gives_the_runs_of_arriving_together(truth, chance):
    members = [one for run in truth for one in run]
    assert stored_runs([[one] for one in chance.sample(members, len(members))]) == stored_runs([members])
