"""The link matrix, shaded by how far each link falls below like links."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from rich.filesize import decimal

from npuscope.rpc.fields import field_or_none
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_SLOW_LINK
from npuscope.v1.links_pb2 import Link
from npuscope.v1.report_pb2 import Report
from npuscope_report.page.blocks import Block, Cell, Grid, blamed_ranks, rank_blocks, shade
from npuscope_report.words import Words

_DARKEST_SHORTFALL_RATIO = 0.5
_MOST_COLUMNS_WITH_TEXT = 16
_SLOWEST_LISTED = 8
_LISTED_BELOW_RATIO = 0.9


@dataclass(frozen=True)
class RatedLink:
    link: Link
    # Its speed over that of like links; None if it has none, or carried too little to tell.
    ratio: float | None

    @property
    def size(self) -> str:
        return decimal(self.link.size_bytes)


@dataclass(frozen=True)
class LinkMatrix:
    grid: Grid
    slowest: list[RatedLink]
    # Whether some links can be judged, and none of them is slow.
    is_even: bool
    unmapped_count: int


def link_matrix(report: Report, words: Words) -> LinkMatrix | None:
    if not report.links:
        return None
    rated = _rate_slowest_first(report.links)
    mapped = [item for item in rated if item.link.HasField("peer_rank")]
    causes = [cause for cause in report.causes if cause.kind == CAUSE_KIND_SLOW_LINK]
    rows = rank_blocks(sorted({item.link.rank for item in mapped}), causes)
    columns = rank_blocks(sorted({end for item in mapped for end in (item.link.rank, item.link.peer_rank)}), causes)
    row_of, column_of = _places(rows), _places(columns)
    slowest = {(row_of[item.link.rank], column_of[item.link.peer_rank]): item for item in reversed(mapped)}
    blamed = blamed_ranks(causes)
    cells = [[Cell() for _ in columns] for _ in rows]
    for (row, column), item in slowest.items():
        link = item.link
        look = "light" if item.ratio is None else f"s{shade((1 - item.ratio) / _DARKEST_SHORTFALL_RATIO)}"
        shows_text = item.ratio is not None and len(columns) <= _MOST_COLUMNS_WITH_TEXT
        ends = {"rank": link.rank, "peer": link.peer_rank, "transport": link.transport}
        cells[row][column] = Cell(
            f"{look} blamed" if link.slow and {link.rank, link.peer_rank} & blamed else look,
            f"{link.gigabytes_per_second:.1f}" if shows_text else "",
            words("link", **ends, bandwidth=link.gigabytes_per_second, size=item.size),
        )
    slow = [item for item in rated[:_SLOWEST_LISTED] if item.ratio is not None and item.ratio < _LISTED_BELOW_RATIO]
    return LinkMatrix(
        Grid(rows, columns, cells), slow, not slow and rated[0].ratio is not None, len(rated) - len(mapped)
    )


def _rate_slowest_first(links: Sequence[Link]) -> list[RatedLink]:
    rated = [RatedLink(link, field_or_none(link, "peer_speed_ratio")) for link in links]
    return sorted(rated, key=lambda item: inf if item.ratio is None else item.ratio)


def _places(blocks: Sequence[Block]) -> dict[int, int]:
    return {rank: place for place, block in enumerate(blocks) for rank in block.members}
