import os
from importlib.metadata import version

import pytest

NOWHERE = "127.0.0.1:1"


def names(printed):
    return [run["name"] for run in printed.json["runs"]]


@pytest.fixture
def both_stores(cli, profiles, server, monkeypatch, tmp_path):
    """A run `job` here and on the server that the environment names. Gives the option for the local store."""
    cli("analyze", profiles / "healthy", "--run", "job")
    monkeypatch.setenv("NPUSCOPE_SERVER", server)
    monkeypatch.setenv("NPUSCOPE_TUNER", server)
    cli("analyze", profiles / "slow", "--run", "job")
    return "--data-dir", tmp_path / "store"


def test_a_typed_data_dir_beats_a_server_in_the_environment(cli, both_stores):
    assert (cli("report", "--json", *both_stores).json["causes"], len(cli("report", "--json").json["causes"])) == (
        [],
        1,
    )

    cli("runs", "delete", "job", *both_stores)

    assert (names(cli("runs", "list", "--json", *both_stores)), names(cli("runs", "list", "--json"))) == ([], ["job"])


def test_sql_asks_the_server_in_the_environment_unless_a_data_dir_is_typed(cli, both_stores):
    cli("runs", "delete", "job", *both_stores)

    assert cli("sql", "SELECT count(*) AS n FROM ranks").stdout == "n\n2\n"
    assert "no run yet" in cli("sql", "SELECT 1", *both_stores, status=1).stderr


@pytest.mark.parametrize("option", ["--server", "--tuner", "--advisor"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_data_dir_and_a_server_are_wrong_usage(cli, tmp_path, option, order):
    options = [f"--data-dir={tmp_path}", f"{option}={NOWHERE}"][::order]

    assert f"either --data-dir or {option}" in cli("report", *options, status=2).stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["report", "--out", ""],
        ["report", "--out="],
        ["runs", "list", "--data-dir", ""],
        ["runs", "delete", "job", "--server", ""],
        ["analyze", ""],
        ["export", ""],
        ["simulate", ""],
    ],
    ids=" ".join,
)
def test_an_unset_shell_variable_is_wrong_usage(cli, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)

    assert "it is empty" in cli(*arguments, status=2).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "arguments", [["report", "--run"], ["runs", "show"], ["compare", "job"], ["sql"]], ids=" ".join
)
def test_text_that_is_not_utf8_is_wrong_usage(cli, arguments):
    assert "not UTF-8" in cli(*arguments, "caf\udce9", status=2).stderr


def test_a_folders_name_need_not_be_utf8(cli, profiles, tmp_path):
    link = tmp_path / os.fsdecode(b"caf\xe9")
    link.symlink_to(profiles / "healthy")

    cli("compare", link, profiles / "slow")


@pytest.mark.parametrize(
    "arguments",
    [
        ["runs", "list"],
        ["runs", "delete", "job"],
        ["report"],
        ["sql", "SELECT 1"],
        ["show", "steps"],
        ["compare", "a", "b"],
        ["export", "out"],
        ["trace", "out.json"],
        ["check", "--show", "last"],
    ],
    ids=" ".join,
)
def test_reading_makes_no_store_in_a_mistyped_folder(cli, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)

    (line,) = cli(*arguments, "--data-dir", "typo", status=1).stderr.splitlines()

    assert "no store in typo" in line
    assert list(tmp_path.iterdir()) == []


def test_the_version_is_printed_only_on_request(cli, monkeypatch):
    monkeypatch.setenv("NPUSCOPE_VERSION", "1")

    assert cli("--version").stdout == f"npuscope {version('npuscope')}\n"
    assert cli("rules", "list", "--json").json["rules"]
