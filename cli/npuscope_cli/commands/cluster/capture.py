"""npuscope capture"""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from npuscope.errors import NotFoundError, NpuscopeError, UnavailableError
from npuscope_cli.options import AdvisorOption, FullOption, JsonOption, Lang, LangOption, OutOption, TunerOption
from npuscope_cli.serving.options import duration_option

if TYPE_CHECKING:
    from npuscope.client import Client
    from npuscope.v1.nodes_pb2 import OrderCaptureResponse
    from npuscope.v1.run_pb2 import Coverage

app = typer.Typer()

_POLL_S = 0.5
# Where no capture states the job's size, only a pause shows that every rank has come.
_SETTLE_S = 30


@app.command()
def capture(
    job: Annotated[str, typer.Option(help="The job, as `npuscope nodes` lists it.")],
    steps: Annotated[int, typer.Option(min=1, max=1_000, help="Steps to record.")] = 3,
    raw: Annotated[bool, typer.Option("--raw", help="Skip the vendor's export on the nodes.")] = False,
    start_step: Annotated[
        int | None, typer.Option(min=1, max=2**62, help="A step still to come.", show_default="each rank's next")
    ] = None,
    run: Annotated[str, typer.Option(help="A name for the run.", show_default="the job and the time")] = "",
    timeout: Annotated[float, duration_option("How long to wait for the ranks.")] = 900,
    as_json: JsonOption = False,
    out: OutOption = None,
    lang: LangOption = Lang.EN,
    full: FullOption = False,
    server: Annotated[str, typer.Option(metavar="HOST:PORT", help="The parser, or all services.")] = "127.0.0.1:50051",
    tuner: TunerOption = None,
    advisor: AdvisorOption = None,
) -> None:
    """Profile a running job for a few steps, and say why it is slow."""
    from npuscope.client import Client
    from npuscope.v1.nodes_pb2 import CaptureOrder, OrderCaptureRequest
    from npuscope_cli.report import show_report
    from npuscope_cli.report.files import remove_report_files

    if out:
        remove_report_files(out)
    order = CaptureOrder(job=job, run=run, step_count=steps, start_step=start_step, raw=raw)
    with Client.connect(server, tuner, advisor) as client:
        placed = client.nodes.OrderCapture(OrderCaptureRequest(order=order))
        _say(f"Asked {len(placed.nodes)} node{'s' * (len(placed.nodes) != 1)} for run {placed.run}.")
        _wait_for_ranks(client, placed, timeout)
        show_report(client, placed.run, lang=lang, as_json=as_json, out=out, full=full)


def _wait_for_ranks(client: Client, placed: OrderCaptureResponse, timeout_s: float) -> None:
    from npuscope.v1.run_pb2 import Coverage
    from npuscope_cli.progress import progress_bar

    grew_at = started = time.monotonic()
    coverage = Coverage()
    with progress_bar("Waiting for ranks") as progress:
        while time.monotonic() - started < timeout_s:
            time.sleep(_POLL_S)
            count = len(coverage.ranks)
            try:
                coverage = _coverage(client, placed)
            except UnavailableError:
                continue
            grew_at = time.monotonic() if len(coverage.ranks) > count else grew_at
            if coverage.ranks:
                progress(len(coverage.ranks), len(coverage.ranks) + len(coverage.missing_ranks))
            is_size_sure = coverage.size_source == Coverage.SIZE_SOURCE_STATED or time.monotonic() - grew_at > _SETTLE_S
            if coverage.ranks and not coverage.missing_ranks and is_size_sure:
                return
    if not coverage.ranks:
        raise NotFoundError(
            f"no readable capture came in {timeout_s:g} s; check that the job is stepping, that it can write to the "
            f"watched folder, and `npuscope nodes`. Late captures will still join run {placed.run}"
        )
    _say(f"Stopped waiting after {timeout_s:g} s. Late captures will still join run {placed.run}.")


def _coverage(client: Client, placed: OrderCaptureResponse) -> Coverage:
    """Empty until a capture has come. Raises if every node has said that it could not start the profiler."""
    from npuscope.v1.parser_pb2 import GetRunRequest
    from npuscope.v1.run_pb2 import Coverage

    try:
        return client.parser.GetRun(GetRunRequest(run=placed.run)).coverage
    except NotFoundError:
        jobs = [(node.status.name, job) for node in client.collectors() for job in node.status.jobs]
    failures = [f"{node} {job.error}" for node, job in jobs if job.ordered_run == placed.run and job.error]
    if len(failures) >= len(placed.nodes):
        raise NpuscopeError(f"no node could start the profiler: {failures[0]}")
    return Coverage()


def _say(line: str) -> None:
    from npuscope_cli.output import plain

    typer.echo(plain(line).plain, err=True)
