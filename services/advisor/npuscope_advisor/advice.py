"""Runs the rules on a run, and ranks what they find."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from npuscope.errors import describe_crash
from npuscope.model.steps.grids import Steps
from npuscope.model.steps.selection import in_range
from npuscope.store.run_data import RunData
from npuscope.v1.advisor_pb2 import SEVERITY_INFO, AdviseRequest, AdviseResponse, Evidence, Finding
from npuscope.v1.run_pb2 import Skipped
from npuscope_advisor.framework.catalog import Entry, catalog
from npuscope_advisor.framework.estimate import counts_on_a_pipelines_waits, job_gain_ns, severity_of
from npuscope_advisor.framework.locations import locate
from npuscope_advisor.framework.needs import gpu_ranks
from npuscope_advisor.framework.rule import Context, Example, Observation
from npuscope_advisor.framework.texts import fill, language_code, phrases

logger = logging.getLogger(__name__)

_MOST_EXAMPLES = 5
# A summary explains its estimate when the job's gain, or what a rank saves, is under this share of the other.
_UNLIKE_RATIO = 0.75
# A suggestion whose key starts so is left out for GPU ranks.
_ASCEND_PREFIX = "ascend_"


@dataclass(frozen=True)
class _Result:
    finding: Finding
    examples: Sequence[Example]
    is_minor: bool


def advise(run: RunData, request: AdviseRequest | None = None) -> AdviseResponse:
    """The run's findings. The request gives the language, steps, rules and thresholds; its `run` plays no part."""
    request = request or AdviseRequest()
    run, code = in_range(run, request.steps), language_code(request.language)
    chosen, thresholds = catalog().choose(request.select, request.ignore), catalog().thresholds(request.thresholds)
    response = AdviseResponse(coverage=run.coverage)
    results: list[_Result] = []
    for entry in chosen.entries:
        try:
            ranks, skipped = _checkable_ranks(run, entry, code)
            response.skipped.extend(skipped)
            results += _check(run, entry, ranks, thresholds[entry.name], code) if ranks else []
        except Exception as error:  # One rule must not cost the others.
            logger.debug("rule %s crashed", entry.name, exc_info=True)
            reason = phrases(code)["crashed"].format(error=describe_crash(error))
            response.skipped.add(name=entry.name, reason=reason)
    for name, problem in chosen.broken.items():
        response.skipped.add(name=name, reason=phrases(code)["not_loaded"].format(error=problem))
    locations = locate(run, [example for result in results for example in result.examples])
    for result in sorted(results, key=lambda result: -result.finding.recoverable_ns):
        for evidence, example in zip(result.finding.evidence, result.examples, strict=True):
            evidence.location = locations.get(example, "")
        (response.minor_findings if result.is_minor else response.findings).append(result.finding)
    return response


def _checkable_ranks(run: RunData, entry: Entry, code: str) -> tuple[list[int], list[Skipped]]:
    """The ranks that the rule can check, and for each other one the first input that it lacks."""
    left_alone = run.derived(gpu_ranks) if entry.rule.ascend_only else frozenset()
    ranks, skipped = set(run.ranks) - left_alone, []
    for need in (*entry.rule.needs, *entry.rule.partly_needs):
        if ranks and (lacking := ranks.difference(run.derived(need.ranks))):
            is_required = need in entry.rule.needs
            reason = phrases(code)["lacks" if is_required else "partly_lacks"].format_map(entry.need_text(need, code))
            named = [] if len(lacking) == len(run.ranks) else sorted(lacking)
            skipped.append(Skipped(name=entry.name, reason=reason, ranks=named))
            if is_required:
                ranks -= lacking
    return sorted(ranks), skipped


def _check(run: RunData, entry: Entry, ranks: list[int], thresholds: Mapping[str, float], code: str) -> list[_Result]:
    context = Context(run, run.derived(Steps), ranks, thresholds)
    observations = [(found, sorted(set(ranks).intersection(found.ranks))) for found in entry.rule.check(context)]
    return [_word(context, entry, found, affected, code) for found, affected in observations if affected]


def _word(context: Context, entry: Entry, found: Observation, ranks: list[int], code: str) -> _Result:
    run, steps, text = context.run, context.steps, entry.texts[code]
    summary, gain_ns = fill(text.summaries[found.variant], found.figures, found.words), 0.0
    if found.savings_ns is not None and not found.is_symptom:
        gain_ns = job_gain_ns(run, found.savings_ns, context.ranks, ranks)
        saving_ns = steps.mean(found.savings_ns, ranks)
        estimates = {"saving_ns": saving_ns, "gain_ns": gain_ns}
        if len(run.ranks) > 1 and gain_ns < _UNLIKE_RATIO * min(saving_ns, steps.mean(steps.length_ns, run.ranks)):
            summary += fill(phrases(code)["absorbed"], estimates, {})
        elif len(ranks) > 1 and saving_ns < _UNLIKE_RATIO * gain_ns:
            summary += fill(phrases(code)["amplified"], estimates, {})
        if counts_on_a_pipelines_waits(run, found.savings_ns, gain_ns):
            summary += phrases(code)["in_pipeline"]
    keys = list(text.suggestions if found.suggestions is None else found.suggestions)
    if run.derived(gpu_ranks).issuperset(ranks):
        keys = [key for key in keys if not key.startswith(_ASCEND_PREFIX)]
    examples = found.examples[:_MOST_EXAMPLES]
    finding = Finding(
        rule=entry.name,
        variant=found.variant,
        title=text.title,
        severity=severity_of(gain_ns, steps.mean(steps.length_ns, run.ranks)),
        ranks=ranks,
        recoverable_ns=int(gain_ns),
        summary=summary,
        suggestions=[text.suggestions[key] for key in keys],
        symptom=found.is_symptom,
        figures=found.figures,
        evidence=map(_evidence, examples),
    )
    return _Result(finding, examples, is_minor=finding.severity == SEVERITY_INFO and not found.is_prominent)


def _evidence(example: Example) -> Evidence:
    return Evidence(
        name=example.name,
        detail=example.detail,
        duration_ns=None if example.duration_ns is None else round(example.duration_ns),
        call_count=example.call_count,
        rank=example.rank,
    )
