"""A comparison in a terminal."""

from collections.abc import Callable, Sequence

from rich.text import Text

from npuscope.v1.compare_pb2 import Change, GetComparisonResponse, Side
from npuscope.wording import milliseconds
from npuscope_cli.output import plain
from npuscope_cli.report.layout import Screen
from npuscope_report.folding import fold_problems, fold_skipped
from npuscope_report.overview import rank_count
from npuscope_report.words import Words

_MOST_ROWS = 5
_LONGEST_TITLE = 56
# Smaller changes, as a share of the step, are left to --full.
_NOTABLE_RATIO = 0.001


def print_comparison(comparison: GetComparisonResponse, words: Words, *, full: bool = False) -> None:
    screen = Screen(words)
    for key, side in (("baseline", comparison.baseline), ("candidate", comparison.candidate)):
        screen.line(plain(f"{words(key)}: ", "dim"), _describe(side, words))
    screen.line()
    screen.line(plain(_verdict(comparison.step, words), "bold"))
    for doubt in comparison.doubts:
        screen.line(plain(doubt, "yellow"))
    least_ns = comparison.step.baseline_ns * _NOTABLE_RATIO

    def notable(changes: Sequence[Change]) -> Sequence[Change]:
        if full:
            return changes
        return [item for item in changes if abs(item.change_ns) > least_ns][:_MOST_ROWS]

    def titled(item: Change) -> str:
        title = f"{item.name}  {item.detail}".strip()
        return title if full or len(title) <= _LONGEST_TITLE else title[:_LONGEST_TITLE] + "..."

    _print_changes(screen, "compare_breakdown", comparison.breakdown, lambda item: words(item.name))
    if len(comparison.ranks) > 1:
        _print_changes(screen, "compare_ranks", notable(comparison.ranks), lambda c: words("on_rank", rank=c.name))
    for name in ("kernels", "kernel_shapes", "collectives", "findings"):
        _print_changes(screen, f"compare_{name}", notable(getattr(comparison, name)), titled)
    problems = [*comparison.baseline.coverage.problems, *comparison.candidate.coverage.problems]
    screen.folded("problems", fold_problems(problems, words, notes=False, full=full), None if full else _MOST_ROWS)
    screen.folded("skipped", fold_skipped(comparison.skipped, words))


def _describe(side: Side, words: Words) -> str:
    chosen = side.selection
    ranks = words.ranks([chosen.rank]) if chosen.HasField("rank") else rank_count(side.coverage, words)
    return f"{chosen.run} | {ranks} | {words.count('side_steps', side.step_count)}"


def _verdict(step: Change, words: Words) -> str:
    if not step.HasField("change_ratio"):
        return words("incomparable")
    key = "unchanged" if abs(step.change_ratio) < _NOTABLE_RATIO else "slower" if step.change_ns > 0 else "faster"
    times = {"baseline": milliseconds(step.baseline_ns), "candidate": milliseconds(step.candidate_ns)}
    return words(key, share=f"{abs(step.change_ratio):.1%}", **times)


def _print_changes(screen: Screen, key: str, changes: Sequence[Change], name: Callable[[Change], str]) -> None:
    if changes:
        headers = [*map(screen.words, (key, "baseline", "candidate", "change")), "", ""]
        screen.table(headers, [[name(item), *_figures(item, screen.words)] for item in changes])


def _figures(item: Change, words: Words) -> list[Text | str]:
    baseline, candidate, change = (
        milliseconds(getattr(item, field)) if item.HasField(field) else "-"
        for field in ("baseline_ns", "candidate_ns", "change_ns")
    )
    counts = [f"{round(count, 1):,g}" for count in (item.baseline_count, item.candidate_count)]
    return [
        baseline,
        candidate,
        plain(f"+{change}", "yellow") if item.change_ns > 0 else plain(change, "cyan"),
        f"{item.change_ratio:+.1%}" if item.HasField("change_ratio") else "",
        plain(words("calls_changed", before=counts[0], after=counts[1]) if counts[0] != counts[1] else "", "dim"),
    ]
