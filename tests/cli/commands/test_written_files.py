import subprocess
import sys

import pytest


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("report.json", '{"run": "unit tests", "summary": "passed"}'),
        ("report.json", "[]"),
        ("report.json", "{"),
        ("report.html", "<title>My notes - npuscope</title>"),
    ],
)
def test_a_report_that_is_not_ours_stays(cli, profiles, tmp_path, name, content):
    out = tmp_path / "out"
    cli("analyze", profiles / "healthy", "--out", out)
    (out / name).write_text(content)
    before = contents(out)

    for arguments in (["analyze", profiles / "healthy"], ["analyze", tmp_path / "absent"], ["report"], ["demo"]):
        assert f"{out / name} is not a report of npuscope's" in cli(*arguments, "--out", out, status=1).stderr

    assert contents(out) == before


@pytest.fixture
def with_file_limit(cli, profiles, server):
    """Runs the command against a stored run, as a process that can write no file past a size."""
    cli("analyze", profiles / "healthy", "--server", server)

    def run(size_bytes, *arguments):
        # A preexec_fn would fork this process, which gRPC's threads do not survive.
        limited = f"import resource, runpy; resource.setrlimit(resource.RLIMIT_FSIZE, ({size_bytes},) * 2)"
        program = f"{limited}; runpy.run_module('npuscope_cli', run_name='__main__')"
        result = subprocess.run(
            [sys.executable, "-B", "-c", program, *arguments, "--server", server],
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 1
        return result.stderr

    return run


def test_a_failed_write_leaves_neither_report_file(cli, server, with_file_limit, tmp_path):
    out = tmp_path / "out"
    cli("report", "--out", out, "--server", server)

    message = with_file_limit((out / "report.json").stat().st_size, "report", "--out", out)

    assert message == f"npuscope: cannot write {out / 'report.html'}: File too large\n"
    assert list(out.iterdir()) == []


def test_a_failed_write_leaves_the_earlier_export(cli, server, with_file_limit, tmp_path):
    cli("export", tmp_path / "out", "--server", server)
    before = contents(tmp_path / "out")

    message = with_file_limit(1_000, "export", tmp_path / "out", "--step", "10")

    assert f"cannot write {tmp_path / 'out' / 'query'}" in message
    assert contents(tmp_path / "out") == before


def test_a_failed_trace_is_named(with_file_limit, tmp_path):
    file = tmp_path / "out" / "trace.json"

    assert with_file_limit(1_000, "trace", file) == f"npuscope: cannot write {file}: File too large\n"
    assert list(file.parent.iterdir()) == []


def test_a_folder_that_cannot_be_made_is_named(cli, profiles, tmp_path):
    (tmp_path / "file").touch()
    folder = tmp_path / "file" / "inside"

    assert f"cannot write {folder}: " in cli("analyze", profiles / "healthy", "--out", folder, status=1).stderr
    assert str(folder) in cli("analyze", profiles / "healthy", "--data-dir", folder, status=1).stderr
