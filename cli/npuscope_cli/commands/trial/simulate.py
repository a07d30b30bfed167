"""`npuscope simulate`: writes the captures of a simulated cluster."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from npuscope.errors import InvalidInputError

if TYPE_CHECKING:
    from npuscope_simulator import Fault

app = typer.Typer()

FAULT_HELP = (
    "A fault to plant, such as slow-compute:5 or slow-link:0,1:0.3; repeat for several. KIND is slow-compute, "
    "dataloader, gc, host, slow-link, stage-imbalance, workload-imbalance or unprofiled-rank. COST is the fraction "
    "of a step that it adds, 0.2 by default."
)


@app.command()
def simulate(
    out: Annotated[Path, typer.Argument(help="A new or empty folder for the captures.")],
    dp: Annotated[int, typer.Option(help="Data-parallel size.")] = 4,
    tp: Annotated[int, typer.Option(help="Tensor-parallel size.")] = 2,
    pp: Annotated[int, typer.Option(help="Pipeline stages.")] = 2,
    steps: Annotated[int, typer.Option(help="Profiled steps.")] = 3,
    micro_batches: Annotated[int, typer.Option(help="Micro-batches in a step.")] = 4,
    layers: Annotated[int, typer.Option(help="Transformer layers on each stage.")] = 2,
    fault: Annotated[list[str] | None, typer.Option(metavar="KIND:RANKS[:COST]", help=FAULT_HELP)] = None,
    uncaptured: Annotated[str, typer.Option(metavar="RANKS", help="Ranks to leave out, such as 3,7.")] = "",
    seed: Annotated[int, typer.Option(help="The same seed gives the same files.")] = 0,
    noise: Annotated[float, typer.Option(help="Relative spread of kernel durations.")] = 0.03,
    clock_offset_us: Annotated[int, typer.Option(help="The most that a host's clock is off.")] = 50_000,
    level: Annotated[int, typer.Option(help="Profiler level, 0 or 1.")] = 1,
    step_markers: Annotated[bool, typer.Option(help="Whether the job marks its steps.")] = True,
    pipeline_style: Annotated[
        Literal["batched", "send-receive"], typer.Option(help="The ops between stages.")
    ] = "batched",
    gradient_sync: Annotated[
        Literal["overlapped", "blocking"], typer.Option(help="Reduce gradients during the backward pass, or after.")
    ] = "overlapped",
    counters_per_kernel: Annotated[int, typer.Option(min=0, max=100, help="Counter samples in the trace.")] = 1,
    raw: Annotated[bool, typer.Option("--raw", help="Write the profiler's raw files, not its text export.")] = False,
) -> None:
    """Write the captures of a simulated training job, with faults of your choice."""
    from rich.console import Console
    from rich.progress import Progress

    import npuscope_simulator as simulator
    from npuscope_cli.writing import writing_to

    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InvalidInputError(f"{out} is not an empty folder; name a new or empty one")
    try:
        job = simulator.Job(
            dp=dp,
            tp=tp,
            pp=pp,
            steps=steps,
            micro_batches=micro_batches,
            layers=layers,
            seed=seed,
            noise=noise,
            host_clock_offset_ns=clock_offset_us * 1000,
            level=level,
            step_markers=step_markers,
            pipeline_style=simulator.PipelineStyle(pipeline_style),
            gradient_sync=simulator.GradientSync(gradient_sync),
            counters_per_kernel=counters_per_kernel,
            faults=tuple(map(_parse_fault, fault or [])),
            uncaptured=_parse_ranks(uncaptured),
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


def _parse_fault(text: str) -> Fault:
    from npuscope_simulator import Fault, FaultKind

    name, _, rest = text.partition(":")
    ranks, _, cost = rest.partition(":")
    try:
        kind = FaultKind(name.strip().lower().replace("_", "-"))
    except ValueError:
        raise InvalidInputError(f"{name!r} is no kind of fault; choose from {', '.join(FaultKind)}") from None
    try:
        return Fault(kind, _parse_ranks(ranks), float(cost) if cost.strip() else Fault.cost)
    except ValueError:
        raise InvalidInputError(f"{cost!r} is no cost; give a fraction of a step, such as 0.2") from None


def _parse_ranks(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(rank) for rank in text.split(",") if rank.strip())
    except ValueError:
        raise InvalidInputError(f"{text!r} is no list of ranks; give numbers with commas, such as 0,1") from None
