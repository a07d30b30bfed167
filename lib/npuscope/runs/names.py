"""The rule for a name that a user gives to a run."""

import re

from npuscope.errors import InvalidInputError
from npuscope.problems.phrases import phrase

_LONGEST_BYTES = 200
RUN_NAME_RULE = phrase("run_name_rule", limit=_LONGEST_BYTES)
# A command line would take these for a path or an option, or could not show them. Surrogates are not UTF-8.
_UNUSABLE = re.compile(r"\A(-|\.{0,2}\Z)|[/\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def is_run_name(name: str) -> bool:
    return not _UNUSABLE.search(name) and len(name.encode()) <= _LONGEST_BYTES


def check_run_name(name: str) -> None:
    if not is_run_name(name):
        raise InvalidInputError(RUN_NAME_RULE)
