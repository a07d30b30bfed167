"""What the terminal and the page both say first: how long a step takes, where it goes and what that rests on."""

from dataclasses import dataclass
from math import floor, isnan, log10

import numpy as np

from npuscope.problems.messages import is_note
from npuscope.rpc.fields import field_or_none
from npuscope.v1.advisor_pb2 import Finding
from npuscope.v1.diagnosis_pb2 import Cause
from npuscope.v1.report_pb2 import Report
from npuscope.v1.run_pb2 import Coverage
from npuscope.wording import milliseconds, rank_list
from npuscope_report.places import name_places
from npuscope_report.step_table import PARTS, StepTable
from npuscope_report.words import Words

_LEADING_FINDINGS = 3
_LEADING_SYMPTOMS = 2
_LEADING_EVIDENCE = 2
_NOTABLE_RATIO = 0.01
_OUTLIER_RATIO = 1.5


@dataclass(frozen=True)
class Part:
    name: str
    # On the rank that sets the pace.
    time_ns: float
    share: float
    # Over all ranks.
    least_ns: float
    most_ns: float


class Overview:
    def __init__(self, report: Report, words: Words) -> None:
        self.report, self.words = report, words
        self.table = table = StepTable(report.steps)
        self.rank = None if table.longest is None else table.ranks[table.longest]
        self._times = {} if table.longest is None else {m: float(v[table.longest]) for m, v in table.rank_means.items()}
        self.step_ns: int | None = field_or_none(report, "step_ns")

    @property
    def headline(self) -> str:
        if self.step_ns is None:
            return self.words("still_arriving" if self.report.coverage.arriving else "step_unknown")
        # A capture without step markers has the one step 0.
        return self.words("capture_spans" if self.table.steps == [0] else "step_takes", time=milliseconds(self.step_ns))

    @property
    def lead(self) -> str:
        """What follows the headline. The culprit comes first, as the breakdown may be of a rank that only waits."""
        left_out = self.report.coverage.warm_up_steps
        warm_up = self.words.count("warm_up", len(left_out), steps=rank_list(left_out)) if left_out else ""
        return self.words.sentences([self._main_cause, self.breakdown, warm_up])

    @property
    def parts(self) -> list[Part]:
        """Empty unless all of them are known."""
        if not self._times or any(isnan(self._times[name]) for name in PARTS):
            return []
        means = self.table.rank_means
        return [
            Part(name, time_ns, time_ns / self._times["length"], np.nanmin(means[name]), np.nanmax(means[name]))
            for name in PARTS
            for time_ns in [self._times[name]]
        ]

    @property
    def breakdown(self) -> str:
        if not self._times:
            return ""
        if not self.parts:
            return self.words.sentences([self._outlier, self._partial_breakdown])
        length_ns, lead_in_ns = self._times["length"], self._times["lead_in"]
        # Three digits of the step, and its parts to the same place.
        decimals = min(max(0, 2 - floor(log10(length_ns / 1e6))), 3)
        times = {name: f"{time_ns / 1e6:,.{decimals}f}" for name, time_ns in self._times.items()}
        communicates = self._times["communication"] != 0
        sentences = [self.words("breakdown" if communicates else "breakdown_alone", rank=self.rank, **times)]
        if lead_in_ns >= length_ns * _NOTABLE_RATIO:
            sentences.append(self.words("lead_in_share", time=milliseconds(lead_in_ns)))
        if self._never_overlaps(length_ns):
            sentences.append(self.words("no_overlap"))
        return self.words.sentences([*sentences, self._outlier])

    @property
    def _partial_breakdown(self) -> str:
        computing_ns, communication_ns = self._times["computing"], self._times["communication"]
        if isnan(communication_ns):
            return self.words("breakdown_unknown")
        known = {"rank": self.rank, "time": milliseconds(communication_ns)}
        if isnan(computing_ns):
            return self.words("breakdown_partial", **known)
        return self.words("breakdown_without_idle", computing=milliseconds(computing_ns), **known)

    @property
    def _main_cause(self) -> str:
        if self.report.coverage.arriving:
            return self.words("no_verdict_yet")
        if not self.report.causes:
            return ""
        cause = self.report.causes[0]
        title, places = self.words.cause_title(cause), name_places(cause.locations, self.words)
        return self.words("main_cause_at" if places else "main_cause", title=title, places=places)

    @property
    def verdict(self) -> str:
        """The diagnosis's summary, less what its causes are about to say."""
        summary = self.report.summary
        for cause in self.report.causes[:1]:
            summary = summary.replace(cause.summary, "")
        return summary.strip()

    def title(self, finding: Finding) -> str:
        """With its ranks, unless it has them all."""
        is_partial = 0 < len(finding.ranks) < len(self.report.coverage.ranks)
        return finding.title + (self.words("on_ranks", ranks=self.words.ranks(finding.ranks)) if is_partial else "")

    def where(self, cause: Cause, *, full: bool = False) -> str:
        """The cause's hosts and cards. Empty if none is known."""
        if not (places := name_places(cause.locations, self.words, full=full)):
            return ""
        doubts = {
            "renumbered": any(location.device_may_be_renumbered for location in cause.locations),
            "from_folder": any(location.host_may_be_worker_name for location in cause.locations),
        }
        caveats = [self.words(key) for key, applies in doubts.items() if applies]
        return self.words.sentences([self.words("where_it_ran", places=places), *caveats])

    def explain(self, cause: Cause, *, full: bool = False) -> str:
        return self.words.sentences([cause.summary, *cause.evidence[: None if full else _LEADING_EVIDENCE]])

    @property
    def scope(self) -> list[str]:
        """Short facts for the title line."""
        steps, facts = self.table.steps, [rank_count(self.report.coverage, self.words)]
        if self.report.coverage.arriving:
            facts.append(self.words("arriving"))
        if steps and steps != [0]:
            facts.append(self.words.count("step_count", len(steps), first=steps[0], last=steps[-1]))
        if damaged := sum(not is_note(problem) for problem in self.report.problems):
            facts.append(self.words.count("problem_count", damaged))
        if self._skipped_count:
            facts.append(self.words.count("skipped_count", self._skipped_count))
        return facts

    @property
    def no_findings(self) -> str:
        if self.report.coverage.arriving:
            return self.words("no_findings_yet")
        if self.report.findings:
            return self.words("only_causes")
        count = self._skipped_count
        return self.words.count("no_findings_but_skipped", count) if count else self.words("no_findings")

    @property
    def _skipped_count(self) -> int:
        return len({check.name for check in self.report.skipped})

    @property
    def coverage(self) -> str:
        coverage = self.report.coverage
        missing = "not_arrived" if coverage.arriving else "missing"
        return self.words.sentences(
            [
                self.words("analysed", ranks=self.words.ranks(coverage.ranks)) if coverage.ranks else "",
                self.words(missing, ranks=self.words.ranks(coverage.missing_ranks)) if coverage.missing_ranks else "",
                self.words(f"size_{_size_source(coverage)}", size=coverage.world_size),
            ]
        )

    @property
    def own_findings(self) -> list[Finding]:
        """Those that repeat no cause."""
        return [finding for finding in self.report.findings if not finding.HasField("cause_index")]

    def tag(self, finding: Finding) -> str:
        """What stands in place of a gain, for a finding that has none of its own."""
        if finding.HasField("cause_index"):
            return self.words("part_of_cause", number=finding.cause_index + 1)
        return self.words("symptom") if finding.symptom else ""

    @property
    def leading_findings(self) -> list[Finding]:
        """The costliest, and then symptoms: they win nothing, but a reader of the trace would chase them first."""
        costs = [finding for finding in self.own_findings if not finding.symptom]
        symptoms = [finding for finding in self.own_findings if finding.symptom]
        return costs[:_LEADING_FINDINGS] + symptoms[:_LEADING_SYMPTOMS]

    @property
    def _outlier(self) -> str:
        """Warns where one long step, such as a warm-up, pulls the mean away from the usual step."""
        lengths = self.table.grids["length"][self.table.longest]
        median_ns, longest = float(np.nanmedian(lengths)), int(np.nanargmax(lengths))
        if lengths[longest] < median_ns * _OUTLIER_RATIO:
            return ""
        times = {"time": milliseconds(lengths[longest]), "median": milliseconds(median_ns)}
        return self.words("outlier", step=self.table.steps[longest], **times)

    def _never_overlaps(self, step_ns: float) -> bool:
        total, exposed = (self.table.grids[name] for name in ("communication", "exposed_communication"))
        return bool(self._times["communication"] >= step_ns * _NOTABLE_RATIO and (total == exposed).all())


def percent(ratio: float) -> str:
    return f"{ratio:.1%}" if abs(ratio) < 0.01 else f"{ratio:.0%}"


def rank_count(coverage: Coverage, words: Words) -> str:
    return words.count(f"ranks_{_size_source(coverage)}", len(coverage.ranks), size=coverage.world_size)


def _size_source(coverage: Coverage) -> str:
    names = {Coverage.SIZE_SOURCE_STATED: "stated", Coverage.SIZE_SOURCE_INFERRED: "inferred"}
    return names.get(coverage.size_source, "unknown")
