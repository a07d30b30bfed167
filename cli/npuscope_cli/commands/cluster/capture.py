"""npuscope capture"""

from typing import Annotated

import typer

from npuscope.errors import NpuscopeError
from npuscope_cli.options import AdvisorOption, FullOption, JsonOption, Lang, LangOption, OutOption, TunerOption
from npuscope_cli.serving.options import duration_option

app = typer.Typer()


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
    from npuscope.v1.nodes_pb2 import CaptureOrder
    from npuscope_cli.ordering import describe_shortfall, run_order
    from npuscope_cli.report import show_report
    from npuscope_cli.report.files import remove_report_files

    if out:
        remove_report_files(out)
    timeout_ns = max(int(timeout * 1e9), 1)
    order = CaptureOrder(job=job, run=run, step_count=steps, start_step=start_step, raw=raw, timeout_ns=timeout_ns)
    with Client.connect(server, tuner, advisor) as client:
        order = run_order(client, order)
        if order.arrived_rank_count:
            show_report(client, order.run, lang=lang, as_json=as_json, out=out, full=full)
    if order.state != CaptureOrder.STATE_SUCCEEDED:
        raise NpuscopeError(describe_shortfall(order))
