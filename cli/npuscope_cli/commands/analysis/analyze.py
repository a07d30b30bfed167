"""npuscope analyze, and npuscope report"""

from pathlib import Path
from typing import Annotated

import typer

from npuscope_cli.options import (
    AdvisorOption,
    DataDirOption,
    FullOption,
    JsonOption,
    Lang,
    LangOption,
    NewRunOption,
    OutOption,
    RunOption,
    ServerOption,
    TunerOption,
)
from npuscope_cli.rule_options import IgnoreOption, SelectOption, ThresholdsOption, advise_request
from npuscope_cli.step_option import StepsOption, step_range

app = typer.Typer()


@app.command()
def analyze(
    path: Annotated[Path, typer.Argument(help="A folder of captures.")],
    as_json: JsonOption = False,
    out: OutOption = None,
    run: NewRunOption = None,
    steps: StepsOption = None,
    lang: LangOption = Lang.EN,
    full: FullOption = False,
    select: SelectOption = None,
    ignore: IgnoreOption = None,
    thresholds: ThresholdsOption = None,
    data_dir: DataDirOption = None,
    server: ServerOption = None,
    tuner: TunerOption = None,
    advisor: AdvisorOption = None,
) -> None:
    """Say why the job profiled under PATH is slow."""
    from npuscope_cli.mesh import open_mesh
    from npuscope_cli.report import show_report
    from npuscope_cli.report.files import refuse_inside, refuse_store_inside, remove_report_files

    refuse_store_inside(path, data_dir, server)
    if out:
        refuse_inside(path, out, "--out")
        remove_report_files(out)
    rules = advise_request(select, ignore, thresholds)
    rules.steps.CopyFrom(step_range(steps))
    with open_mesh(data_dir, server, tuner, advisor, for_path=path) as mesh:
        found = mesh.ingest(path, run, lang.in_api)
        show_report(
            mesh.client, found.run, left_out=found.left_out, lang=lang, as_json=as_json, out=out, rules=rules, full=full
        )


@app.command()
def report(
    run: RunOption = "",
    as_json: JsonOption = False,
    out: OutOption = None,
    steps: StepsOption = None,
    lang: LangOption = Lang.EN,
    full: FullOption = False,
    select: SelectOption = None,
    ignore: IgnoreOption = None,
    thresholds: ThresholdsOption = None,
    data_dir: DataDirOption = None,
    server: ServerOption = None,
    tuner: TunerOption = None,
    advisor: AdvisorOption = None,
) -> None:
    """Say why a stored run is slow."""
    from npuscope_cli.mesh import open_mesh
    from npuscope_cli.report import show_report
    from npuscope_cli.report.files import remove_report_files

    if out:
        remove_report_files(out)
    rules = advise_request(select, ignore, thresholds)
    rules.steps.CopyFrom(step_range(steps))
    with open_mesh(data_dir, server, tuner, advisor, must_exist=True) as mesh:
        show_report(mesh.client, run, lang=lang, as_json=as_json, out=out, rules=rules, full=full)
