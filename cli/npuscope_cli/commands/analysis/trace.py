"""npuscope trace"""

import gzip
import re
from pathlib import Path
from typing import Annotated

import typer

from npuscope.errors import InvalidInputError
from npuscope_cli.options import DataDirOption, RunOption, ServerOption, StepOption, TunerOption

app = typer.Typer()
_RANK_RANGE = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5}))?")


@app.command()
def trace(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="A new .json or .json.gz file.")],
    ranks: Annotated[str, typer.Option(help="Up to 64 ranks, such as 0,5,8-11.", show_default="all")] = "",
    step: StepOption = None,
    run: RunOption = "",
    data_dir: DataDirOption = None,
    server: ServerOption = None,
    tuner: TunerOption = None,
) -> None:
    """Export a stored run's ranks as one trace, on one clock, for Perfetto."""
    from npuscope.v1.parser_pb2 import GetRunRequest
    from npuscope.v1.timeline_pb2 import GetTraceRequest
    from npuscope_cli.mesh import open_mesh
    from npuscope_cli.progress import progress_bar
    from npuscope_cli.writing import whole_file

    request = GetTraceRequest(step=step, ranks=_parse_ranks(ranks))
    if file.exists():
        raise InvalidInputError(f"{file} exists, and may be a capture's own trace; give a new name")
    with (
        open_mesh(data_dir, server, tuner, must_exist=True) as mesh,
        whole_file(file) as draft,
        progress_bar("Ranks") as progress,
    ):
        found = mesh.client.parser.GetRun(GetRunRequest(run=run)).run
        request.run = found.name
        with gzip.open(draft, "wb", compresslevel=1) if file.suffix.lower() == ".gz" else draft.open("wb") as stream:
            while True:
                page = mesh.client.timeline.GetTrace(request)
                stream.write(page.data)
                progress(page.finished_rank_count, len(request.ranks) or found.rank_count)
                if not page.next_page_token:
                    break
                request.page_token = page.next_page_token
    if not page.clocks_aligned:
        typer.echo("No shared collective ties all of these ranks together, so their clocks may differ.", err=True)
    typer.echo(f"Wrote {file}. Open it in Perfetto.", err=True)


def _parse_ranks(text: str) -> list[int]:
    ranks: set[int] = set()
    for part in re.sub(r"\s*-\s*", "-", text).replace(",", " ").split():
        found = _RANK_RANGE.fullmatch(part)
        if not (found and (members := range(int(found[1]), int(found[2] or found[1]) + 1))):
            raise typer.BadParameter(f"{part!r} is no rank or ascending range, such as 5 or 8-11", param_hint="--ranks")
        ranks.update(members)
    return sorted(ranks)
