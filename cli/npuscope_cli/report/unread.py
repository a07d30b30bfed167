"""Finds the left-out input that may be what the user meant to compare."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from npuscope.client import Client
from npuscope.runs.ingesting import Ingested
from npuscope.v1.parser_pb2 import GetRunRequest, GetRunResponse
from npuscope.v1.run_pb2 import PROBLEM_KIND_COPY, PROBLEM_KIND_OLDER_RUN, Problem

# Such input is a part of the run, or cannot be newer than it.
_SUPERSEDED = (PROBLEM_KIND_COPY, PROBLEM_KIND_OLDER_RUN)
# The profiler's local time, in the name of a capture's folder.
_STAMP = re.compile(r"_(\d{14})(?:\d{3})?_")
# Ranks start to profile at different moments, and clocks differ.
_SLACK_S = 60
# Reproducible builds and artifact stores reset a file's time to 1970, 1980 or 2000.
_EARLIEST_TRUE_TIME_S = 1_500_000_000


def possibly_newer(client: Client, folder: Path, found: Ingested) -> list[Problem]:
    """All that was left out, unless it is shown to be older than the run."""
    if not (unread := [problem for problem in found.left_out if problem.kind not in _SUPERSEDED]):
        return []
    run = client.parser.GetRun(GetRunRequest(run=found.run))
    unread = [problem for problem in unread if not _is_named_earlier(problem.path, run)]
    return [problem for problem in unread if not _is_an_older_file(folder / problem.path, run)]


def _is_named_earlier(path: str, run: GetRunResponse) -> bool:
    theirs, ours = _stamp(path), min(filter(None, (_stamp(capture.path) for capture in run.captures)), default=None)
    return bool(theirs and ours and ours - theirs > timedelta(seconds=_SLACK_S))


def _is_an_older_file(path: Path, run: GetRunResponse) -> bool:
    """An archive holds nothing from after it was written."""
    with suppress(OSError):
        return path.is_file() and _EARLIEST_TRUE_TIME_S < path.stat().st_mtime < run.run.start_ns / 1e9 - _SLACK_S
    return False


def _stamp(path: str) -> datetime | None:
    with suppress(ValueError, IndexError):
        return datetime.strptime(_STAMP.findall(path)[-1], "%Y%m%d%H%M%S")
    return None
