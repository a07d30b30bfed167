"""npuscope export"""

import enum
import sys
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
    from npuscope_cli.export.cluster_output import cluster_files
    from npuscope_cli.export.folder import check_folder, replace_files
    from npuscope_cli.export.queries import query_files
    from npuscope_cli.export.source import Source
    from npuscope_cli.mesh import open_mesh
    from npuscope_cli.views.calls import hardware

    check_folder(out)
    ratings = hardware(chip, nominal_bandwidths)
    with open_mesh(data_dir, server, tuner, must_exist=True) as mesh:
        source = Source(mesh.client, run, step, path_rank, ratings)
        files = query_files(source, {int(data_type) for data_type in data_types or DataType}) | cluster_files(source)
        source.check_unchanged()
    for path in replace_files(out, files):
        print(path)
    print(*source.notes(), _INSIGHT_NOTE, sep="\n", file=sys.stderr)
