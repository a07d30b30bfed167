"""The figures for real captures are those that msprof-analyze 26.2.0 gives."""

import csv
import json
import sqlite3
from contextlib import closing

import pytest
from typer.testing import CliRunner

from npuscope.errors import InvalidInputError
from npuscope_cli.commands.analysis.export import app
from tests.support.planted import at, plant, span

TOTAL = "Total HCCL Operators"
DATABASE = "db/cluster_analysis_output/cluster_analysis.db"
FIRST_OP = "hcom_allReduce__271_0_1"
TIME_KEYS = {"Start Timestamp(us)", "Wait Time Ratio", "Synchronization Time Ratio"} | {
    f"{name} Time(ms)" for name in ("Elapse", "Transit", "Wait", "Synchronization", "Idle")
}
VOLUME_KEYS = {
    "Transit Size(MB)",
    "Transit Time(ms)",
    "Bandwidth(GB/s)",
    "Large Packet Ratio",
    "Bandwidth(Utilization)",
}


@pytest.fixture(scope="module")
def export(shared_store):
    def invoke(run, out, *options):
        where = ["--run", run.name, "--data-dir", str(shared_store.settings.data_dir)]
        CliRunner().invoke(app, [str(out), *options, *where], catch_exceptions=False)
        return out

    return invoke


@pytest.fixture(scope="module")
def level2(export, load, data, tmp_path_factory):
    return export(load(data / "text-level2"), tmp_path_factory.mktemp("level2"), "--step", "50", "--chip", "910B")


@pytest.fixture(scope="module")
def pipeline(export, load, data, tmp_path_factory):
    return export(load(data / "pipeline-4rank"), tmp_path_factory.mktemp("pipeline"))


@pytest.fixture(scope="module")
def graph_run(shared_store):
    """Two iterations of model 3, whose all-reduces share a name."""
    marks = [{"model_id": 3, "iteration": n, "start_ns": at(10 * n), "end_ns": at(10 * n + 9)} for n in (1, 2)]
    ops = [span(10 * n + 5, 10 * n + 9, name="allreduce", group_key="1") for n in (1, 2)]
    copy = {"op_name": "allreduce", "name": "Memcpy", "link_type": "HCCS", "local_rank": 0, "peer": 1, "size_bytes": 8}
    tables = {
        "iterations": marks,
        "kernels": [span(10 * n, 10 * n + 5, name="k") for n in (1, 2)],
        "comm_ops": ops,
        "comm_tasks": [span(10 * n + 6, 10 * n + 7, **copy) for n in (1, 2)],
    }
    return plant(shared_store, {0: tables})


def read(folder, name):
    (path,) = folder.rglob(name)
    return json.loads(path.read_text())


def queries(folder):
    return {path.name for path in (folder / "query").iterdir()}


def step_rows(folder):
    with (folder / "cluster_analysis_output/cluster_step_trace_time.csv").open() as file:
        return {row["Index"]: row for row in csv.DictReader(file)}


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ("--data-type -1 --step 2", {"communication_-1_3_2.json", "matrix_-1_3_2.json"}),
        ("--data-type 6", {"communication_-1_3_-1.json"}),
        ("--data-type 7 --path-rank 0", {"matrix_-1_3_-1.json"}),
        ("--data-type 9 --step 1 --path-rank 0", {"communication_cpa_0_3_1.json"}),
        ("--data-type 10 --step 1", {"matrix_cpa_-1_3_1.json"}),
    ],
)
def test_each_data_type_has_msprofs_file_names(export, graph_run, tmp_path, options, names):
    assert queries(export(graph_run, tmp_path, *options.split())) == names


@pytest.mark.parametrize("name", ["communication_-1_4294967295_50.json", "communication_cpa_-1_4294967295_50.json"])
def test_communication_queries_have_msprofs_shape(level2, name):
    document = read(level2, name)
    assert list(document)[-1] == TOTAL
    assert len(document) == 5
    for entry in document.values():
        assert list(entry) == ["0", "1", "Slow Rank Suggestion"]
        assert list(entry["0"]) == ["Communication Time Info", "Communication Bandwidth Info", "Slow Link Suggestion"]
        assert set(entry["0"]["Communication Time Info"]) == TIME_KEYS
        bandwidths = entry["0"]["Communication Bandwidth Info"]
        assert list(bandwidths) == ["RDMA", "HCCS", "PCIE", "SDMA", "SIO"]
        assert all(set(each) == VOLUME_KEYS | {"Size Distribution"} for each in bandwidths.values())
        assert "not captured" in entry["Slow Rank Suggestion"]
    hccs = document[FIRST_OP]["0"]["Communication Bandwidth Info"]["HCCS"]
    assert (hccs["Bandwidth(GB/s)"], hccs["Bandwidth(Utilization)"]) == (15.7675, round(15.7675 / 28, 4))
    assert hccs["Size Distribution"]["2.064384"] == [12, pytest.approx(1.57585153)]


@pytest.mark.parametrize("name", ["matrix_-1_4294967295_50.json", "matrix_cpa_-1_4294967295_50.json"])
def test_matrix_queries_have_msprofs_shape(level2, name):
    document = read(level2, name)
    assert len(document) == 5
    assert document[-1]["op_name"] == TOTAL
    for entry in document:
        assert list(entry) == ["op_name", "link_info", "Time Ratio", "Matrix Suggestion"]
        assert all(set(link) == VOLUME_KEYS | {"Src Rank", "Dst Rank", "Transport Type"} for link in entry["link_info"])
        assert [list(each) for each in entry["Matrix Suggestion"]] == 5 * [
            ["Transport Type Info", "Average Info", "Slowest Link Info"]
        ]
        assert not any(each["Slowest Link Info"] for each in entry["Matrix Suggestion"])
    links = {(link["Src Rank"], link["Dst Rank"]): link for link in document[-1]["link_info"]}
    assert (links["1", "0"]["Transport Type"], links["1", "0"]["Bandwidth(GB/s)"]) == (0, 15.3342)
    assert (links["0", "0"]["Transport Type"], links["0", "0"]["Bandwidth(Utilization)"]) == (3, None)


def test_ops_that_share_a_name_stay_apart(export, graph_run, tmp_path):
    document = read(export(graph_run, tmp_path), "communication_-1_3_-1.json")
    assert list(document) == ["allreduce@1@step1", "allreduce@1@step2", TOTAL]


def test_step_times_agree_with_msprof_analyze(level2, pipeline):
    columns = ["Computing", "Communication(Not Overlapped)", "Overlapped", "Communication", "Free", "Preparing"]
    expected = [
        (level2, "0", [8868.24, 95962.016, 4011.262, 99973.278, 25032.619, 17483.75]),
        (level2, "1", [8902.301, 93411.782, 4043.544, 97455.326, 26441.689, 18325.5]),
        (pipeline, "0", [231290.1, 420174.26, 0, 420174.26, 158558.0, 206.25]),
        (pipeline, "3", [401131.7, 261498.44, 0, 261498.44, 147520.2, 278.75]),
        (pipeline, "(0, 1)", [231290.1, 441708.38, 0, 441708.38, 158558.0, 206.25]),
        (pipeline, "(2, 3)", [401131.7, 277649.66, 0, 277649.66, 147520.2, 278.75]),
    ]
    for folder, index, times in expected:
        assert [float(step_rows(folder)[index][column]) for column in columns] == pytest.approx(times, abs=0.002)
    assert float(step_rows(level2)["0"]["Stage"]) == pytest.approx(129862.75, abs=0.25)
    assert "DP Index" not in step_rows(level2)["0"]
    assert [step_rows(pipeline)["2"][f"{axis} Index"] for axis in ("DP", "PP", "TP")] == ["0", "1", "0"]


def test_the_bubble_counts_batched_exchanges(pipeline):
    row = step_rows(pipeline)["0"]
    assert (float(row["Bubble"]), float(row["Stage"])) == pytest.approx((313877.8, 810022.36 - 313877.8), abs=1)


def test_groups_and_their_totals_agree_with_msprof_analyze(pipeline):
    groups = read(pipeline, "communication_group.json")
    assert (len(groups["collective"]), groups["p2p"]) == (10, [[0, 2], [1, 3]])
    document = read(pipeline, "cluster_communication.json")
    assert set(document) == {"(0, 1)", "(0, 2)", "(1, 3)", "(2, 3)", "(2,)", "(3,)", "(0, 1, 2, 3)"}
    times = document["(0, 1, 2, 3)"]["step13"]["Total Op Info@5862276093215481612"]["2"]["Communication Time Info"]
    assert list(times.values()) == pytest.approx([0, 2.25526, 0.00608, 1.83854, 0.31188, 0.41064, 0.9967, 0.9809])


def test_the_matrix_agrees_with_msprof_analyze(level2, pipeline):
    def figures(folder, ranks, step, entry, ends):
        link = read(folder, "cluster_communication_matrix.json")[ranks][step][entry][ends]
        return link["Transit Time(ms)"], link["Transit Size(MB)"], link["Bandwidth(GB/s)"]

    expected = [
        (("(1, 3)", "step13", "batchsendrecv-total@3985310499963036764", "3-1"), (0.80272, 16.777216, 20.9005)),
        (("(0, 1)", "step13", "reduce-total@5862276114690318097", "0-1"), (40.21124, 751.63136, 18.6921)),
        (("(2, 3)", "step13", "Total Op Info@5862276123280252691", "2-3"), (59.55336, 1127.450112, 18.9318)),
    ]
    for place, link in expected:
        assert figures(pipeline, *place) == pytest.approx(link)
    place = (str(tuple(range(8))), "step50", "allreduce-total@11022204950826225271", "1-0")
    assert figures(level2, *place) == pytest.approx((3.99175978, 61.210624, 15.3342))


def test_a_reused_folder_keeps_nothing_stale_and_all_of_the_users_files(export, graph_run, shared_store, tmp_path):
    export(graph_run, tmp_path, "--step", "1")
    (tmp_path / "cluster_analysis_output/cluster.db").write_text("a viewer's cache")
    mine = {"query/communication_notes.json", "query/matrix_-1_7_7.json", "cluster.db.backup"}
    mine |= {"cluster_analysis_output/cluster_communication_before.json", "cluster_analysis_output/cluster.db.old"}
    for name in mine:
        (tmp_path / name).write_text("mine")
    export(plant(shared_store, {0: {"kernels": [span(0, 1, name="k")]}}), tmp_path)
    assert {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("?*.*")} == mine | {
        "cluster_analysis_output/communication_group.json",
        "cluster_analysis_output/cluster_step_trace_time.csv",
        DATABASE,
    }


def select(folder, sql, *parameters):
    with closing(sqlite3.connect(folder / DATABASE, autocommit=True)) as database:
        return database.execute(sql, parameters).fetchall()


def test_insight_finds_the_same_figures_in_the_database(level2, pipeline):
    """Insight binds every key as text."""
    sql = "SELECT transit_time, transit_size, bandwidth FROM ClusterCommunicationMatrix WHERE group_name = ? "
    sql += "AND step = 'step13' AND hccl_op_name = 'reduce-total' AND src_rank = ? AND dst_rank = ?"
    assert select(pipeline, sql, "5862276114690318097", "0", "1") == [pytest.approx((40.21124, 751.63136, 18.6921))]
    sql = "SELECT rank_set FROM CommunicationGroupMapping WHERE group_name = ?"
    assert select(pipeline, sql, "5862276114690318097") == [("(0,1)",)]

    sql = (
        "SELECT computing, free, overlapped FROM ClusterStepTraceTime WHERE type = 'rank' AND step = ? AND `index` = ?"
    )
    row = step_rows(pipeline)["2"]
    assert select(pipeline, sql, "13", "2") == [tuple(float(row[name]) for name in ("Computing", "Free", "Overlapped"))]

    (steps,) = read(level2, "cluster_communication.json").values()
    name = next(name for name in steps["step50"] if name.startswith(FIRST_OP))
    times, bandwidths = steps["step50"][name]["1"].values()
    where = f"WHERE step = 'step50' AND hccl_op_name = '{FIRST_OP}' AND rank_id = '1'"
    assert select(level2, f"SELECT start_timestamp, elapsed_time, wait_time FROM ClusterCommunicationTime {where}") == [
        (times["Start Timestamp(us)"], times["Elapse Time(ms)"], times["Wait Time(ms)"])
    ]
    sql = f"SELECT DISTINCT band_type, transit_size FROM ClusterCommunicationBandwidth {where}"
    assert dict(select(level2, sql)) == {name: bandwidths[name]["Transit Size(MB)"] for name in ("HCCS", "SDMA")}
    sql = "SELECT DISTINCT start_timestamp FROM ClusterCommunicationTime WHERE hccl_op_name = 'Total Op Info'"
    assert select(level2, sql) == [(0,)]
    # Beside text captures, a database would hide their timelines.
    assert not list(level2.glob("cluster_analysis_output/*.db"))


def test_a_database_that_insight_wrote_to_is_replaced_and_a_foreign_one_is_not(export, graph_run, tmp_path):
    select(export(graph_run, tmp_path), "CREATE TABLE ClusterBaseInfo (key, value)")
    assert select(export(graph_run, tmp_path), "SELECT 1 FROM sqlite_schema WHERE name = 'ClusterBaseInfo'") == []
    (tmp_path / DATABASE).unlink()
    select(tmp_path, "CREATE TABLE theirs (x)")
    with pytest.raises(InvalidInputError, match=r"cluster_analysis\.db is not as an export wrote it"):
        export(graph_run, tmp_path)
    assert select(tmp_path, "SELECT name FROM sqlite_schema") == [("theirs",)]


def test_a_file_that_replaced_an_exported_one_is_refused_untouched(export, graph_run, tmp_path):
    theirs = export(graph_run, tmp_path) / "cluster_analysis_output/communication_group.json"
    theirs.write_text("the vendor's own")
    before = {path: path.read_bytes() for path in tmp_path.glob("*/*.*")}
    with pytest.raises(InvalidInputError, match=r"communication_group\.json is not as an export wrote it"):
        export(graph_run, tmp_path, "--step", "1")
    assert {path: path.read_bytes() for path in tmp_path.glob("*/*.*")} == before


def test_a_folder_of_other_files_is_refused_untouched(export, graph_run, tmp_path):
    theirs = tmp_path / "cluster_analysis_output/communication_group.json"
    theirs.parent.mkdir()
    theirs.write_text("{}")
    with pytest.raises(InvalidInputError, match="new or empty folder"):
        export(graph_run, tmp_path)
    assert [(path, path.read_text()) for path in tmp_path.rglob("*.*")] == [(theirs, "{}")]


def test_a_failed_export_leaves_the_earlier_one(export, graph_run, shared_store, npuscope, tmp_path):
    out = export(graph_run, tmp_path / "out")
    before = queries(out)
    where = ["--run", graph_run.name, "--data-dir", shared_store.settings.data_dir]
    assert "no step 9" in npuscope("export", out, "--step", 9, *where, status=1).stderr
    assert queries(out) == before
