"""The entry point: gathers the commands and turns errors into exit codes."""

import atexit
import gc
import io
import os
import sys
from typing import Any

from npuscope.errors import NpuscopeError
from npuscope.plugins import declared_in
from npuscope_cli import commands

# Imports make many thousand objects that all live on, and Python would search them for garbage every 700.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def tune_process() -> None:
    """Must run before NumPy and Arrow are imported."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Spares the interpreter that search at its exit too.
    atexit.register(gc.freeze)
    # Else NumPy's idle threads spin for a tenth of a second on every core, in each process that imports it.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Arrow's own allocator holds on to freed memory that DuckDB and NumPy could use.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def main() -> None:
    tune_process()
    # Each helper process imports this module too, and has no use for Typer.
    import typer

    app = typer.Typer(
        help="Find out why a job on an Ascend NPU cluster is slow.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for command_app in declared_in(commands, "app", typer.Typer):
        app.add_typer(command_app)
    root = typer.main.get_group(app)
    _read_options_from_environment(root)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        root(prog_name="npuscope")
    except (NpuscopeError, OSError) as error:
        from npuscope_cli.output import printable

        sys.exit(f"npuscope: {printable(' '.join(str(error).split()))}")


def _read_options_from_environment(command: Any) -> None:
    """Every option `--some-name` can also be given as NPUSCOPE_SOME_NAME."""
    for parameter in command.params:
        if parameter.param_type_name == "option":
            parameter.envvar = "NPUSCOPE_" + max(parameter.opts, key=len).lstrip("-").replace("-", "_").upper()
    for child in getattr(command, "commands", {}).values():
        _read_options_from_environment(child)
