"""npuscope collect"""

import os
import socket
import threading
from collections import Counter
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from npuscope.errors import InvalidInputError, NotFoundError
from npuscope_cli.checking.options import JobPythonOption
from npuscope_cli.options import usable_run_name
from npuscope_cli.serving import options
from npuscope_cli.serving.options import duration_option, file_option, secret_file_option, size_option

if TYPE_CHECKING:
    from npuscope.client import Client
    from npuscope_collector.settings import CollectorSettings

app = typer.Typer()

_CONNECTING, _WATCHING, _ON_DEMAND = "Connecting", "Watching", "Capture on demand"


@app.command()
def collect(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Folders that jobs write captures to.")],
    server: Annotated[str, typer.Option(metavar="HOST:PORT", help="The parser.")],
    once: Annotated[bool, typer.Option("--once", help="Ship what is there, and exit once it is parsed.")] = False,
    run: Annotated[
        str | None, typer.Option(help="The run to join.", show_default="by folder and time", callback=usable_run_name)
    ] = None,
    node: Annotated[str | None, typer.Option(help="This collector's name.", show_default="the host's")] = None,
    rank_table: Annotated[Path | None, typer.Option(help="The job's hccl.json.", show_default="the nearest")] = None,
    bandwidth: Annotated[int | None, size_option("The most to send in a second, such as 20MB.")] = None,
    delete_shipped: Annotated[
        bool, typer.Option("--delete-shipped", help="Delete each finished capture once it is parsed and stored.")
    ] = False,
    token_file: Annotated[Path | None, secret_file_option("A file that holds the token.", _CONNECTING)] = None,
    tls_ca: Annotated[Path | None, file_option("The authority behind the parser's certificate.", _CONNECTING)] = None,
    client_cert: Annotated[Path | None, file_option("This collector's certificate.", _CONNECTING)] = None,
    client_key: Annotated[Path | None, secret_file_option("Its private key.", _CONNECTING)] = None,
    interval: Annotated[float, duration_option("How often to look.", rich_help_panel=_WATCHING)] = 2,
    quiet_period: Annotated[
        float, duration_option("How long a finished capture must stay unchanged.", rich_help_panel=_WATCHING)
    ] = 5,
    partial_after: Annotated[
        float, duration_option("How long an unfinished one must, to go as partial.", rich_help_panel=_WATCHING)
    ] = 1_800,
    data_dir: Annotated[
        Path | None,
        typer.Option(
            help="Where to note what is shipped.", show_default="~/.local/share/npuscope", rich_help_panel=_WATCHING
        ),
    ] = None,
    config_dir: Annotated[
        Path | None,
        typer.Option(help="Holds each job's PROF_CONFIG_PATH, named for the job.", rich_help_panel=_ON_DEMAND),
    ] = None,
    job: Annotated[
        str | None, typer.Option(help="The one job whose PROF_CONFIG_PATH is --config-dir.", rich_help_panel=_ON_DEMAND)
    ] = None,
    job_capture_dir: Annotated[
        Path | None, typer.Option(help="The first DIR as jobs see it, if that differs.", rich_help_panel=_ON_DEMAND)
    ] = None,
    check_devices: Annotated[
        str, typer.Option(metavar="DEVICES", help="Devices that `npuscope check` may use, such as npu:0-7.")
    ] = "",
    job_python: JobPythonOption = "",
    listen: Annotated[
        str,
        typer.Option(metavar="HOST:PORT", help="Where to serve health and status.", rich_help_panel=options.LISTENING),
    ] = options.ANY_PORT,
    metrics_listen: options.MetricsOption = options.ANY_PORT,
    tls_cert: options.TlsCertOption = None,
    tls_key: options.TlsKeyOption = None,
    client_ca: options.ClientCaOption = None,
    tokens_file: options.TokensOption = None,
    insecure: options.InsecureOption = False,
    log_level: options.LogLevelOption = options.LogLevel.INFO,
) -> None:
    """Ship the captures under DIR to a parser, as they finish."""
    from npuscope_cli.serving.lifetime import become_service, silence_grpc

    silence_grpc()
    from npuscope.check.names import parse_devices, require_host_numbering
    from npuscope.client import Client
    from npuscope.rpc.channel import Credentials, read_token
    from npuscope_collector.settings import CollectorSettings

    credentials = Credentials(read_token(token_file), tls_ca, client_cert, client_key, insecure)
    settings = CollectorSettings(
        folders=folders if once else _watchable(folders),
        node=node or socket.gethostname(),
        run=run or "",
        rank_table=rank_table,
        bytes_per_s=bandwidth,
        delete_shipped=delete_shipped,
        interval_s=interval,
        quiet_s=quiet_period,
        partial_after_s=partial_after,
        devices=parse_devices([check_devices]),
    )
    if once:
        with Client.connect(server, credentials=credentials) as client:
            ship_once(client, settings)
        return

    from npuscope.rpc.server import serve
    from npuscope_collector.watching.agent import running_collector
    from npuscope_collector.watching.ledger import Ledger
    from npuscope_collector.watching.profiler_config import Jobs

    require_host_numbering(settings.devices)
    if job and not config_dir:
        raise typer.BadParameter("--job needs --config-dir, the job's PROF_CONFIG_PATH")
    jobs = Jobs(config_dir, job_capture_dir or settings.folders[0], job) if config_dir else None
    listening = options.listening(listen, metrics_listen, tls_cert, tls_key, client_ca, tokens_file, insecure)
    wait_for_stop = become_service(log_level)
    ledger_file, check_waiting = _ledger_file(data_dir, folders), threading.Event()
    with (
        closing(Ledger(ledger_file, f"{server} {settings.run}")) as ledger,
        Client.connect(server, credentials=credentials) as client,
        running_collector(client, settings, ledger, jobs, check_waiting) as service,
        serve([service], listening) as bound,
        _checker(client, settings, str(bound.address), ledger_file.parent, job_python, check_waiting),
    ):
        wait_for_stop()


def _checker(
    client: Client, settings: CollectorSettings, address: str, data_dir: Path, python: str, asked: threading.Event
) -> AbstractContextManager[None]:
    """A collector that offers no device is spared NumPy."""
    if not settings.devices:
        return nullcontext()
    from npuscope.workers.runner import configured_roles
    from npuscope_collector.checking.checker import CheckerSettings, running_checker

    own = CheckerSettings(settings.node, settings.devices, address, data_dir, configured_roles(), python)
    return running_checker(client, own, asked)


def ship_once(client: Client, settings: CollectorSettings) -> list[str]:
    """Says on stderr what became of the captures, and returns their runs."""
    from npuscope_cli.output import plain
    from npuscope_cli.progress import progress_bar
    from npuscope_collector.once import collect_once

    counts: Counter[str] = Counter()
    for folder in settings.folders:
        with progress_bar("Shipping captures") as progress:
            collected = collect_once(client, folder, settings, progress)
        counts.update(collected.runs)
        for problem in collected.problems:
            typer.echo(plain(f"{problem.path} {problem.message}").plain, err=True)
    for run, count in counts.items():
        typer.echo(plain(f"Shipped {count} capture{'s' * (count != 1)} to run {run}.").plain, err=True)
    return list(counts)


def _watchable(folders: list[Path]) -> list[Path]:
    if absent := [folder for folder in folders if not folder.is_dir()]:
        raise NotFoundError(f"{absent[0]} is not a folder")
    return list(dict.fromkeys(Path(os.path.abspath(folder)) for folder in folders))  # noqa: PTH100 (as discovery does)


def _ledger_file(data_dir: Path | None, folders: list[Path]) -> Path:
    from npuscope.store.settings import default_data_dir

    home = data_dir or default_data_dir()
    if any(home.resolve().is_relative_to(folder.resolve()) for folder in folders):
        raise InvalidInputError(
            f"{home} is inside a watched folder, which is never written to; give another --data-dir"
        )
    return home / "collector.db"
