from hypothesis import given
from hypothesis import strategies as st

from npuscope.groups import decode_members, encode_members, group_key, infer_order
from npuscope.store.groups.membership import cover, join_groups
from npuscope.tables.job import GROUPS
from npuscope.v1.run_pb2 import Coverage


def test_a_groups_key_is_the_hash_in_real_exports():
    assert group_key("group_name_0") == "5862276093215481612"
    assert group_key("group_name_19") == "3985310405473756128"


@given(st.lists(st.integers(0, 40)))
def test_members_come_back_in_their_order(ranks):
    assert decode_members(encode_members(ranks)) == tuple(ranks)


def test_evenly_spaced_members_take_the_same_room_at_any_size():
    assert encode_members(range(3, 100_000, 8)) == "3:100003:8"


@given(st.integers(0, 50), st.integers(1, 8), st.sets(st.integers(0, 7), min_size=2))
def test_two_members_of_an_evenly_spaced_group_give_the_rest(first, stride, places):
    members = tuple(range(first, first + 8 * stride, stride))
    assert infer_order({place: members[place] for place in places}, 8, is_only_group=False) == members


@given(st.dictionaries(st.integers(0, 7), st.integers(0, 60), min_size=1), st.booleans())
def test_an_inferred_order_never_contradicts_what_is_known(known, is_only_group):
    order = infer_order(known, 8, is_only_group=is_only_group)
    assert all(order[place] == rank for place, rank in known.items())
    assert all(rank is None or rank >= 0 for rank in order)


def test_one_member_gives_the_rest_only_in_a_jobs_only_group():
    assert infer_order({1: 1}, 3, is_only_group=True) == (0, 1, 2)
    assert infer_order({1: 1}, 3, is_only_group=False) == (None, 1, None)


def test_peers_in_traffic_show_the_ranks_that_were_not_captured():
    views = [{"rank": rank, "group_key": "1", "local_rank": rank, "seen_count": 4} for rank in (0, 1)]
    coverage = cover([0, 1], None, join_groups(GROUPS.of_rows(views)))
    assert (list(coverage.missing_ranks), coverage.size_source) == ([2, 3], Coverage.SIZE_SOURCE_INFERRED)


def test_without_traffic_the_jobs_size_is_unknown():
    groups = join_groups(GROUPS.of_rows([{"rank": 1, "group_key": "271"}]))
    assert cover([1], None, groups).size_source == Coverage.SIZE_SOURCE_UNKNOWN
