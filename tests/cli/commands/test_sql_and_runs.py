import csv
import io
from functools import partial

import pytest

from tests.support.command_line import command
from tests.support.planted import plant, span

NAMES = ["=1+1", "@SUM(A1)", "[bold]x[/bold]", "\x1b[2Jwipe", 'a,"b"\rc\nd', ":smile:"]


@pytest.fixture
def cli(store):
    plant(store, {0: {"kernels": [span(0, 1, name="old")]}}, "older")
    plant(store, {3: {"kernels": [span(n, n + 1, name=name) for n, name in enumerate(NAMES)]}}, "newer")
    return partial(command, store.settings.data_dir)


def rows(printed):
    return list(csv.reader(io.StringIO(printed.stdout, newline="")))


def test_a_pipe_gets_csv_of_the_newest_run_with_formulas_as_text(cli):
    printed = cli("sql", 'SELECT rank, name, -duration_ns AS "=minus", NULL AS blank FROM kernels ORDER BY start_ns')

    header, *found = rows(printed)
    assert header == ["rank", "name", "'=minus", "blank"]
    assert found == [["3", name, "-1000000", ""] for name in ["'=1+1", "'@SUM(A1)", *NAMES[2:]]]


def test_a_run_can_be_named(cli):
    assert rows(cli("sql", "SELECT name FROM kernels", "--run", "older")) == [["name"], ["old"]]
    assert cli("sql", "SELECT 1", "--run", "other", status=1).stderr == "npuscope: there is no run named other\n"


def test_a_terminal_shows_markup_and_escape_codes_as_text(cli):
    shown = cli("sql", "SELECT name FROM kernels", terminal_columns=80).stdout

    assert all(text in shown for text in ("=1+1", "[bold]x[/bold]", r"\x1b[2Jwipe", ":smile:"))
    assert "\x1b[2J" not in shown


def test_a_terminal_gets_the_first_rows_and_is_told_so(cli):
    printed = cli("sql", "FROM range(1000, 2000)", terminal_columns=80)

    assert ("1199" in printed.stdout, "1200" in printed.stdout) == (True, False)
    assert "first 200 rows" in printed.stderr


def test_tables_are_listed(cli):
    assert {"kernels", "step_times"} <= {name for (name,) in rows(cli("sql", "show tables"))}


def test_the_models_views_can_be_queried(cli):
    assert rows(cli("sql", "SELECT rank, computing_ns FROM step_times"))[1] == ["3", str(len(NAMES) * 1_000_000)]


@pytest.mark.parametrize("query", ["SELEC 1", "SELECT absent FROM kernels", "SELECT name::INT FROM kernels"])
def test_a_wrong_query_gets_one_line(cli, query):
    assert len(cli("sql", query, status=1).stderr.splitlines()) == 1


def test_an_error_shows_escape_codes_as_text(cli):
    assert r"\x1b[2Jwipe" in cli("sql", "SELECT name::INT FROM kernels WHERE name LIKE '%wipe'", status=1).stderr


def test_runs_are_listed_shown_and_deleted(cli):
    assert [run["name"] for run in cli("runs", "list", "--json").json["runs"]] == ["newer", "older"]
    assert "2023-11-14 22:13:20" in cli("runs", "list").stdout
    assert "rank3" in cli("runs", "show").stdout

    cli("runs", "delete", "newer")

    assert cli("runs", "show", "--json").json["run"]["name"] == "older"
    assert "no run named newer" in cli("runs", "delete", "newer", status=1).stderr


@pytest.mark.parametrize("arguments", [["sql", "SELECT 1"], ["report"], ["runs", "show"]])
def test_an_empty_store_says_so(store, arguments):
    assert command(store.settings.data_dir, *arguments, status=1).stderr == "npuscope: the store holds no run yet\n"


@pytest.mark.parametrize("columns", [None, 200])
def test_times_that_python_cannot_hold_are_printed(cli, columns):
    query = "SELECT make_timestamp_ns(start_ns + 7) AS a, [a], 'infinity'::DATE, now() FROM kernels ORDER BY start_ns"

    assert "2023-11-14 22:13:20.000000007" in cli("sql", query, terminal_columns=columns).stdout


def test_an_unknown_table_gets_the_names_of_ours(cli):
    message = cli("sql", "SELECT * FROM kernel", status=1).stderr

    assert "no table named kernel; the tables are" in message
    assert " kernels, " in message
