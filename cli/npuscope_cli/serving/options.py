"""Options of the commands that stay running."""

import enum
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from npuscope.rpc.server import Listening

ANY_PORT = "127.0.0.1:0"
_QUANTITY = re.compile(r"\s*(?P<number>[0-9]{1,15}(\.[0-9]{1,9})?)\s*(?P<unit>[a-z]*)\s*")
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3_600, "d": 86_400}
_LONGEST_S = 3_650 * 86_400
_BYTES = {"": 1, "b": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for ending, base in (("", 1_000), ("b", 1_000), ("i", 1_024), ("ib", 1_024))
}


class LogLevel(enum.StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def duration(text: str | float) -> float:
    match = _QUANTITY.fullmatch(str(text).lower())
    seconds = float(match["number"]) * _SECONDS.get(match["unit"], 0) if match else 0
    if not 0 < seconds <= _LONGEST_S:
        raise typer.BadParameter(f"{text!r} is no duration; give one above 0, such as 30s, 10m, 12h or 7d")
    return seconds


def size(text: str | int) -> int:
    match = _QUANTITY.fullmatch(str(text).lower().removesuffix("/s"))
    if not (match and (size_bytes := int(float(match["number"]) * _BYTES.get(match["unit"], 0)))):
        raise typer.BadParameter(f"{text!r} is no size; give bytes, such as 50MB or 2TiB")
    return size_bytes


def duration_with_unit(text: str | float) -> float:
    """For an option that deletes, where 30 may be meant as days and 6m as months."""
    if isinstance(text, str) and _unit(text) not in ("s", "min", "h", "d"):
        raise typer.BadParameter(f"{text!r} needs the unit s, min, h or d, as in 30d")
    return duration(text)


def size_with_unit(text: str) -> int:
    """For an option that deletes, where 500 may be meant as gigabytes."""
    if not _unit(text):
        raise typer.BadParameter(f"{text!r} needs a unit, as in 500GB or 2TiB")
    return size(text)


def _unit(text: str) -> str | None:
    return match["unit"] if (match := _QUANTITY.fullmatch(text.lower())) else None


def duration_option(description: str, *, deletes: bool = False, **settings: Any) -> Any:
    parser = duration_with_unit if deletes else duration
    return typer.Option(parser=parser, metavar="DURATION", help=description, **settings)


def size_option(description: str, *, deletes: bool = False, **settings: Any) -> Any:
    return typer.Option(parser=size_with_unit if deletes else size, metavar="SIZE", help=description, **settings)


def file_option(description: str, panel: str) -> Any:
    return typer.Option(exists=True, dir_okay=False, metavar="FILE", help=description, rich_help_panel=panel)


def secret_file_option(description: str, panel: str) -> Any:
    """Its reader refuses a missing file. Typer would quote the path, which may be the secret itself."""
    return typer.Option(metavar="FILE", help=description, rich_help_panel=panel)


LISTENING = "Listening"
MetricsOption = Annotated[
    str, typer.Option(metavar="HOST:PORT", help="Where to serve /metrics and /healthz.", rich_help_panel=LISTENING)
]
TlsCertOption = Annotated[Path | None, file_option("This server's certificate chain, as PEM.", LISTENING)]
TlsKeyOption = Annotated[Path | None, secret_file_option("Its private key, as PEM.", LISTENING)]
ClientCaOption = Annotated[Path | None, file_option("Require client certificates from this authority.", LISTENING)]
TokensOption = Annotated[Path | None, secret_file_option("Accepted tokens: a role and a token a line.", LISTENING)]
InsecureOption = Annotated[
    bool,
    typer.Option("--insecure", help="Go beyond loopback without TLS or credentials.", rich_help_panel=LISTENING),
]
LogLevelOption = Annotated[LogLevel, typer.Option(case_sensitive=False, help="The least that is logged.")]


def listening(
    address: str,
    metrics_address: str,
    tls_cert: Path | None,
    tls_key: Path | None,
    client_ca: Path | None,
    tokens_file: Path | None,
    insecure: bool,
) -> Listening:
    from npuscope.environment import read_setting
    from npuscope.rpc.access import Security, parse_local_users
    from npuscope.rpc.address import Address
    from npuscope.rpc.server import Listening

    local_users = parse_local_users(read_setting("LOCAL_USERS") or "")
    security = Security(tls_cert, tls_key, client_ca, tokens_file, insecure, local_users)
    return Listening(Address.parse(address), Address.parse(metrics_address), security)
