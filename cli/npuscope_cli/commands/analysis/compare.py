"""npuscope compare"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from npuscope.errors import InvalidInputError, NpuscopeError
from npuscope_cli.options import (
    AdvisorOption,
    DataDirOption,
    FullOption,
    JsonOption,
    Lang,
    LangOption,
    ServerOption,
    TunerOption,
)

if TYPE_CHECKING:
    from npuscope.v1.compare_pb2 import GetComparisonResponse

app = typer.Typer()
_SLOWER_STATUS = 3
_MOST_RANK = 2**31 - 1


def _percentage(text: str) -> float:
    percent = float(text.strip().removesuffix("%"))
    if not 0 <= percent < math.inf:
        raise typer.BadParameter("give a percentage of 0 or more, such as 5")
    return percent


@app.command()
def compare(
    baseline: Annotated[str, typer.Argument(help="A folder of captures, or a stored run.")],
    candidate: Annotated[str, typer.Argument(help="Likewise.", show_default="the baseline's run")] = "",
    baseline_rank: Annotated[int | None, typer.Option(min=0, max=_MOST_RANK, help="One rank of the baseline.")] = None,
    candidate_rank: Annotated[int | None, typer.Option(min=0, max=_MOST_RANK, help="One of the candidate.")] = None,
    fail_if_slower: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            parser=_percentage,
            help="Exit with 3 if the candidate's step is longer by more than this, and with 1 if the data cannot tell.",
        ),
    ] = None,
    as_json: JsonOption = False,
    lang: LangOption = Lang.EN,
    full: FullOption = False,
    data_dir: DataDirOption = None,
    server: ServerOption = None,
    tuner: TunerOption = None,
    advisor: AdvisorOption = None,
) -> None:
    """Say what changed from one run, or rank, to another."""

    from npuscope.escaping import as_text
    from npuscope.problems.messages import translate
    from npuscope.v1.compare_pb2 import GetComparisonRequest, Selection
    from npuscope_cli.mesh import open_mesh
    from npuscope_cli.output import print_json
    from npuscope_cli.report.comparison import print_comparison
    from npuscope_cli.report.files import refuse_store_inside
    from npuscope_cli.report.unread import possibly_newer
    from npuscope_report.words import Words

    if not baseline or (not candidate and None in (baseline_rank, candidate_rank)):
        raise typer.BadParameter("give two runs, or one with --baseline-rank and --candidate-rank")
    names = baseline, candidate or baseline
    # No run's name has a slash, so such an argument is a path even if it is a wrong one.
    paths = {name: Path(name) for name in names if "/" in name or Path(name).exists()}
    for path in paths.values():
        refuse_store_inside(path, data_dir, server)
    words = Words(lang.in_api)
    with open_mesh(data_dir, server, tuner, advisor, must_exist=len(paths) < len(set(names))) as mesh:
        ingested = {name: mesh.ingest(path, language=words.language) for name, path in paths.items()}
        before, after = (ingested[name].run if name in ingested else name for name in names)
        if before == after and baseline_rank == candidate_rank and 0 < len(paths) < len(set(names)):
            raise InvalidInputError(
                f"run {before} is the window that the folder still holds; give an earlier run, or another folder"
            )
        request = GetComparisonRequest(
            baseline=Selection(run=before, rank=baseline_rank),
            candidate=Selection(run=after, rank=candidate_rank),
            language=words.language,
        )
        comparison = mesh.client.comparison.GetComparison(request)
        for name, found in ingested.items():
            if unread := possibly_newer(mesh.client, paths[name], found):
                comparison.doubts.append(words("unread_input", folder=as_text(name), path=unread[0].path))
    for name, side in zip(names, (comparison.baseline, comparison.candidate), strict=True):
        side.coverage.problems.extend(ingested[name].left_out if name in ingested else ())
        translate(side.coverage.problems, words.language)
    if as_json:
        print_json(comparison)
    else:
        print_comparison(comparison, words, full=full)
    if fail_if_slower is not None:
        _gate(comparison, fail_if_slower)


def _gate(comparison: GetComparisonResponse, allowed_percent: float) -> None:
    step = comparison.step
    if step.change_ns * 100 > step.baseline_ns * allowed_percent:
        typer.echo(
            f"npuscope: the candidate is {step.change_ratio:.2%} slower; {allowed_percent:g}% is allowed", err=True
        )
        raise typer.Exit(_SLOWER_STATUS)
    if comparison.doubts:
        raise NpuscopeError(f"cannot tell whether the candidate is slower. {' '.join(comparison.doubts)}")
