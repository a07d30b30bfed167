import re

import pytest
from typer.testing import CliRunner

from npuscope.errors import InvalidInputError
from npuscope_cli.commands.trial.simulate import app

SMALL = ["--dp", "2", "--tp", "1", "--steps", "2", "--micro-batches", "2", "--layers", "1"]


def run(folder, *options):
    return CliRunner().invoke(app, [str(folder), *SMALL, *options])


def test_it_writes_the_captured_ranks_and_reports_the_cost(tmp_path):
    result = run(tmp_path / "new" / "job", "--fault", "UNPROFILED_RANK:2:0.5")
    assert "Wrote 3 of 4 ranks" in result.output
    assert sorted(path.stem[-1] for path in tmp_path.glob("new/job/*_ascend_pt/profiler_info_*")) == ["0", "1", "3"]
    faulty, healthy = map(float, re.findall(r"([\d.]+) ms", result.output))
    assert faulty / healthy == pytest.approx(1.5, abs=0.02)


@pytest.mark.parametrize(
    ("options", "kernel", "marks_steps"),
    [
        ("--framework fsdp --runs-ahead --late-starts 1 --fault slow-cpu:2", "hcom_allGather_", True),
        ("--tp 1 --pp 1 --dp 8 --ep 4 --fault hot-expert:1:0.1 --uneven-ends", "hcom_alltoallv_", True),
        ("--framework vllm --graph --fused-matmuls --clock-drift-ppm 20", "MatmulAllReduce", False),
        ("--framework vllm --dp 4 --tp 2 --ep 8 --fused-dispatch", "MoeDistributeDispatchV2", False),
    ],
)
def test_each_kind_of_job_has_its_own_kernels(tmp_path, options, kernel, marks_steps):
    result = CliRunner().invoke(app, [str(tmp_path), "--steps", "1", "--micro-batches", "1", *options.split()])
    assert "Wrote 8 of 8 ranks" in result.output
    table = next(tmp_path.rglob("kernel_details.csv")).read_text()
    assert f",{kernel}," in table
    assert table.startswith("Step Id") == marks_steps


def test_it_refuses_a_folder_that_holds_anything(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert isinstance(run(tmp_path).exception, InvalidInputError)
    assert isinstance(run(tmp_path / "notes.txt").exception, InvalidInputError)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--fault", "slow:1"], "choose from slow-compute, dataloader"),
        (["--fault", "gc:one"], "no list of ranks"),
        (["--fault", "gc:1:5%"], "no cost"),
        (["--fault", "gc:4"], "ranks run from 0 to 3"),
        (["--fault", "slow-link:0,3"], "exchange no data"),
        (["--pp", "0"], "pp must be 1 or more"),
        (["--seed", "-1"], "seed must be 0 or more"),
        (["--level", "2"], "level must be from 0 to 1"),
        (["--dp", "100000"], "the limit is 4096"),
        (["--steps", "100000"], "the limit at this many ranks is 2000"),
        (["--uncaptured", "0,1,2,3"], "keep at least one"),
    ],
)
def test_a_bad_value_is_explained_and_nothing_is_written(tmp_path, options, message):
    result = run(tmp_path / "job", *options)
    assert result.exit_code == 2
    assert message in " ".join(result.output.replace("│", " ").split())
    assert not (tmp_path / "job").exists()
