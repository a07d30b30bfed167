"""npuscope serve"""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from npuscope_cli.options import DataDirOption
from npuscope_cli.serving import options
from npuscope_cli.serving.options import duration_option, file_option, size_option

app = typer.Typer()

_DEFAULT_PORTS = {"all": 50051, "parser": 50051, "tuner": 50052, "advisor": 50053}
_PARSER: dict[str, Any] = {"rich_help_panel": "Parser"}
_DELETES = _PARSER | {"deletes": True}


def _address_option(description: str) -> Any:
    return typer.Option(metavar="HOST:PORT", help=description, **_PARSER)


@app.command()
def serve(
    service: Annotated[Literal["parser", "tuner", "advisor", "all"], typer.Argument(help="all uses one port.")],
    data_dir: DataDirOption = None,
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Where to serve gRPC. Port 0 takes a free one, and logs it.",
            show_default="127.0.0.1:50051; the tuner 50052, the advisor 50053",
            rich_help_panel=options.LISTENING,
        ),
    ] = None,
    metrics_listen: options.MetricsOption = options.ANY_PORT,
    tls_cert: options.TlsCertOption = None,
    tls_key: options.TlsKeyOption = None,
    client_ca: options.ClientCaOption = None,
    tokens_file: options.TokensOption = None,
    insecure: options.InsecureOption = False,
    tuner: Annotated[str | None, _address_option("Pass calls on to this tuner.")] = None,
    advisor: Annotated[str | None, _address_option("Pass calls on to this advisor.")] = None,
    retain_for: Annotated[float | None, duration_option("Delete runs unchanged for this long.", **_DELETES)] = None,
    retain_size: Annotated[int | None, size_option("Delete the oldest runs beyond this size.", **_DELETES)] = None,
    abandon_after: Annotated[
        float, duration_option("Delete uploads stalled for this long.", show_default="24h", **_DELETES)
    ] = 86_400,
    clean_every: Annotated[float, duration_option("How often to look for what to delete.", **_PARSER)] = 60,
    max_capture_size: Annotated[
        int, size_option("The largest capture, before compression.", show_default="64GiB", **_PARSER)
    ] = 64 << 30,
    max_queue: Annotated[
        int, typer.Option(min=1, help="Waiting captures at which senders must wait.", rich_help_panel="Parser")
    ] = 1_000,
    lease: Annotated[float, duration_option("How soon a dead parser's work is taken up.", **_PARSER)] = 15,
    job_metrics_every: Annotated[
        float, duration_option("How often to look for new runs to measure.", rich_help_panel="Tuner")
    ] = 15,
    thresholds: Annotated[Path | None, file_option("A YAML file of thresholds, by rule.", "Advisor")] = None,
    log_level: options.LogLevelOption = options.LogLevel.INFO,
) -> None:
    """Run the parser, the tuner, the advisor, or all three."""
    from npuscope_cli.serving.lifetime import become_service, silence_grpc

    silence_grpc()
    address = listen or f"127.0.0.1:{_DEFAULT_PORTS[service]}"
    listening = options.listening(address, metrics_listen, tls_cert, tls_key, client_ca, tokens_file, insecure)
    wait_for_stop = become_service(log_level)

    from npuscope.store.settings import StoreSettings
    from npuscope_cli.serving.servers import EVERY_SERVICE, running_services
    from npuscope_cli.thresholds_file import read_thresholds
    from npuscope_parser.receiving.settings import ParserSettings, Retention

    retention = Retention(retain_for, retain_size, abandon_after)
    with running_services(
        EVERY_SERVICE if service == "all" else [service],
        StoreSettings.for_server(data_dir),
        listening,
        ParserSettings(max_capture_size, max_queue, lease, clean_every, retention),
        read_thresholds(thresholds) if thresholds else None,
        job_metrics_every,
        {"tuner": tuner, "advisor": advisor},
    ):
        wait_for_stop()
