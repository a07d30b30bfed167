"""The rank that the name of a file or folder gives."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from npuscope.captures.kinds import plain_name
from npuscope.groups import MOST_RANKS

_RANK_IN_FOLDER_NAME = re.compile(r"(?<![a-z])rank[-_ ]?(\d{1,7})(?!\d)", re.IGNORECASE)
# SGLang's 1694128201.5-TP-3-DP-1.trace.json. Past the first pipeline stage, the TP rank is not the job's.
_RANK_IN_SGLANG_NAME = re.compile(r"-TP-(\d{1,7})(?!.*-PP-[1-9])(?:-\w+)*\.trace\.json")
_RANK_IN_FILE_NAME = re.compile(
    r"(?:profiler_info|parallel_strategy|step_trace_raw|ascend_[a-z]+_profiler|msmonitor_\d+_\d+)"
    r"_(\d{1,7})(?:_detail_time)?\.\w+",
    re.IGNORECASE,
)


def rank_in_name(label: str) -> int | None:
    """The rank that a capture's folder or lone file is named for. It counts only where no file says otherwise."""
    path = PurePosixPath(label)
    # msprof names its own folder, so the user names the one around it.
    around = path.parent.name if path.name.startswith("PROF_") else ""
    return _rank(_RANK_IN_FOLDER_NAME.search(f"{path.name}/{around}") or _RANK_IN_SGLANG_NAME.search(path.name))


def rank_in_file_name(path: str) -> int | None:
    """The rank that a profiler put in a file's name."""
    return _rank(_RANK_IN_FILE_NAME.fullmatch(PurePosixPath(plain_name(path)).name))


def _rank(match: re.Match[str] | None) -> int | None:
    return int(match[1]) if match and int(match[1]) < MOST_RANKS else None


def named_rank(label: str, files: Iterable[str]) -> int | None:
    """A capture's rank as far as names tell it."""
    ranks = (*map(rank_in_file_name, files), rank_in_name(label))
    return next((rank for rank in ranks if rank is not None), None)
