"""The report in a terminal: the verdict first, and the rest in a screen or two."""

from collections.abc import Sequence

from rich.text import Text

from npuscope.v1.advisor_pb2 import Finding
from npuscope.wording import milliseconds
from npuscope_cli.output import plain
from npuscope_cli.report.layout import Screen
from npuscope_report.folding import fold_problems, fold_skipped
from npuscope_report.overview import Overview, percent
from npuscope_report.words import Words

_MOST_CAUSES = 4
_MOST_FOLDED = 5
_BAR_CELLS = 20
_BAR_STYLES = {"computing": "blue", "exposed_communication": "yellow", "idle": "bright_black"}


def print_report(overview: Overview, *, full: bool = False) -> None:
    report, words = overview.report, overview.words
    screen = Screen(words)
    screen.line(plain(report.run, "bold"), plain(f"  {' | '.join(overview.scope)}", "dim"))
    screen.line()
    screen.line(plain(overview.headline, "bold"), words("sentence_gap") if overview.lead else "", overview.lead)
    _print_causes(screen, overview, full=full)
    _print_findings(screen, overview, full=full)
    _print_parts(screen, overview)
    screen.heading("coverage")
    screen.line(overview.coverage, marker="  ")
    most = None if full else _MOST_FOLDED
    screen.folded("problems", fold_problems(report.problems, words, notes=False, full=full), most)
    screen.folded("notes", fold_problems(report.problems, words, notes=True, full=full), most)
    screen.folded("skipped", fold_skipped(report.skipped, words), most)
    if not full:
        screen.line()
        screen.line(plain(words("see_full"), "dim"))


def _print_causes(screen: Screen, overview: Overview, *, full: bool) -> None:
    report, words = overview.report, overview.words
    screen.heading("causes")
    causes = report.causes[: None if full else _MOST_CAUSES]
    for number, cause in enumerate(causes, start=1):
        screen.line(
            plain(words.cause_title(cause), "bold"), _gain(words, cause.recoverable_ns), marker=f"{number:>3}. "
        )
        screen.line(overview.explain(cause, full=full), marker="     ")
        if where := overview.where(cause, full=full):
            screen.line(plain(where, "cyan"), marker="     ")
        _print_suggestions(screen, cause.suggestions[: None if full else 1])
    screen.more("more", len(report.causes) - len(causes))
    if overview.verdict:
        screen.line(overview.verdict, marker="  ")


def _print_findings(screen: Screen, overview: Overview, *, full: bool) -> None:
    report, words = overview.report, overview.words
    screen.heading("leading_findings" if report.causes else "findings")
    if not overview.own_findings:
        screen.line(overview.no_findings, marker="  ")
    findings = [*report.findings, *report.minor_findings] if full else overview.leading_findings
    for number, finding in enumerate(findings, start=1):
        tag = plain(f": {text}", "magenta") if (text := overview.tag(finding)) else _gain(words, finding.recoverable_ns)
        screen.line(
            plain(overview.title(finding), "bold"), tag, plain(f"  {finding.rule}", "dim"), marker=f"{number:>3}. "
        )
        screen.line(finding.summary, marker="     ")
        if full:
            _print_evidence(screen, finding)
        _print_suggestions(screen, finding.suggestions[: None if full else int(number == 1)])
    if not full:
        screen.more("more_findings", len(overview.own_findings) - len(findings))
        screen.more("minor_findings", len(report.minor_findings))


def _gain(words: Words, recoverable_ns: int) -> Text:
    return plain(f": {words('wins', time=milliseconds(recoverable_ns))}" if recoverable_ns > 0 else "", "yellow")


def _print_suggestions(screen: Screen, suggestions: Sequence[str]) -> None:
    for suggestion in suggestions:
        screen.line(suggestion, marker="     -> ")


def _print_evidence(screen: Screen, finding: Finding) -> None:
    for row in finding.evidence:
        time = milliseconds(row.duration_ns) if row.HasField("duration_ns") else ""
        screen.line(plain("  ".join(filter(None, [time, row.name, row.detail, row.location])), "dim"), marker="     - ")


def _print_parts(screen: Screen, overview: Overview) -> None:
    words = overview.words
    bar = "#" if screen.console.options.ascii_only else "█"
    rows: list[list[Text | str]] = [
        [
            words(part.name),
            milliseconds(part.time_ns),
            percent(part.share),
            plain((bar * round(part.share * _BAR_CELLS)).ljust(_BAR_CELLS, "."), _BAR_STYLES[part.name]),
            words.range(part.least_ns, part.most_ns),
        ]
        for part in overview.parts
    ]
    headers = [words("where"), words("on_rank", rank=overview.rank), "", "", words("all_ranks")]
    columns = len(headers) if len(overview.table.ranks) > 1 else -1
    if rows:
        screen.table(headers[:columns], [row[:columns] for row in rows])
