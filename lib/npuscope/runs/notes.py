"""Tells caveats about the input from damage to it. Both are listed as problems."""

from npuscope.v1.run_pb2 import Problem

NOTE_PREFIX = "note: "
# How the messages start for left-out input that cannot be newer than the run, or a part of it.
COPY_PREFIX = "is a copy of "
OLDER_RUN_PREFIX = "belongs to another run, "


def is_note(problem: Problem) -> bool:
    return problem.message.startswith(NOTE_PREFIX)


def is_superseded(left_out: Problem) -> bool:
    return left_out.message.startswith((COPY_PREFIX, OLDER_RUN_PREFIX))
