"""Groups ranks or steps into few enough rows and columns to read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

from npuscope.v1.diagnosis_pb2 import Cause

SHADES = 8
_MOST_RANK_BLOCKS = 32
_MOST_SINGLED_OUT = 6


@dataclass(frozen=True)
class Block:
    # Its place in the ascending list that was divided.
    span: slice
    members: Sequence[int]
    is_blamed: bool

    @property
    def label(self) -> str:
        return str(self.members[0]) if len(self.members) == 1 else f"{self.members[0]}-{self.members[-1]}"


def divide(numbers: Sequence[int], most: int, blamed: Collection[int] = (), alone: Collection[int] = ()) -> list[Block]:
    """At most `most` equal blocks, cut further so that each of `alone` has its own."""
    cuts = {*range(0, len(numbers), ceil(len(numbers) / most) or 1), len(numbers)}
    cuts.update(cut for index, number in enumerate(numbers) if number in alone for cut in (index, index + 1))
    return [
        Block(slice(first, last), numbers[first:last], any(number in blamed for number in numbers[first:last]))
        for first, last in pairwise(sorted(cuts))
    ]


def rank_blocks(ranks: Sequence[int], causes: Sequence[Cause]) -> list[Block]:
    """A few culprits get rows of their own, so that no block hides them."""
    alone: set[int] = set()
    for cause in causes:
        if len(alone.union(cause.ranks)) <= _MOST_SINGLED_OUT:
            alone.update(cause.ranks)
    return divide(ranks, _MOST_RANK_BLOCKS, blamed_ranks(causes), alone)


def blamed_ranks(causes: Sequence[Cause]) -> set[int]:
    return {rank for cause in causes for rank in cause.ranks}


def shade(ratio: float) -> int:
    """From 0, the palest, for a ratio of 0 to the darkest for 1."""
    return min(max(int(ratio * SHADES), 0), SHADES - 1)


@dataclass(frozen=True)
class Cell:
    # CSS classes.
    look: str = ""
    text: str = ""
    tooltip: str = ""


@dataclass(frozen=True)
class Grid:
    rows: Sequence[Block]
    columns: Sequence[Block]
    cells: Sequence[Sequence[Cell]]
