"""The rule for a name that a user gives to a run."""

import re

from npuscope.errors import InvalidInputError

_LONGEST_BYTES = 200
RUN_NAME_RULE = (
    f"a run's name is 1 to {_LONGEST_BYTES} bytes of UTF-8 without a slash or a control character, "
    "is not . or .., and does not start with -"
)
# A command line would take these for a path or an option, or could not show them. Surrogates are not UTF-8.
_UNUSABLE = re.compile(r"\A(-|\.{0,2}\Z)|[/\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def is_run_name(name: str) -> bool:
    return not _UNUSABLE.search(name) and len(name.encode()) <= _LONGEST_BYTES


def check_run_name(name: str) -> None:
    if not is_run_name(name):
        raise InvalidInputError(RUN_NAME_RULE)
