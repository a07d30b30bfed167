"""The entry point: gathers the commands and turns errors into exit codes."""

import atexit
import gc
import io
import os
import sys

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
    # A worker process would look for its first modules in the current folder, which may hold anyone's files.
    os.environ["PYTHONSAFEPATH"] = "1"
    # Arrow's own allocator holds on to freed memory that DuckDB and NumPy could use.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def main() -> None:
    tune_process()
    # Each worker process imports this module too, and has no use for Typer.
    import typer

    from npuscope_cli.parameters import apply_common_rules

    app = typer.Typer(
        help="Find out why a job on an Ascend NPU cluster is slow.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )

    @app.callback()
    def options(
        version: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
    ) -> None:
        pass

    for command_app in declared_in(commands, "app", typer.Typer):
        app.add_typer(command_app)
    root = typer.main.get_group(app)
    apply_common_rules(root)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        root(prog_name="npuscope")
    except (NpuscopeError, OSError) as error:
        from npuscope.escaping import printable

        sys.exit(f"npuscope: {printable(' '.join(str(error).split()))}")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"npuscope {version('npuscope')}")
        sys.exit(0)
