"""What grouping knows of a capture."""

from dataclasses import dataclass, field

from npuscope_parser.evidence.sync_points import SyncPoints

type Span = tuple[int, int]


@dataclass(frozen=True)
class Member:
    """An uploaded capture. One that could not be read has no rank."""

    upload_id: int
    label: str
    digest: str
    rank: int | None = None
    rank_known: bool = True
    world_size: int | None = None
    window: Span | None = None
    steps: Span | None = None
    group_keys: frozenset[str] = frozenset()
    # The searched folder, where one name can stand for jobs that ran at once in several.
    root: str = ""
    sync_points: SyncPoints = field(default_factory=dict, compare=False)


def gap(one: Span | None, other: Span | None) -> int:
    """Negative for an overlap, and 0 if either is unknown."""
    return max(one[0], other[0]) - min(one[1], other[1]) if one and other else 0
