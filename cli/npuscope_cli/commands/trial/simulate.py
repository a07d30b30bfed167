"""`npuscope simulate`: writes the captures of a simulated cluster."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from npuscope.errors import InvalidInputError

if TYPE_CHECKING:
    from npuscope_simulator import Fault

app = typer.Typer()

FAULT_HELP = (
    "A fault to plant, such as slow-compute:5 or slow-link:0,1:0.3; repeat for several. KIND is slow-compute, "
    "dataloader, gc, host, slow-link, stage-imbalance, workload-imbalance, unprofiled-rank, hot-expert, slow-cpu "
    "or slow-network. COST is the fraction of a step that it adds, 0.2 by default."
)
# The dp, tp and pp of each framework, where the options leave them open.
DEFAULT_SHAPES = {"megatron": (4, 2, 2), "fsdp": (8, 1, 1), "vllm": (1, 8, 1)}


def _kind(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Kind of job")


def _flaw(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Flaws of a real cluster")


@app.command()
def simulate(
    out: Annotated[Path, typer.Argument(help="A new or empty folder for the captures.")],
    dp: Annotated[int | None, typer.Option(help="Data-parallel size: 4, or 8 for fsdp and 1 for vllm.")] = None,
    tp: Annotated[int | None, typer.Option(help="Tensor-parallel size: 2, or 1 for fsdp and 8 for vllm.")] = None,
    pp: Annotated[int | None, typer.Option(help="Pipeline stages: 2, or 1 for fsdp and vllm.")] = None,
    steps: Annotated[int, typer.Option(help="Profiled steps.")] = 3,
    micro_batches: Annotated[int, typer.Option(help="Micro-batches in a step.")] = 4,
    layers: Annotated[int, typer.Option(help="Transformer layers on each stage.")] = 2,
    fault: Annotated[list[str] | None, typer.Option(metavar="KIND:RANKS[:COST]", help=FAULT_HELP)] = None,
    fault_period: Annotated[
        int, typer.Option(metavar="N", help="Slow devices and host pauses strike only in every Nth step.")
    ] = 1,
    uncaptured: Annotated[str, typer.Option(metavar="RANKS", help="Ranks to leave out, such as 3,7.")] = "",
    seed: Annotated[int, typer.Option(help="The same seed gives the same files.")] = 0,
    noise: Annotated[float, typer.Option(help="Relative spread of kernel durations.")] = 0.03,
    clock_offset_us: Annotated[int, typer.Option(help="The most that a host's clock is off.")] = 50_000,
    level: Annotated[int, typer.Option(help="Profiler level, 0 or 1.")] = 1,
    step_markers: Annotated[bool | None, typer.Option(help="Whether the job marks its steps; all but vllm do.")] = None,
    pipeline_style: Annotated[
        Literal["batched", "send-receive"], typer.Option(help="The ops between stages.")
    ] = "batched",
    gradient_sync: Annotated[
        Literal["overlapped", "blocking"], typer.Option(help="Reduce gradients during the backward pass, or after.")
    ] = "overlapped",
    counters_per_kernel: Annotated[int, typer.Option(min=0, max=100, help="Counter samples in the trace.")] = 1,
    raw: Annotated[bool, typer.Option("--raw", help="Write the profiler's raw files, not its text export.")] = False,
    framework: Annotated[Literal["megatron", "fsdp", "vllm"], _kind("What runs the job.")] = "megatron",
    ep: Annotated[int, _kind("Expert-parallel size; above 1, the model is a mixture of experts.")] = 1,
    fused_dispatch: Annotated[bool, _kind("Kernels carry tokens to the experts, instead of alltoallv.")] = False,
    fused_matmuls: Annotated[bool, _kind("Matmul kernels do the tensor-parallel collectives.")] = False,
    graph: Annotated[bool, _kind("vllm replays the model as a graph.")] = False,
    runs_ahead: Annotated[bool, _kind("The host does not wait for the device at a step's end.")] = False,
    device_spread: Annotated[float, _flaw("The most that a healthy device's speed is off, such as 0.02.")] = 0,
    token_spread: Annotated[float, _flaw("Relative spread of a replica's tokens in a step, such as 0.03.")] = 0,
    outlier_share: Annotated[float, _flaw("Share of kernels, launches and transfers that take far longer.")] = 0,
    clock_drift_ppm: Annotated[float, _flaw("The most that a host's clock gains or loses.")] = 0,
    uneven_ends: Annotated[bool, _flaw("A rank leaves a collective when its own links are done.")] = False,
    late_starts: Annotated[str, _flaw("Ranks whose capture starts a step later.", "RANKS")] = "",
    late_stops: Annotated[str, _flaw("Ranks whose capture runs twice as long.", "RANKS")] = "",
) -> None:
    """Write the captures of a simulated training or serving job, with faults of your choice."""
    from rich.console import Console
    from rich.progress import Progress

    import npuscope_simulator as simulator
    from npuscope_cli.writing import writing_to

    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InvalidInputError(f"{out} is not an empty folder; name a new or empty one")
    default_dp, default_tp, default_pp = DEFAULT_SHAPES[framework]
    try:
        job = simulator.Job(
            dp=default_dp if dp is None else dp,
            tp=default_tp if tp is None else tp,
            pp=default_pp if pp is None else pp,
            steps=steps,
            micro_batches=micro_batches,
            layers=layers,
            seed=seed,
            noise=noise,
            host_clock_offset_ns=clock_offset_us * 1000,
            level=level,
            step_markers=framework != "vllm" if step_markers is None else step_markers,
            pipeline_style=simulator.PipelineStyle(pipeline_style),
            gradient_sync=simulator.GradientSync(gradient_sync),
            counters_per_kernel=counters_per_kernel,
            faults=tuple(_parse_fault(text, fault_period) for text in fault or []),
            uncaptured=_parse_ranks(uncaptured),
            framework=simulator.Framework(framework),
            ep=ep,
            fused_dispatch=fused_dispatch,
            fused_matmuls=fused_matmuls,
            graph=graph,
            runs_ahead=runs_ahead,
            device_spread=device_spread,
            token_spread=token_spread,
            outlier_share=outlier_share,
            clock_drift_ppm=clock_drift_ppm,
            uneven_ends=uneven_ends,
            late_starts=_parse_ranks(late_starts),
            late_stops=_parse_ranks(late_stops),
        )
        timeline = simulator.simulate(job)
    except InvalidInputError as error:
        raise typer.BadParameter(str(error)) from error
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Writing captures", total=len(job.captured_ranks))
        write = simulator.write_raw if raw else simulator.write_text
        with writing_to(out):
            captures = write(timeline, out, lambda: progress.advance(task))
    typer.echo(f"Wrote {len(captures)} of {job.world_size} ranks to {out}.")
    healthy = f", against {timeline.healthy_step_ns / 1e6:.1f} ms without faults" if job.faults else ""
    typer.echo(f"A step takes {timeline.mean_step_ns / 1e6:.1f} ms{healthy}.")


def _parse_fault(text: str, period: int) -> Fault:
    from npuscope_simulator import Fault, FaultKind

    name, _, rest = text.partition(":")
    ranks, _, cost = rest.partition(":")
    try:
        kind = FaultKind(name.strip().lower().replace("_", "-"))
    except ValueError:
        raise InvalidInputError(f"{name!r} is no kind of fault; choose from {', '.join(FaultKind)}") from None
    try:
        return Fault(kind, _parse_ranks(ranks), float(cost) if cost.strip() else Fault.cost, period)
    except ValueError:
        raise InvalidInputError(f"{cost!r} is no cost; give a fraction of a step, such as 0.2") from None


def _parse_ranks(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(rank) for rank in text.split(",") if rank.strip())
    except ValueError:
        raise InvalidInputError(f"{text!r} is no list of ranks; give numbers with commas, such as 0,1") from None
