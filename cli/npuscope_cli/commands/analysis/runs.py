"""npuscope runs"""

import sys
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from npuscope_cli.options import DataDirOption, JsonOption, ServerOption
from npuscope_cli.serving.options import duration_option, size_option

if TYPE_CHECKING:
    from npuscope.v1.run_pb2 import Run

app = typer.Typer(name="runs", help="List, describe and delete stored runs.", no_args_is_help=True)


@app.command("list")
def list_runs(
    name_contains: Annotated[str, typer.Option(metavar="TEXT", help="Only runs whose name holds this.")] = "",
    on_host: Annotated[str, typer.Option(metavar="HOST", help="Only runs with a capture from this host.")] = "",
    since: Annotated[float | None, duration_option("Only runs captured within this long.")] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Go on, with a line for each run that changes.")] = False,
    as_json: JsonOption = False,
    data_dir: DataDirOption = None,
    server: ServerOption = None,
) -> None:
    """List the runs, the newest first."""
    from npuscope.v1.parser_pb2 import ListRunsResponse
    from npuscope_cli.mesh import open_mesh
    from npuscope_cli.output import print_json, print_table

    since_ns = time.time_ns() - int(since * 1e9) if since else None
    conditions = {"name_contains": name_contains, "host": on_host, "since_ns": since_ns}
    with open_mesh(data_dir, server, must_exist=True) as mesh:
        if watch:
            _print_each(mesh.client.watch_runs(**conditions), as_json=as_json)
        elif as_json:
            print_json(ListRunsResponse(runs=mesh.client.runs(**conditions)))
        else:
            print_table(["Run", "Ranks", "Captured (UTC)"], map(_cells, mesh.client.runs(**conditions)))


@app.command()
def show(
    name: Annotated[str, typer.Argument(help="The run.", show_default="the newest")] = "",
    as_json: JsonOption = False,
    data_dir: DataDirOption = None,
    server: ServerOption = None,
) -> None:
    """Describe a run's ranks and input problems."""
    from npuscope.rpc.fields import field_or_none
    from npuscope.v1.parser_pb2 import GetRunRequest
    from npuscope_cli.mesh import open_mesh
    from npuscope_cli.output import print_json, print_table

    with open_mesh(data_dir, server, must_exist=True) as mesh:
        found = mesh.client.parser.GetRun(GetRunRequest(run=name))
    if as_json:
        print_json(found)
        return
    optional = ("host", "device_id", "level")
    rows = [
        (capture.rank, capture.path, *(field_or_none(capture, key) for key in optional)) for capture in found.captures
    ]
    print_table(["Rank", "Capture", "Host", "Device", "Level"], rows, found.run.name)
    if found.coverage.problems:
        print_table(["File", "Problem"], [(problem.path, problem.message) for problem in found.coverage.problems])


@app.command()
def delete(
    name: Annotated[str, typer.Argument(help="The run.")], data_dir: DataDirOption = None, server: ServerOption = None
) -> None:
    """Delete a run from the store. The job's own files stay."""
    from npuscope.v1.parser_pb2 import DeleteRunRequest
    from npuscope_cli.mesh import open_mesh

    with open_mesh(data_dir, server, must_exist=True) as mesh:
        mesh.client.parser.DeleteRun(DeleteRunRequest(run=name))


@app.command()
def prune(
    retain_for: Annotated[float | None, duration_option("Delete runs unchanged for this long.", deletes=True)] = None,
    retain_size: Annotated[int | None, size_option("Delete the oldest runs beyond this size.", deletes=True)] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only name the runs that would go.")] = False,
    data_dir: DataDirOption = None,
) -> None:
    """Free space in a local store. Without a limit, only what killed commands left behind goes."""
    from contextlib import closing

    from npuscope.escaping import printable
    from npuscope_cli.mesh import open_store
    from npuscope_parser.receiving.cleaning import clean, expired_runs
    from npuscope_parser.receiving.settings import Retention

    retention = Retention(retain_for, retain_size, counts_local_captures=True)
    with closing(open_store(data_dir, must_exist=True)) as store:
        names = list(expired_runs(store, retention)) if dry_run else clean(store, retention)
    for name in names:
        typer.echo(f"{'Would delete' if dry_run else 'Deleted'} {printable(name)}")
    if not names:
        typer.echo("No run is past the limits.")


def _print_each(runs: Iterable[Run], *, as_json: bool) -> None:
    from npuscope.escaping import printable
    from npuscope_cli.output import print_json

    for run in runs:
        if as_json:
            print_json(run)
        else:
            print(*map(printable, _cells(run)), sep="\t")
        sys.stdout.flush()


def _cells(run: Run) -> tuple[str, str, str]:
    rank_count = f"{run.rank_count} so far" if run.arriving else str(run.rank_count)
    return run.name, rank_count, _utc(run.start_ns) if run.HasField("start_ns") else "-"


def _utc(time_ns: int) -> str:
    return f"{datetime.fromtimestamp(time_ns // 10**9, UTC):%Y-%m-%d %H:%M:%S}"
