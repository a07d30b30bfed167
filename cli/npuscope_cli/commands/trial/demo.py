"""npuscope demo"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from npuscope_cli.options import FullOption, JsonOption, Lang, LangOption, OutOption

app = typer.Typer()

_SLOW_RANK = 5
_RUN = "demo"


@app.command()
def demo(
    out: OutOption = None, as_json: JsonOption = False, lang: LangOption = Lang.EN, full: FullOption = False
) -> None:
    """Diagnose a simulated 16-rank job with a planted fault, through real services on loopback."""
    from npuscope.client import Client
    from npuscope.rpc.server import Listening
    from npuscope.store.settings import StoreSettings
    from npuscope.wording import milliseconds
    from npuscope_cli.commands.cluster.collect import ship_once
    from npuscope_cli.report import show_report
    from npuscope_cli.report.files import remove_report_files
    from npuscope_cli.serving.servers import EVERY_SERVICE, running_services
    from npuscope_collector.settings import CollectorSettings
    from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text

    if out:
        remove_report_files(out)
    _leave_own_settings()
    job = Job(dp=4, tp=2, pp=2, faults=(Fault(FaultKind.SLOW_COMPUTE, (_SLOW_RANK,)),))
    with TemporaryDirectory(prefix="npuscope-demo-") as folder:
        store, captures = StoreSettings(Path(folder, "store")), Path(folder, "captures")
        with running_services(EVERY_SERVICE, store, Listening()) as listening:
            typer.echo(f"Serving the parser, tuner and advisor on {listening.address}.", err=True)
            timeline = simulate(job)
            write_text(timeline, captures)
            typer.echo(f"Simulated {job.world_size} ranks (dp {job.dp}, tp {job.tp}, pp {job.pp}).", err=True)
            with Client.connect(str(listening.address)) as client:
                ship_once(client, CollectorSettings([captures], node=_RUN, run=_RUN))
                show_report(client, _RUN, lang=lang, as_json=as_json, out=out, full=full)
    cost = milliseconds(timeline.mean_step_ns - timeline.healthy_step_ns)
    planted = {
        Lang.EN: f"The planted fault, which the services were not told: rank {_SLOW_RANK} computes slowly, "
        f"and costs {cost} a step.",
        Lang.ZH: f"预设的故障（服务事先并不知道）：rank {_SLOW_RANK} 计算缓慢，每个 step 多耗时 {cost}。",
    }
    typer.echo(f"\n{planted[lang]}", err=as_json)


def _leave_own_settings() -> None:
    """Keeps the demo and its workers away from the user's database, bucket, broker and credentials."""
    for name in [name for name in os.environ if name.startswith("NPUSCOPE_")]:
        del os.environ[name]
