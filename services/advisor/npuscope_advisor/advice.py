"""Runs the rules on a run, and ranks what they find."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from npuscope.errors import describe_crash
from npuscope.model.steps.grids import Steps
from npuscope.model.steps.selection import in_range
from npuscope.store.run_data import RunData
from npuscope.translation import language_code
from npuscope.v1.advisor_pb2 import SEVERITY_INFO, AdviseRequest, AdviseResponse, Evidence, Finding
from npuscope.v1.run_pb2 import Skipped
from npuscope_advisor.framework.catalog import Entry, catalog
from npuscope_advisor.framework.locations import locate
from npuscope_advisor.framework.needs import gpu_ranks
from npuscope_advisor.framework.pricing import Price, price_observations, severity_of
from npuscope_advisor.framework.rule import Context, Example, Observation
from npuscope_advisor.framework.texts import fill, phrases

logger = logging.getLogger(__name__)

_MOST_EXAMPLES = 5
# A summary explains a gain that is under this share of what the ranks save.
_ABSORBED_RATIO = 0.75
# A suggestion whose key starts so is left out for GPU ranks.
_ASCEND_PREFIX = "ascend_"


@dataclass(frozen=True)
class _Observed:
    entry: Entry
    observation: Observation
    checked_ranks: Sequence[int]
    # Worded here, so that a mistake in a rule's text costs only that rule.
    summary: str
    suggestions: Sequence[str]


def advise(run: RunData, request: AdviseRequest | None = None) -> AdviseResponse:
    """The run's findings. The request gives the language, steps, rules and thresholds; its `run` plays no part."""
    request = request or AdviseRequest()
    run, code = in_range(run, request.steps), language_code(request.language)
    chosen, thresholds = catalog().choose(request.select, request.ignore), catalog().thresholds(request.thresholds)
    response = AdviseResponse(coverage=run.coverage)
    observed: list[_Observed] = []
    for entry in chosen.entries:
        try:
            ranks, skipped = _checkable_ranks(run, entry, code)
            response.skipped.extend(skipped)
            observed += _check(run, entry, ranks, thresholds[entry.name], code) if ranks else []
        except Exception as error:  # One rule must not cost the others.
            logger.debug("rule %s crashed", entry.name, exc_info=True)
            reason = phrases(code)["crashed"].format(error=describe_crash(error))
            response.skipped.add(name=entry.name, reason=reason)
    for name, problem in chosen.broken.items():
        response.skipped.add(name=name, reason=phrases(code)["not_loaded"].format(error=problem))
    prices = price_observations(run, [(each.observation, each.checked_ranks) for each in observed])
    locations = locate(run, [example for each in observed for example in each.observation.examples])
    for each, price in sorted(zip(observed, prices, strict=True), key=lambda pair: -round(pair[1].gain_ns)):
        finding = _finding(run, each, price, locations, code)
        is_minor = finding.severity == SEVERITY_INFO and not each.observation.is_prominent
        (response.minor_findings if is_minor else response.findings).append(finding)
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


def _check(run: RunData, entry: Entry, ranks: list[int], thresholds: Mapping[str, float], code: str) -> list[_Observed]:
    text, steps, observed = entry.texts[code], run.derived(Steps), []
    for found in entry.rule.check(Context(run, steps, ranks, thresholds)):
        if affected := sorted(set(ranks).intersection(found.ranks)):
            keys = list(text.suggestions if found.suggestions is None else found.suggestions)
            if run.derived(gpu_ranks).issuperset(affected):
                keys = [key for key in keys if not key.startswith(_ASCEND_PREFIX)]
            savings_ns = None if found.savings_ns is None else np.broadcast_to(found.savings_ns, steps.shape)
            kept = replace(found, ranks=affected, savings_ns=savings_ns, examples=found.examples[:_MOST_EXAMPLES])
            summary = fill(text.summaries[found.variant], found.figures, found.words)
            observed.append(_Observed(entry, kept, ranks, summary, [text.suggestions[key] for key in keys]))
    return observed


def _finding(run: RunData, observed: _Observed, price: Price, locations: Mapping[Example, str], code: str) -> Finding:
    entry, found, step_ns = observed.entry, observed.observation, run.derived(Steps).step_ns
    summary = observed.summary
    if len(run.ranks) > 1 and price.gain_ns < _ABSORBED_RATIO * min(price.saving_ns, step_ns):
        summary += fill(phrases(code)["absorbed"], asdict(price), {})
    elif price.gain_ns > price.saving_ns:
        summary += fill(phrases(code)["amplified"], asdict(price), {})
    if price.is_upper_bound:
        summary += phrases(code)["in_pipeline"]
    return Finding(
        rule=entry.name,
        variant=found.variant,
        title=entry.texts[code].title,
        severity=severity_of(price.gain_ns, step_ns),
        ranks=found.ranks,
        recoverable_ns=round(price.gain_ns),
        cost_ns=round(price.cost_ns),
        cause_kinds=() if found.is_symptom else entry.rule.cause_kinds,
        summary=summary,
        suggestions=observed.suggestions,
        symptom=found.is_symptom,
        figures=found.figures,
        evidence=[_evidence(example, locations.get(example, "")) for example in found.examples],
    )


def _evidence(example: Example, location: str) -> Evidence:
    return Evidence(
        name=example.name,
        detail=example.detail,
        location=location,
        duration_ns=None if example.duration_ns is None else round(example.duration_ns),
        call_count=example.call_count,
        rank=example.rank,
    )
