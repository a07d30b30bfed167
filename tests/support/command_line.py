"""Runs the npuscope command and its parses in this process, which saves their start-up time."""

import io
import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

import pytest

from npuscope.workers.in_process import InProcessRunner
from npuscope_cli.main import main
from npuscope_parser.parsing import prefetch


@dataclass(frozen=True)
class Printed:
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def command(data_dir, *arguments, status=0, terminal_columns=None):
    stdout, stderr = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="", write_through=True), io.StringIO()
    stdout.isatty = lambda: terminal_columns is not None
    environment = {"NPUSCOPE_DATA_DIR": str(data_dir), "COLUMNS": str(terminal_columns or 200), "TERM": "xterm"}
    with (
        patch.dict(os.environ, environment),
        patch.object(sys, "argv", ["npuscope", *map(str, arguments)]),
        patch.object(prefetch, "_start_workers", lambda _: InProcessRunner()),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    code = ending.value.code
    if isinstance(code, str):
        print(code, file=stderr)
        code = 1
    assert code == status, stderr.getvalue()
    return Printed(stdout.buffer.getvalue().decode(), stderr.getvalue())
