"""Folds problems and skipped checks by kind, so that one mishap on 200 ranks takes one line."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from npuscope.problems.messages import is_note, text_of
from npuscope.v1.run_pb2 import Problem, Skipped
from npuscope_report.words import Words

_NUMBERS = re.compile(r"\d[\d,.]*")
_MOST_LINES_PER_KIND = 3


@dataclass(frozen=True)
class Folded:
    subject: str
    text: str


def fold_problems(problems: Iterable[Problem], words: Words, *, notes: bool, full: bool = False) -> list[Folded]:
    """Either the notes or the damage. Problems are alike if their file names and messages differ only in numbers."""
    kinds: dict[object, list[Problem]] = defaultdict(list)
    for index, problem in enumerate(problems):
        if is_note(problem) == notes:
            file_name = PurePosixPath(problem.path).name if PurePosixPath(problem.path).suffix else ""
            kinds[index if full else _NUMBERS.sub("", f"{file_name} {problem.message}")].append(problem)
    return [folded for alike in kinds.values() for folded in _fold(alike, words)]


def _fold(alike: list[Problem], words: Words) -> list[Folded]:
    """Problems with other figures get lines of their own. Where those would be many, one line says that they differ."""
    by_message = defaultdict(list)
    for problem in alike:
        by_message[problem.message].append(problem)
    if len(by_message) <= _MOST_LINES_PER_KIND:
        return [_line(same, "likewise", words) for same in by_message.values()]
    return [_line(alike, "other_figures", words)]


def _line(problems: list[Problem], phrase: str, words: Words) -> Folded:
    first, *others = problems
    text = text_of(first)
    ranks = [problem.rank for problem in others if problem.HasField("rank")]
    if others and len(ranks) == len(others):
        text += words(f"{phrase}_ranks", ranks=words.ranks(ranks))
    elif others:
        text += words(f"{phrase}_count", count=len(others))
    return Folded(first.path, text)


def fold_skipped(skipped: Iterable[Skipped], words: Words) -> list[Folded]:
    """The checks that share a reason and ranks."""
    kinds: dict[tuple[str, tuple[int, ...]], list[str]] = defaultdict(list)
    for check in skipped:
        kinds[check.reason, tuple(check.ranks)].append(check.name)
    return [
        Folded(", ".join(names) + (words("on_ranks", ranks=words.ranks(ranks)) if ranks else ""), reason)
        for (reason, ranks), names in kinds.items()
    ]
