import csv

import pytest

from npuscope.v1 import hotspots_pb2 as api
from tests.support.tuner import skipped


def exported(data, rank, name):
    with (data / f"text-level2/rank{rank}_ascend_pt/ASCEND_PROFILER_OUTPUT/{name}").open() as file:
        return list(csv.DictReader(file))


def test_kernel_hotspots_are_the_sums_of_the_vendors_statistics(ask, level2, data):
    rows = [row for rank in (0, 1) for row in exported(data, rank, "op_statistic.csv") if row["OP Type"] == "Conv2D"]
    hotspots = ask(level2, "ListHotspots", kind=api.HOTSPOT_KIND_KERNELS).hotspots
    (found,) = (each for each in hotspots if each.name == "Conv2D")
    totals = [float(row["Total Time(us)"]) * 1_000 for row in rows]
    assert found.call_count == sum(int(row["Count"]) for row in rows)
    assert (found.least_rank_ns, found.most_rank_ns) == pytest.approx((min(totals), max(totals)), abs=10)
    assert sum(each.share_ratio for each in hotspots) == pytest.approx(1)


def test_the_costliest_host_api_is_that_of_the_vendors_statistics(ask, level2, data):
    costliest = ask(level2, "ListHotspots", kind=api.HOTSPOT_KIND_HOST_APIS).hotspots[0]
    rows = [row for rank in (0, 1) for row in exported(data, rank, "api_statistic.csv")]
    times = [float(row["Time(us)"]) * 1_000 for row in rows if f"AscendCL@{row['API Name']}" == costliest.name]
    assert costliest.total_ns == pytest.approx(sum(times), rel=1e-5)
    assert max(times) == pytest.approx(max(float(row["Time(us)"]) * 1_000 for row in rows))


def test_collectives_show_their_role_and_spread(ask, pipeline):
    top = ask(pipeline, "ListHotspots", kind=api.HOTSPOT_KIND_COLLECTIVES).hotspots[0]
    assert (top.name, top.detail, top.least_rank, top.most_rank) == ("batchSendRecv", "pp", 2, 1)
    assert (top.least_rank_ns, top.most_rank_ns) == (72_663_660, 322_980_560)
    named = ask(pipeline, "ListHotspots", kind=api.HOTSPOT_KIND_COLLECTIVES, by_name=True).hotspots
    assert all(each.name.startswith("hcom_") for each in named)


def test_ranks_without_the_input_are_named(ask, pipeline):
    assert skipped(ask(pipeline, "ListHotspots", kind=api.HOTSPOT_KIND_KERNELS)) == {"hotspots": [1, 3]}
