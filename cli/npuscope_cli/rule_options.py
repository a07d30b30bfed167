"""The options that choose and tune rules. They travel in the request, so they work against a server too."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from npuscope_cli.options import Lang

if TYPE_CHECKING:
    from npuscope.v1.advisor_pb2 import AdviseRequest

_PANEL = "Rules"
SelectOption = Annotated[
    list[str] | None,
    typer.Option("--select", metavar="RULE,...", help="Run only these rules or topics.", rich_help_panel=_PANEL),
]
IgnoreOption = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="RULE,...", help="Leave out these rules or topics.", rich_help_panel=_PANEL),
]
ThresholdsOption = Annotated[
    Path | None,
    typer.Option("--thresholds", metavar="FILE", help="A YAML file of thresholds, by rule.", rich_help_panel=_PANEL),
]


def advise_request(
    select: Sequence[str] | None = None,
    ignore: Sequence[str] | None = None,
    thresholds: Path | None = None,
    lang: Lang = Lang.EN,
    run: str = "",
) -> AdviseRequest:
    from npuscope.v1.advisor_pb2 import AdviseRequest
    from npuscope_cli.thresholds_file import read_thresholds

    return AdviseRequest(
        run=run,
        language=lang.in_api,
        select=rule_names(select),
        ignore=rule_names(ignore),
        thresholds=read_thresholds(thresholds) if thresholds else None,
    )


def rule_names(values: Sequence[str] | None) -> list[str]:
    """Names as users type them: in any case, with underscores or dashes, and apart by commas or spaces."""
    return " ".join(values or []).lower().replace("_", "-").replace(",", " ").split()
