"""What a parse gives. It imports nothing heavy, as the process that records a parse does not run it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from npuscope.problems.phrases import columns_of, phrase
from npuscope.tables.job import PROBLEMS, RANKS
from npuscope.translation import Phrase

# Raise this when a capture would parse differently, so that stored ones are parsed again.
PARSER_VERSION = 4
# In place of a version, for a parse that was given up. It counts as outdated, so it gets another try.
GIVEN_UP = 0


@dataclass(frozen=True)
class ParsedCapture:
    """What the database needs of a capture whose files are in the store. Plain data, fit for JSON."""

    digest: str
    # The prefix of its files.
    folder: str
    row_counts: dict[str, int]
    # By table name. An unreadable capture has only problems.
    database_rows: dict[str, list[dict[str, Any]]]
    # See `evidence/sync_points.py`.
    sync_points: dict[str, Any] = field(default_factory=dict)
    parser_version: int = PARSER_VERSION

    @property
    def failure(self) -> str | None:
        """Why it is unreadable."""
        return None if RANKS.name in self.database_rows else self.database_rows[PROBLEMS.name][-1]["message"]


def unreadable(
    digest: str, folder: str, reason: Phrase, rank: int | None = None, problems: Sequence[tuple[str, Phrase]] = ()
) -> ParsedCapture:
    """A capture that is only a line in its run's problems."""
    last = phrase("unreadable", reason=reason) if rank is None else phrase("unreadable_rank", reason=reason, rank=rank)
    rows = [{"rank": rank, "path": path, **columns_of(problem)} for path, problem in [*problems, ("", last)]]
    return ParsedCapture(digest, folder, {}, {PROBLEMS.name: rows})


def given_up(digest: str, folder: str, reason: Phrase | str, rank: int | None) -> ParsedCapture:
    """A capture whose parse never came to an end, which need not be the fault of its files."""
    return replace(unreadable(digest, folder, phrase("not_parsed", reason=reason), rank), parser_version=GIVEN_UP)
