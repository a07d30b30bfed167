"""npuscope export"""

import enum
import sys
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Annotated

import typer

from npuscope_cli.options import DataDirOption, RunOption, ServerOption, StepOption, TunerOption
from npuscope_cli.views.options import ChipOption, NominalBandwidthOption, PathRankOption

app = typer.Typer()

_INSIGHT_NOTE = (
    "For Insight, copy db/cluster_analysis_output beside captures that have a profiler .db file, "
    "and cluster_analysis_output beside others."
)


class DataType(enum.StrEnum):
    COMMUNICATION_AND_MATRIX = "-1"
    COMMUNICATION = "6"
    MATRIX = "7"
    CRITICAL_COMMUNICATION = "9"
    CRITICAL_MATRIX = "10"


@app.command()
def export(
    out: Annotated[Path, typer.Argument(file_okay=False, help="A new or empty folder, or an earlier export.")],
    data_types: Annotated[
        list[DataType] | None, typer.Option("--data-type", help="The msprof queries to write.", show_default="all")
    ] = None,
    step: StepOption = None,
    path_rank: PathRankOption = None,
    chip: ChipOption = "",
    nominal_bandwidths: NominalBandwidthOption = None,
    run: RunOption = "",
    data_dir: DataDirOption = None,
    server: ServerOption = None,
    tuner: TunerOption = None,
) -> None:
    """Write msprof's query files, and the cluster_analysis_output folder that MindStudio Insight opens."""
    from npuscope.escaping import printable
    from npuscope.v1.report_pb2 import ExportRunRequest
    from npuscope_cli.export_folder import check_folder, replace_files
    from npuscope_cli.mesh import open_mesh
    from npuscope_cli.views.hardware import hardware

    check_folder(out)
    request = ExportRunRequest(
        run=run,
        step=step,
        data_types=map(int, data_types or ()),
        path_rank=path_rank,
        hardware=hardware(chip, nominal_bandwidths),
    )
    with open_mesh(data_dir, server, tuner, must_exist=True) as mesh:
        *pieces, last = mesh.client.reports.ExportRun(request)
    files = {path: b"".join(piece.data for piece in own) for path, own in groupby(pieces, attrgetter("path"))}
    for path in replace_files(out, files):
        print(path)
    print(*map(printable, last.notes), _INSIGHT_NOTE, sep="\n", file=sys.stderr)
