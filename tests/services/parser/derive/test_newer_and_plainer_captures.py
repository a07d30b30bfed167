"""Summaries of captures that have an Ascend 950's links, or no framework ops."""

import pytest

from tests.support.exports import rows
from tests.support.planted import plant, span


@pytest.mark.parametrize(("link", "transport"), [("UB", "UB"), ("UBoE", "UBOE")])
def test_ub_tasks_are_transfers(store, link, transport):
    op = span(0, 3, name="hcom_allReduce__271_0_1")
    ends = {"op_name": op["name"], "plane": 0, "local_rank": 0, "peer": 1, "engine": link, "link_type": link}
    task = span(1, 2, name="Ub_Write_Or_Read", size_bytes=5000, **ends)
    run = plant(store, {0: {"comm_ops": [op], "comm_tasks": [task]}})
    assert rows(run, "links", "transport, peer, size_bytes") == [(transport, 1, 5000)]


def test_canns_calls_show_unfused_norms_and_rotary_embeddings(data, load):
    # Three passes over 24 layers. Each layer has two of either, and a last norm follows them.
    found = rows(load(data / "raw-llm"), "op_patterns", "name, call_count", "total_ns > 0")
    assert found == [("rms_norm", 3 * 49), ("rotary", 3 * 48)]
