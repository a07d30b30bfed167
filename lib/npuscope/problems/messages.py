"""A problem as the API gives it."""

from collections.abc import Iterable
from contextlib import suppress

from npuscope.escaping import as_text
from npuscope.problems.phrases import NOTE_KINDS, NOTE_PREFIX, columns_of, decode, message_of
from npuscope.translation import CHINESE, Phrase
from npuscope.v1.run_pb2 import (
    PROBLEM_SEVERITY_ERROR,
    PROBLEM_SEVERITY_NOTE,
    PROBLEM_SEVERITY_WARNING,
    Problem,
    ProblemKind,
)

# Any other kind is a warning.
_SEVERITIES = {
    **dict.fromkeys(NOTE_KINDS, PROBLEM_SEVERITY_NOTE),
    **dict.fromkeys(("unreadable_capture", "empty_capture", "inaccessible"), PROBLEM_SEVERITY_ERROR),
}


def new_problem(path: str, what: Phrase, rank: int | None = None) -> Problem:
    return stored_problem(as_text(path), rank, **columns_of(what))


def stored_problem(path: str, rank: int | None, message: str, kind: str | None, phrase: str | None) -> Problem:
    """During an upgrade, a parser of the older version can still store a problem without a kind."""
    return Problem(
        path=path,
        rank=rank,
        message=message,
        kind=ProblemKind.Value(f"PROBLEM_KIND_{(kind or 'unspecified').upper()}"),
        severity=_SEVERITIES.get(kind or "", PROBLEM_SEVERITY_WARNING),
        phrase=phrase,
    )


def is_note(problem: Problem) -> bool:
    return problem.severity == PROBLEM_SEVERITY_NOTE


def text_of(problem: Problem) -> str:
    """Its message, without the mark of a note."""
    return problem.message.removeprefix(NOTE_PREFIX)


def translate(problems: Iterable[Problem], language: int) -> None:
    """Puts each message into the language, and drops the phrase that it came from."""
    for problem in problems:
        if language == CHINESE:
            # The message stays if there is no phrase, or one that another version or a client made up.
            with suppress(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
                problem.message = message_of(decode(problem.phrase), language)
        problem.ClearField("phrase")
