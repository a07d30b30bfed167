import gzip
import json
import shutil
from dataclasses import replace
from functools import partial

import pytest

from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text
from tests.support.command_line import command

HEALTHY = Job(dp=2, tp=1, pp=1, steps=2, micro_batches=1, layers=1)
SLOW = replace(HEALTHY, steps=3, first_step=500, faults=(Fault(FaultKind.SLOW_COMPUTE, (1,), cost=0.2),))


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    write_text(simulate(HEALTHY), folder / "healthy")
    write_text(simulate(SLOW), folder / "slow")
    return folder


@pytest.fixture(scope="module")
def cli(tmp_path_factory, jobs):
    cli = partial(command, tmp_path_factory.mktemp("store"))
    for name in ("healthy", "slow"):
        cli("analyze", jobs / name, "--run", name)
    return cli


def test_a_path_is_compared_with_a_stored_run(cli, jobs):
    result = cli("compare", "healthy", jobs / "slow", "--json").json

    true_ratio = simulate(SLOW).mean_step_ns / simulate(HEALTHY).mean_step_ns - 1
    assert result["step"]["change_ratio"] == pytest.approx(true_ratio, abs=0.01)
    assert result["ranks"][0]["name"] == "1"
    assert (result["baseline"]["step_count"], result["candidate"]["step_count"]) == (2, 3)


def test_two_ranks_of_one_run_are_compared(cli):
    printed = cli("compare", "slow", "--baseline-rank", 0, "--candidate-rank", 1).stdout

    assert "Candidate: slow | rank 1 | 3 steps" in printed
    assert "MatMul" in printed.partition("Kernels")[2]
    assert "对比对象" in cli("compare", "healthy", "slow", "--lang", "zh", "--full").stdout


@pytest.mark.parametrize(
    ("runs", "percent", "status"),
    [(("healthy", "slow"), "10", 3), (("healthy", "slow"), "30%", 0), (("slow", "healthy"), "0", 0)],
)
def test_the_gate_fails_only_past_its_percentage(cli, runs, percent, status):
    printed = cli("compare", *runs, "--fail-if-slower", percent, status=status)

    assert "The candidate is" in printed.stdout
    assert ("slower" in printed.stderr) == bool(status)


@pytest.mark.parametrize("percent", ["nan", "inf", "-1", "1,5", "five"])
def test_a_gate_that_could_never_fail_is_wrong_usage(cli, percent):
    assert cli("compare", "healthy", "slow", f"--fail-if-slower={percent}", status=2).stdout == ""


@pytest.mark.parametrize(
    "damage", [shutil.rmtree, lambda capture: next(capture.rglob("trace_view.json")).write_text("[{")]
)
def test_the_gate_never_passes_for_lack_of_data(cli, jobs, tmp_path, damage):
    candidate = shutil.copytree(jobs / "healthy", tmp_path / "candidate")
    damage(next(candidate.rglob("profiler_info_1.json")).parent)

    printed = cli("compare", "healthy", candidate, "--fail-if-slower", 50, status=1)

    assert "cannot tell whether the candidate is slower" in printed.stderr


@pytest.mark.parametrize(("baseline_lacks", "status"), [("trace_view.json", 0), ("communication.json", 1)])
def test_the_gate_excuses_only_a_file_that_the_baseline_lacks_too(cli, jobs, tmp_path, baseline_lacks, status):
    folders = [shutil.copytree(jobs / "healthy", tmp_path / name) for name in ("baseline", "candidate")]
    for rank, (folder, name) in enumerate(zip(folders, (baseline_lacks, "trace_view.json"), strict=True)):
        next(next(folder.rglob(f"profiler_info_{rank}.json")).parent.rglob(name)).unlink()

    printed = cli("compare", *folders, "--fail-if-slower", 50, "--lang", "zh", status=status)

    assert ("cannot tell" in printed.stderr) == bool(status)
    assert "缺失" in printed.stdout


def test_a_folder_cannot_pass_against_its_own_unnamed_run(cli, jobs):
    run = cli("analyze", jobs / "slow", "--json").json["run"]

    assert "still holds" in cli("compare", run, jobs / "slow", "--fail-if-slower", 5, status=1).stderr


def test_a_stored_run_is_no_slower_than_itself(cli):
    assert not cli("compare", "healthy", "healthy", "--fail-if-slower", 5).stderr


def test_a_wrong_side_is_named(cli, tmp_path):
    assert "no run named other" in cli("compare", "healthy", "other", status=1).stderr
    assert str(tmp_path / "absent") in cli("compare", "healthy", tmp_path / "absent", status=1).stderr
    assert cli("compare", "healthy", status=2).stdout == ""


def test_a_trace_holds_the_chosen_ranks(cli, tmp_path):
    cli("trace", tmp_path / "all.json", "--run", "slow", "--ranks", " 0 - 1, 1")
    cli("trace", tmp_path / "one.json.gz", "--run", "slow", "--ranks", "1", "--step", 501)

    everything = json.loads((tmp_path / "all.json").read_bytes())["traceEvents"]
    one = json.loads(gzip.decompress((tmp_path / "one.json.gz").read_bytes()))["traceEvents"]
    assert {event["pid"] for event in everything} == {1, 2}
    assert [event["args"]["name"] for event in one if event["name"] == "process_name"] == ["[Rank 1]"]
    assert {event["args"]["step"] for event in one if event.get("cat") == "kernel"} == {501}


def test_a_refused_trace_changes_no_file(cli, tmp_path):
    (tmp_path / "trace_view.json").write_text("the job's own")

    cli("trace", tmp_path / "trace_view.json", status=1)
    cli("trace", tmp_path / "new.json", "--ranks", "9", status=1)
    cli("trace", tmp_path / "new.json", "--ranks", "3-1", status=2)

    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"trace_view.json": "the job's own"}
