"""Options that the views and the export share."""

from typing import Annotated

import typer

MOST_RANK = 2**31 - 1

RankOption = Annotated[int | None, typer.Option("--rank", min=0, max=MOST_RANK, help="One rank.", show_default="all")]
PathRankOption = Annotated[
    int | None,
    typer.Option(
        "--path-rank",
        min=0,
        max=MOST_RANK,
        help="The rank whose critical path chooses the top ops.",
        show_default="the lowest with all its kernels",
    ),
]
TopOption = Annotated[int, typer.Option("--top", min=1, max=1_000, help="How many to list.")]
ChipOption = Annotated[str, typer.Option("--chip", help="The chip, such as 910B, where the captures do not name it.")]
NominalBandwidthOption = Annotated[
    list[str] | None,
    typer.Option(
        "--nominal-bandwidth", metavar="[CHIP:]TRANSPORT=GB/S", help="What a link is rated for, such as 910B:HCCS=28."
    ),
]
