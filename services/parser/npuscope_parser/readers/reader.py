"""What a reader is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from npuscope.captures.kinds import FileKind
from npuscope.tables.schema import Table
from npuscope.translation import Phrase


@dataclass(frozen=True)
class Source:
    """What a reader is given."""

    folder: Path
    # The capture's files of the reader's kind, sorted. A gzipped one is given as an expanded copy.
    paths: Sequence[Path]
    # The tables that no better source has filled. A reader may spare itself the others.
    wanted: frozenset[Table]
    # How many cores it may keep busy.
    threads: int
    # The capture's device, where its files are shared with the captures of other devices.
    device_id: int | None = None


@dataclass(frozen=True)
class Reading:
    """What a reader found. It leaves `rank` null in its tables, and leaves out a table that it knows nothing of."""

    tables: Mapping[Table, pa.Table]
    # What was damaged in a file, and what that costs.
    problems: Sequence[tuple[Path, Phrase]] = field(default_factory=list)
    # What it knows of the capture's one row in `ranks`, by column.
    facts: Mapping[str, Any] = field(default_factory=dict)
    # Whether rows may be missing, so that a whole source of the same tables is better.
    is_partial: bool = False
    # Whether kernels or ops are missing from anywhere in the timeline, where they would pass for idle time.
    has_holes: bool = False


@dataclass(frozen=True)
class Reader:
    kind: FileKind
    # With `ranks` if it finds facts. No source knows them all, so such a reader always runs.
    tables: tuple[Table, ...]
    # Where readers overlap, the lowest wins.
    precedence: int
    # Raises an InvalidInputError with the phrase for what is wrong, if nothing can be read.
    read: Callable[[Source], Reading]
