import os
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope_parser.head_start import HeadStart
from npuscope_parser.helpers import Helpers, _batches

MIB = 2**20


def process_ids(batch):
    return [os.getpid() for _ in batch if sum(range(100_000))]


@pytest.mark.parametrize("count", [0, 1, 2, 23, 200])
def test_each_item_gives_one_result(count):
    assert sorted(Helpers().share_out(list, range(count), [MIB] * count)) == list(range(count))


@pytest.mark.parametrize("place", [0, 8, -1])
def test_a_failure_reaches_the_caller_from_any_batch(place):
    items = [1] * 30
    items[place] = "no number"
    with pytest.raises(TypeError):
        list(Helpers().share_out(bytes, items, [1] * 30))


@given(st.lists(st.integers(0, 100 * MIB) | st.integers(0, MIB), max_size=99), st.integers(1, 8))
def test_only_small_items_share_a_batch(sizes, core_count):
    batches = _batches(sizes, sizes, core_count)
    assert [size for batch in batches for size in batch] == sizes
    assert all(len(batch) == 1 or sum(batch) <= 40 * MIB for batch in batches)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core has no helper")
def test_a_helper_that_started_early_shares_the_work(tmp_path):
    for rank in range(30):
        (tmp_path / f"profiler_info_{rank}.json").touch()
    with closing(HeadStart(tmp_path)) as begun:
        processes = set(begun.helpers.share_out(process_ids, range(200), [1] * 200))
    assert os.getpid() in processes
    assert len(processes) > 1
