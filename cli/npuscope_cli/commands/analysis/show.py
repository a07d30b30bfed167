"""npuscope show"""

import enum
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from npuscope_cli.options import (
    DataDirOption,
    JsonOption,
    Lang,
    LangOption,
    RunOption,
    ServerOption,
    StepOption,
    TunerOption,
)
from npuscope_cli.views.options import (
    MOST_RANK,
    ChipOption,
    NominalBandwidthOption,
    PathRankOption,
    RankOption,
    TopOption,
)

app = typer.Typer(name="show", help="Show one calculator's view of a stored run.", no_args_is_help=True)

Fields = dict[str, Any]


class Split(enum.StrEnum):
    TOTAL = "total"
    GROUP = "group"
    OP = "op"


class Hotspots(enum.StrEnum):
    COLLECTIVES = "collectives"
    KERNELS = "kernels"
    HOST_APIS = "host-apis"


SplitOption = Annotated[Split, typer.Option("--by", help="How finely to split the rows.")]
CriticalOption = Annotated[bool, typer.Option("--critical", help="Count only the critical path's top ops.")]
WalkedRankOption = Annotated[
    int | None, typer.Option(min=0, max=MOST_RANK, help="The rank to walk.", show_default="the lowest with kernels")
]


@dataclass(frozen=True)
class _Shared:
    """The options that every view takes."""

    run: RunOption = ""
    as_json: JsonOption = False
    lang: LangOption = Lang.EN
    data_dir: DataDirOption = None
    server: ServerOption = None
    tuner: TunerOption = None


def _view(rpc: str) -> Callable[[Callable[..., Fields]], None]:
    """Makes a command of a function that turns the view's own options into the fields of its request."""

    def register(to_fields: Callable[..., Fields]) -> None:
        own, common = inspect.signature(to_fields).parameters, inspect.signature(_Shared).parameters

        def command(**options: Any) -> None:
            shared = _Shared(**{name: options.pop(name) for name in common})
            _show(rpc, to_fields(**options), shared)

        command.__signature__ = inspect.Signature([*own.values(), *common.values()])  # type: ignore[attr-defined]
        command.__annotations__ = {}
        app.command(to_fields.__name__.replace("_", "-"), help=to_fields.__doc__)(command)

    return register


def _show(rpc: str, fields: Fields, shared: _Shared) -> None:
    from npuscope_cli.mesh import open_mesh
    from npuscope_cli.output import print_json
    from npuscope_cli.views.terminal import MOST_ROWS, print_view
    from npuscope_report.calculators import call, call_for_all

    fields |= {"run": shared.run, "language": shared.lang.in_api}
    with open_mesh(shared.data_dir, shared.server, shared.tuner, must_exist=True) as mesh:
        if shared.as_json:
            print_json(call_for_all(mesh.client, rpc, **fields))
        else:
            print_view(rpc, call(mesh.client, rpc, MOST_ROWS, **fields), shared.lang.in_api)


def _hardware(chip: str, nominal_bandwidths: list[str] | None) -> Any:
    from npuscope_cli.views.hardware import hardware

    return hardware(chip, nominal_bandwidths)


def _critical_ops(critical: bool, path_rank: int | None) -> Fields | None:
    return {"rank": path_rank} if critical or path_rank is not None else None


def _split(prefix: str, by: Split) -> str | None:
    return None if by is Split.TOTAL else f"{prefix}_{by.name}"


@_view("ListSteps")
def steps(step: StepOption = None) -> Fields:
    """Each rank's steps, split into compute, communication and idle time."""
    return {"step": step}


@_view("ListCommunication")
def communication(
    step: StepOption = None,
    rank: RankOption = None,
    by: SplitOption = Split.TOTAL,
    critical: CriticalOption = False,
    path_rank: PathRankOption = None,
    chip: ChipOption = "",
    nominal_bandwidths: NominalBandwidthOption = None,
) -> Fields:
    """Transit, wait and idle time, and traffic, by rank, group or op."""
    return {
        "step": step,
        "rank": rank,
        "split": _split("COMMUNICATION_SPLIT", by),
        "critical_ops": _critical_ops(critical, path_rank),
        "hardware": _hardware(chip, nominal_bandwidths),
    }


@_view("ListLinks")
def links(
    step: StepOption = None,
    by: SplitOption = Split.TOTAL,
    critical: CriticalOption = False,
    path_rank: PathRankOption = None,
    chip: ChipOption = "",
    nominal_bandwidths: NominalBandwidthOption = None,
) -> Fields:
    """The communication matrix."""
    return {
        "step": step,
        "split": _split("LINK_SPLIT", by),
        "critical_ops": _critical_ops(critical, path_rank),
        "hardware": _hardware(chip, nominal_bandwidths),
    }


@_view("ListGroups")
def groups(step: StepOption = None) -> Fields:
    """The communication groups and their members."""
    return {"step": step}


@_view("FindSlowRanks")
def slow_ranks(step: StepOption = None) -> Fields:
    """Which ranks the others wait for."""
    return {"step": step}


@_view("FindSlowLinks")
def slow_links(
    step: StepOption = None,
    critical: CriticalOption = False,
    path_rank: PathRankOption = None,
    chip: ChipOption = "",
    nominal_bandwidths: NominalBandwidthOption = None,
) -> Fields:
    """Links that are slower than like links, and how each transport is used."""
    return {
        "step": step,
        "critical_ops": _critical_ops(critical, path_rank),
        "hardware": _hardware(chip, nominal_bandwidths),
    }


@_view("GetCriticalPath")
def critical_path(step: StepOption = None, rank: WalkedRankOption = None, top: TopOption = 5) -> Fields:
    """One rank's critical path and its top communication ops."""
    return {"step": step, "rank": rank, "top_count": top}


@_view("GetParallelStrategy")
def strategy(step: StepOption = None) -> Fields:
    """The parallel mode, stages and places, with advice."""
    return {"step": step}


@_view("ListParallelTimes")
def parallel_times(step: StepOption = None, rank: RankOption = None) -> Fields:
    """The bubble, interval and stage times behind that advice."""
    return {"step": step, "rank": rank}


@_view("ListIterations")
def iterations(
    step: StepOption = None,
    rank: RankOption = None,
    model: Annotated[int | None, typer.Option(min=0, max=2**62, help="One model.", show_default="all")] = None,
) -> Fields:
    """Graph mode's compute, communication and stage time, and its communication ratio."""
    return {"step": step, "rank": rank, "model_id": model}


@_view("ListHotspots")
def hotspots(
    kind: Annotated[Hotspots, typer.Argument(help="What to rank.")],
    step: StepOption = None,
    by_name: Annotated[bool, typer.Option("--by-name", help="Tell calls apart by name and shapes.")] = False,
) -> Fields:
    """The costliest collectives, kernels or host APIs, with their spread over ranks."""
    return {"step": step, "kind": f"HOTSPOT_KIND_{kind.name}", "by_name": by_name}


@_view("ExplainIdle")
def idle(
    step: StepOption = None,
    rank: Annotated[
        int | None, typer.Option(min=0, max=MOST_RANK, help="The rank to explain.", show_default="the most idle")
    ] = None,
    top: TopOption = 10,
) -> Fields:
    """Why a device idles."""
    return {"step": step, "rank": rank, "top_count": top}


@_view("ListOverlaps")
def overlap(step: StepOption = None) -> Fields:
    """How well compute hides each parallel role's communication."""
    return {"step": step}


@_view("ListExpertLoads")
def experts(step: StepOption = None) -> Fields:
    """How evenly tokens reach the experts."""
    return {"step": step}


@_view("GetClockOffsets")
def clocks() -> Fields:
    """How far each rank's clock runs ahead."""
    return {}
