"""npuscope check"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from npuscope_cli.checking.options import JobPythonOption
from npuscope_cli.options import DataDirOption, JsonOption, RunOption, ServerOption, TunerOption
from npuscope_cli.serving.options import duration_option, file_option

if TYPE_CHECKING:
    from npuscope.client import Client
    from npuscope.v1.check_pb2 import CheckCase

app = typer.Typer()

_CASES, _EARLIER = "Cases", "Earlier checks"


@app.command()
def check(
    targets: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NODE[:DEVICE]]...", help="With --local, devices: cpu, npu:3, npu:0-7 or cuda:0."),
    ] = None,
    local: Annotated[bool, typer.Option("--local", help="Use this machine's devices, with no server.")] = False,
    suspects: Annotated[bool, typer.Option("--suspects", help="Add the ranks that compute slowly in --run.")] = False,
    peers: Annotated[
        int | None,
        typer.Option(
            min=0, max=255, help="More devices, to compare speed with.", show_default="one more than the suspects"
        ),
    ] = None,
    allow_busy: Annotated[
        bool, typer.Option("--allow-busy", help="Run beside a job, which may slow it or exhaust its memory.")
    ] = False,
    job_python: JobPythonOption = "",
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before using the devices.")] = False,
    cases: Annotated[Path | None, file_option("A YAML file of cases, in place of the default suite.", _CASES)] = None,
    from_run: Annotated[
        bool, typer.Option("--from-run", help="Use the shapes of --run's slowest kernels.", rich_help_panel=_CASES)
    ] = False,
    print_cases: Annotated[
        bool, typer.Option("--print-cases", help="Print the cases as YAML, and run none.", rich_help_panel=_CASES)
    ] = False,
    case_timeout: Annotated[float, duration_option("How long one case may take.", rich_help_panel=_CASES)] = 120,
    show: Annotated[
        str | None, typer.Option(metavar="ID|last", help="Print a stored check.", rich_help_panel=_EARLIER)
    ] = None,
    cancel: Annotated[str | None, typer.Option(metavar="ID", help="Stop a check.", rich_help_panel=_EARLIER)] = None,
    run: RunOption = "",
    as_json: JsonOption = False,
    data_dir: DataDirOption = None,
    server: ServerOption = None,
    tuner: TunerOption = None,
) -> None:
    """Run operators on devices, to tell whether each is right and as fast as its peers."""
    if [bool(targets or suspects), bool(show), bool(cancel)].count(True) != 1 and not print_cases:
        raise typer.BadParameter("name what to check, such as node7:3, --suspects or --local npu:0-7")
    if cases and from_run:
        raise typer.BadParameter("give either --cases or --from-run")
    if targets and not (local or server):
        raise typer.BadParameter("give --server for a node's devices, or --local for this machine's")
    if local and peers and not suspects:
        raise typer.BadParameter("with --local, name the peers too, as in npu:0-7")

    from npuscope.check.cases_file import default_cases, read_cases, write_cases
    from npuscope.v1 import check_pb2 as api
    from npuscope_cli.checking.places import Selection, in_cluster, on_this_machine
    from npuscope_cli.checking.running import print_check, run_check

    chosen = read_cases(cases) if cases else default_cases()
    if print_cases and not from_run:
        typer.echo(write_cases(chosen), nl=False)
        return
    selection = Selection(targets or [], run if suspects else None, peers)
    if server and not local:
        place = in_cluster(selection, server, tuner)
    else:
        place = on_this_machine(selection, data_dir, job_python)
    with place as (client, request, started):
        chosen = _cases_of_run(client, run) if from_run else chosen
        if print_cases:
            typer.echo(write_cases(chosen), nl=False)
        elif cancel:
            client.checks.CancelCheck(api.CancelCheckRequest(id=cancel))
        elif show:
            stored = client.checks.GetCheck(api.GetCheckRequest(id="" if show == "last" else show))
            print_check(stored.check, as_json=as_json)
        else:
            plan = api.CheckPlan(cases=chosen, case_timeout_ns=int(case_timeout * 1e9), allow_busy=allow_busy)
            request.plan.CopyFrom(plan)
            print_check(run_check(client, request, started, ask=not yes), as_json=as_json)


def _cases_of_run(client: Client, run: str) -> list[CheckCase]:
    from npuscope.v1.check_pb2 import GetRunCasesRequest
    from npuscope_cli.checking.running import say

    found = client.checks.GetRunCases(GetRunCasesRequest(run=run))
    for skipped in found.skipped:
        say(f"No case for {skipped.name}: {skipped.reason}.")
    return list(found.cases)
