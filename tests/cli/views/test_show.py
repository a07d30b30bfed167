import json
import tomllib
from importlib.resources import files

import pytest
from typer.testing import CliRunner

from npuscope.v1 import tuner_pb2
from npuscope.v1.diagnosis_pb2 import CauseKind
from npuscope.v1.hotspots_pb2 import IdleReason
from npuscope.v1.parallelism_pb2 import ParallelMode
from npuscope_cli.commands.analysis.show import app
from npuscope_cli.views.layouts import SECTIONS
from npuscope_simulator import Job, simulate, write_text
from tests.support.languages import english_lines
from tests.support.planted import at, plant, span

# Each view, with text that it shows for the simulated job.
VIEWS = {
    "steps": "Exposed",
    "communication --by op --critical --chip 910B": "Of nominal",
    "links --by group": "HCCS",
    "groups": "0, 2",
    "slow-ranks": "Wait",
    "slow-links --nominal-bandwidth 910b:hccs=28 --chip 910B": "No captured link was found",
    "critical-path --rank 1 --top 2": "hcom_allReduce",
    "strategy": "model",
    "parallel-times --rank 0": "Stage",
    "iterations": "Skipped iterations",
    "hotspots kernels --by-name": "Median",
    "hotspots host-apis": "Covers",
    "idle": "Its longest gaps",
    "overlap": "tp",
    "experts": "Skipped expert-load",
    "clocks": "Ahead by",
}


@pytest.fixture(scope="module")
def run(load, tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    write_text(simulate(Job(dp=2, tp=2, pp=1, steps=2, micro_batches=2, layers=1)), folder)
    return load(folder)


@pytest.fixture
def show(shared_store):
    def invoke(run, view, *options, status=0):
        where = ["--run", run.name, "--data-dir", str(shared_store.settings.data_dir)]
        result = CliRunner().invoke(app, [*view.split(), *options, *where], env={"COLUMNS": "250"})
        assert result.exit_code == status, result.exception
        return result.output

    return invoke


@pytest.mark.parametrize("view", VIEWS)
def test_each_view_prints_tables_and_json_with_its_coverage(show, run, view):
    text = show(run, view)
    assert VIEWS[view] in text
    assert "Covers ranks 0-3." in text
    assert json.loads(show(run, view, "--json"))["coverage"]["ranks"] == [0, 1, 2, 3]


@pytest.mark.parametrize("name", ["simulated", "pipeline-4rank", "rdma-2023"])
def test_no_view_has_english_left_in_chinese(show, run, load, data, name):
    shown = run if name == "simulated" else load(data / name)
    views = VIEWS if name == "simulated" else {view.split()[0] for view in VIEWS} - {"hotspots"}

    for view in [*views, "hotspots collectives", "links --chip 310"]:
        text = show(shown, view, "--lang", "zh")
        assert "涵盖 rank" in text
        assert english_lines(text) == [], view


def test_every_title_header_and_enum_value_has_its_chinese():
    sections = [section for each in SECTIONS.values() for section in each]
    labels = {label for section in sections for label in (section.title, *section.columns)}
    for prefix, enum in (("CAUSE_KIND_", CauseKind), ("IDLE_REASON_", IdleReason), ("PARALLEL_MODE_", ParallelMode)):
        labels |= {name.removeprefix(prefix).lower().replace("_", " ") for name in enum.keys()[1:]}

    untranslated = labels - tomllib.loads(files("npuscope_cli.views").joinpath("labels.toml").read_text("utf-8")).keys()

    assert untranslated == {"Rank", "Step", "Stage", "GB/s", "dp", "tp", "pp", "cp", "ep"}


def test_every_calculator_has_a_view():
    assert set(SECTIONS) == set(tuner_pb2.DESCRIPTOR.services_by_name["TunerService"].methods_by_name) - {"Diagnose"}


def test_every_view_works_on_a_bare_step_trace(show, shared_store):
    bare = plant(
        shared_store, {0: {"iterations": [{"model_id": 1, "iteration": 1, "start_ns": at(0), "end_ns": at(5)}]}}
    )
    for view in VIEWS:
        assert "Covers rank 0; the job's size is unknown." in show(bare, view.replace("--rank 1", ""))


def test_a_long_table_says_that_it_stops_and_json_has_every_row(show, shared_store):
    many = plant(shared_store, {0: {"kernels": [span(n, n + 1, name=f"k{n}") for n in range(150)]}})
    assert "A table stops at 100 rows" in show(many, "hotspots kernels")
    assert len(json.loads(show(many, "hotspots kernels", "--json"))["hotspots"]) == 150


def test_names_from_a_profile_stay_text(show, shared_store):
    odd = plant(shared_store, {0: {"kernels": [span(0, 1, name="[red]{0}\x1b[2J")]}})
    assert r"[red]{0}\x1b[2J" in show(odd, "hotspots kernels")


def test_a_malformed_rating_is_a_usage_error(show, run):
    assert "910B:HCCS=28" in show(run, "links --nominal-bandwidth HCCS=2,5", status=2)


def test_an_unknown_step_is_one_line_from_the_real_command(npuscope, shared_store, run):
    where = ["--run", run.name, "--data-dir", shared_store.settings.data_dir]
    result = npuscope("show", "communication", *where, status=1, NPUSCOPE_STEP="7")
    assert result.stderr == f"npuscope: run {run.name} has no step 7; it has steps 10 to 11\n"
