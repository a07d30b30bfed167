"""Options that several commands share."""

import enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from npuscope.runs.names import RUN_NAME_RULE, is_run_name

if TYPE_CHECKING:
    from npuscope.v1.run_pb2 import Language


class Lang(enum.StrEnum):
    EN = "en"
    ZH = "zh"

    @property
    def in_api(self) -> Language.ValueType:
        from npuscope.v1.run_pb2 import Language

        return Language.ValueType(Language.Value(f"LANGUAGE_{self.name}"))


def usable_run_name(name: str | None) -> str | None:
    if name is not None and not is_run_name(name):
        raise typer.BadParameter(str(RUN_NAME_RULE))
    return name


def is_typed(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def _one_store(context: typer.Context, parameter: typer.CallbackParam, value: Any) -> Any:
    """A typed --data-dir rules out services. Typed options are read first, so those from the environment see it."""
    if not is_typed(context, "data_dir"):
        return value
    if typed := [name for name in _SERVICES if is_typed(context, name)]:
        raise typer.BadParameter(f"give either --data-dir or --{typed[0]}, as each says where the runs are")
    return None if parameter.name in _SERVICES else value


_SERVICES = ("server", "tuner", "advisor")
_WHERE = "Where the runs are"
RunOption = Annotated[str, typer.Option("--run", help="The run.", show_default="the newest")]
NewRunOption = Annotated[str | None, typer.Option("--run", callback=usable_run_name, help="A name for the run.")]
StepOption = Annotated[int | None, typer.Option("--step", min=0, max=2**62, help="One step.", show_default="all")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, with the API's field names.")]
LangOption = Annotated[Lang, typer.Option("--lang", help="The language of the prose.")]
OutOption = Annotated[
    Path | None, typer.Option("--out", file_okay=False, help="A folder for report.html and report.json.")
]
FullOption = Annotated[bool, typer.Option("--full", help="Fold nothing away in the terminal.")]
DataDirOption = Annotated[
    Path | None,
    typer.Option(
        "--data-dir",
        help="The store's folder.",
        show_default="~/.local/share/npuscope",
        callback=_one_store,
        rich_help_panel=_WHERE,
    ),
]
ServerOption = Annotated[
    str | None,
    typer.Option(
        "--server",
        metavar="HOST:PORT",
        help="The parser, or all services.",
        callback=_one_store,
        rich_help_panel=_WHERE,
    ),
]
TunerOption = Annotated[
    str | None,
    typer.Option(
        "--tuner", metavar="HOST:PORT", help="The tuner, if it runs apart.", callback=_one_store, rich_help_panel=_WHERE
    ),
]
AdvisorOption = Annotated[
    str | None,
    typer.Option(
        "--advisor",
        metavar="HOST:PORT",
        help="The advisor, if it runs apart.",
        callback=_one_store,
        rich_help_panel=_WHERE,
    ),
]
