import json
import re
import subprocess
import sys
from functools import partial

import pytest
from rich.cells import cell_len
from rich.text import Text

from tests.support.command_line import command

FIRST_SCREEN_LINES = 40


@pytest.fixture
def stored(shared_store):
    """As `cli`, with a store that keeps the real profiles parsed."""
    return partial(command, shared_store.settings.data_dir)


def first_screen(printed):
    return " ".join(" ".join(Text.from_ansi(printed.stdout).plain.splitlines()[:FIRST_SCREEN_LINES]).split())


def test_json_has_the_fields_that_scripts_rely_on(data, stored):
    report = stored("analyze", data / "text-level2", "--json").json

    assert (report["coverage"]["ranks"], report["coverage"]["missing_ranks"]) == ([0, 1], [2, 3, 4, 5, 6, 7])
    step = report["steps"][0]
    assert (step["rank"], step["step"]) == (0, "50")
    times = [round(int(step[f"{name}_ns"]) / 1e6, 3) for name in ("computing", "exposed_communication", "free")]
    assert times == [8.868, 95.962, 25.033]
    assert (report["causes"][0]["kind"], report["causes"][0]["ranks"]) == ("CAUSE_KIND_UNPROFILED_RANK", [5])
    assert {"findings", "problems", "skipped"} <= report.keys()


def test_a_map_in_the_json_has_one_order(data, stored):
    figures = [list(each["figures"]) for each in stored("analyze", data / "text-level2", "--json").json["findings"]]
    assert max(map(len, figures)) > 3
    assert figures == list(map(sorted, figures))


def test_the_first_screen_gives_the_verdict_on_a_partial_capture(data, stored):
    screen = first_screen(stored("analyze", data / "text-level2", terminal_columns=100))

    assert "2 of 8 ranks" in screen
    assert "the device computes for 9 of 147 ms" in screen
    assert re.search(r"Rank 5, which was not captured, [^.]*ranks 0 and 1 waited [\d.]+ to [\d.]+ ms", screen)
    assert "idles for 43 ms" in screen
    assert re.search(r": symptom blocking-calls [^:]*aten::item", screen)


def test_the_first_screen_gives_the_verdict_on_a_pipeline(data, stored):
    screen = first_screen(stored("analyze", data / "pipeline-4rank", terminal_columns=100))

    assert re.search(r"stage 1 .* computes 401 ms .* against 231 ms", screen)
    assert re.search(r"dimension of 151,936 account for 1[56]\d ms", screen)
    assert "No communication overlaps compute" in screen


def test_an_unknown_job_size_is_said(data, stored):
    assert "2 ranks, job size unknown" in stored("analyze", data / "text-level0").stdout


def test_chinese_fits_a_narrow_terminal(data, stored):
    printed = stored("analyze", data / "text-level2", "--lang", "zh", "--full", terminal_columns=60)

    lines = Text.from_ansi(printed.stdout).plain.splitlines()
    assert any("每个 step 耗时 147 ms" in line for line in lines)
    assert max(map(cell_len, lines)) <= 60


def test_a_stored_run_gives_the_same_report(data, stored):
    analysed = stored("analyze", data / "pipeline-4rank", "--json").json

    assert stored("report", "--json").json == analysed
    assert stored("report", "--run", analysed["run"], "--json").json == analysed


def test_rules_can_be_chosen(data, stored):
    report = stored("analyze", data / "text-level2", "--json", "--select", "slow-dataloader").json

    assert {finding["rule"] for finding in report["findings"] + report["minor_findings"]} <= {"slow-dataloader"}
    assert "no-such-rule" in stored("report", "--ignore", "no-such-rule", status=1).stderr


@pytest.mark.parametrize("name", ["empty", "absent"])
def test_a_path_without_a_profile_gets_one_line(tmp_path, cli, name):
    (tmp_path / "empty").mkdir()

    printed = cli("analyze", tmp_path / name, status=1)

    assert printed.stdout == ""
    assert [str(tmp_path / name) in line for line in printed.stderr.splitlines()] == [True]


def test_an_unreadable_rank_is_named_and_the_rest_analysed(copy_of, cli):
    job = copy_of("text-level0")
    for file in job.glob("rank1*/ASCEND_PROFILER_OUTPUT/*"):
        file.write_bytes(b"\x00\xff" * 100)

    report = cli("analyze", job, "--json").json

    assert [step["rank"] for step in report["steps"]] == [0]
    assert any(problem["path"].startswith("rank1") for problem in report["problems"])
    printed = cli("report").stdout
    assert "input problem" in printed.splitlines()[0]
    assert "rank1" in printed.partition("Input problems")[2]


def test_a_reused_out_folder_holds_the_last_report_or_none(data, tmp_path, stored):
    out = tmp_path / "new" / "out"
    stored("analyze", data / "text-level2", "--out", out)
    (out / "mine.txt").write_text("kept")

    printed = stored("analyze", data / "pipeline-4rank", "--out", out, "--json")

    assert json.loads((out / "report.json").read_bytes()) == printed.json
    assert "A step takes 810 ms" in (out / "report.html").read_text("utf-8")
    stored("analyze", tmp_path / "absent", "--out", out, status=1)
    assert [file.name for file in out.iterdir()] == ["mine.txt"]


@pytest.mark.parametrize("option", ["--out", "--data-dir"])
@pytest.mark.parametrize("target", ["job", "job/new", "link/new", "other/../job/new"])
def test_nothing_is_written_into_the_input(tmp_path, cli, option, target):
    job = tmp_path / "job"
    job.mkdir()
    (job / "report.json").write_text("the job's own")
    (tmp_path / "link").symlink_to(job)

    printed = cli("analyze", job, option, tmp_path / target, status=1)

    assert f"inside the input folder, which is never written to; give another {option}" in printed.stderr
    assert [file.name for file in job.iterdir()] == ["report.json"]


def test_wrong_usage_exits_with_2(tmp_path, cli):
    assert "--lang" in Text.from_ansi(cli("analyze", tmp_path, "--lang", "fr", status=2).stderr).plain


def test_the_terminal_report_loads_no_template_engine(data, shared_store):
    arguments = ["analyze", data / "text-level2", "--data-dir", shared_store.settings.data_dir]

    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "npuscope_cli", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )

    assert "npuscope_cli.report.terminal" in result.stderr
    assert "jinja2" not in result.stderr
