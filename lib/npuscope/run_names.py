"""The rule for a name that a user gives to a run."""

import re

from npuscope.errors import InvalidInputError

LONGEST_RUN_NAME_BYTES = 200
# A command line would take these for a path or an option, or could not show them. Surrogates are not UTF-8.
_UNUSABLE = re.compile(r"\A(-|\.{0,2}\Z)|[/\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def check_run_name(name: str) -> None:
    if _UNUSABLE.search(name) or len(name.encode()) > LONGEST_RUN_NAME_BYTES:
        raise InvalidInputError(
            f"a run's name is 1 to {LONGEST_RUN_NAME_BYTES} bytes of UTF-8 without a slash or a control character, "
            "is not . or .., and does not start with -"
        )
