"""Captures that are each sound, but do not belong together as they lie."""

import gzip
import os
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from npuscope.captures.discovery import find_captures
from npuscope.errors import InvalidInputError
from npuscope.v1.advisor_pb2 import AdviseRequest
from npuscope_advisor.advice import advise
from npuscope_parser.derive import pipeline
from npuscope_parser.local import ingest
from npuscope_parser.parse import CaptureToParse, parse_captures
from npuscope_parser.storing import scopes
from npuscope_parser.storing.placement import Upload, place
from npuscope_parser.storing.records import record_captures
from npuscope_simulator import Fault, FaultKind, Job, simulate, write_raw, write_text
from npuscope_tuner.diagnosis.diagnose import diagnose

JOB = Job(dp=4, tp=1, pp=1, steps=2, micro_batches=1, layers=1, counters_per_kernel=0)


def test_unreadable_input_does_not_pass_for_the_run_whose_name_it_reuses(data, store):
    before = store.open_run(ingest(store, data / "db-level2", "nightly").run)
    with pytest.raises(InvalidInputError, match="never finished"):
        ingest(store, data / "raw-unfinished", "nightly")
    assert store.open_run().revision == before.revision


def test_a_rank_without_step_markers_is_not_taken_for_a_slow_one(store, tmp_path):
    shutil.rmtree(write_text(simulate(JOB), tmp_path / "job")[3])
    write_text(simulate(replace(JOB, step_markers=False, uncaptured=(0, 1, 2))), tmp_path / "job" / "other")
    run = store.open_run(ingest(store, tmp_path / "job").run)
    assert (run.ranks, run.steps) == ([0, 1, 2, 3], [10, 11])
    assert [(problem.rank, problem.message[:19]) for problem in run.problems] == [(3, "has no step markers")]
    assert not diagnose(run).causes


def test_a_name_that_joins_two_windows_is_a_problem(data, store, tmp_path):
    for source in ("text-level2/rank0_ascend_pt", "text-level0/rank1_ascend_pt"):
        shutil.copytree(data / source, tmp_path / "input" / source)
    run = store.open_run(ingest(store, tmp_path / "input", "both").run)
    assert any("117 min apart" in problem.message for problem in run.problems)


def test_graph_mode_ranks_in_folders_of_their_own_are_one_run(data, store, tmp_path):
    for rank in range(4):
        (folder := tmp_path / "input" / f"rank_{rank}" / "profiler").mkdir(parents=True)
        shutil.copy(data / "mindspore-pipeline" / f"step_trace_raw_{rank}_detail_time.csv", folder)
    assert store.open_run(ingest(store, tmp_path / "input").run).ranks == [0, 1, 2, 3]


def test_a_capture_whose_files_were_cleaned_away_is_parsed_again(store, tmp_path):
    write_text(simulate(JOB), tmp_path / "job")
    before = diagnose(store.open_run(ingest(store, tmp_path / "job").run))
    shutil.rmtree(store.settings.data_dir / "files")
    run = store.open_run(ingest(store, tmp_path / "job").run)
    assert run.rows("SELECT count(DISTINCT rank) AS ranks FROM kernels JOIN comm_ops USING (rank)")[0].ranks == 4
    assert diagnose(run) == before


def test_one_missing_rank_leaves_a_findings_estimate_near_the_planted_cost(store, tmp_path):
    job = replace(JOB, tp=2, pp=2, micro_batches=2, faults=(Fault(FaultKind.DATALOADER, (3,)),), uncaptured=(0,))
    timeline = simulate(job)
    write_text(timeline, tmp_path / "job")
    findings = advise(store.open_run(ingest(store, tmp_path / "job").run), AdviseRequest()).findings
    (loading,) = (finding for finding in findings if finding.rule == "slow-dataloader")
    assert loading.recoverable_ns == pytest.approx(timeline.mean_step_ns - timeline.healthy_step_ns, rel=0.25)


def test_a_stray_capture_takes_neither_the_runs_name_nor_its_place_as_the_newest(store, tmp_path):
    folders = write_text(simulate(replace(JOB, tp=2)), tmp_path / "job")
    for path in folders[6].glob("*.json"):
        path.unlink()
    captures = {f"{number:064x}": capture for number, capture in enumerate(find_captures(tmp_path / "job").captures)}
    for digest, capture in sorted(captures.items(), key=lambda item: item[1].folder == folders[6]):
        with store.database.writing() as connection:
            record_captures(
                connection, parse_captures([CaptureToParse(digest, capture, f"captures/{digest}")], store.settings)
            )
            place(connection, scopes.SHARED, [Upload("job", capture.label, digest)])
    newest = store.open_run()
    assert newest.ranks == [0, 1, 2, 3, 4, 5, 7]
    assert store.open_run(f"{newest.name}-2").ranks == [0]


def test_a_trace_from_another_capture_is_left_out(data, copy_of, load):
    trace = "rank0_ascend_pt/ASCEND_PROFILER_OUTPUT/trace_view.json"
    folder = copy_of("text-level2")
    shutil.copyfile(data / "text-level0" / trace, folder / trace)
    run = load(folder)
    assert [(problem.path, "117 min" in problem.message) for problem in run.problems] == [(trace, True)]
    assert diagnose(run).causes[0].ranks == [5]


def test_archives_that_are_not_opened_are_named(store, tmp_path):
    folders = write_text(simulate(JOB), tmp_path / "job")
    shutil.make_archive(tmp_path / "job" / "node1", "gztar", folders[3])
    shutil.rmtree(folders[3])
    assert [problem.path for problem in ingest(store, tmp_path / "job").left_out] == ["node1.tar.gz"]
    outer = shutil.make_archive(tmp_path / "outer", "tar", tmp_path / "job", "node1.tar.gz")
    with pytest.raises(InvalidInputError, match="archive in an archive"):
        ingest(store, Path(outer))


def test_one_file_of_a_capture_keeps_its_rank(data, load):
    assert load(data / "text-level2/rank1_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv").ranks == [1]


@pytest.mark.parametrize("stream", ["stars_soc", "task_track", "api_event"])
def test_lost_raw_records_do_not_pass_for_idle_time(load, tmp_path, stream):
    folders = write_raw(simulate(JOB), tmp_path / "job")
    (path,) = folders[3].rglob(f"*{stream}*slice_0")
    os.truncate(path, path.stat().st_size // 3)
    run = load(tmp_path / "job")
    free_ns = dict(run.rows("SELECT rank, max(free_ns) FROM steps GROUP BY rank"))
    assert free_ns[3] is None or free_ns[3] == pytest.approx(free_ns[0], rel=0.5)
    assert not diagnose(run).causes


def test_a_lone_trace_cut_inside_an_event_has_no_breakdown(copy_of, load):
    folder = copy_of("kineto-8rank")
    os.truncate(next(folder.glob("worker3*")), 500_000)
    assert load(folder).rows("SELECT computing_ns FROM steps WHERE rank = 3")[0].computing_ns is None


def test_captures_parsed_together_give_what_each_gives_alone(store, data, copy_of, monkeypatch):
    packed = copy_of("text-level2")
    for path in list(packed.rglob("*.csv")):
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    folders = (packed, data / "db-level0", data / "text-level0")
    found = [capture for folder in folders for capture in find_captures(folder).captures]
    named = [CaptureToParse(f"{number:064}", capture, f"captures/{number}") for number, capture in enumerate(found)]
    monkeypatch.setattr(pipeline, "derive_traffic", partial(failing_on_rank_1, pipeline.derive_traffic))

    together = parse_captures(named, store.settings)

    assert together == [parse_captures([each], store.settings)[0] for each in named]
    assert {"ranks" in parsed.database_rows for parsed in together} == {True, False}


def failing_on_rank_1(stage, capture):
    if capture.facts.get("rank") == 1:
        raise ValueError("planted")
    stage(capture)
