"""From a run to its causes, in words."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import duckdb

from npuscope.errors import describe_crash
from npuscope.model.job import job_of
from npuscope.model.links import slow_links, stalled_links
from npuscope.model.replay.replayer import Saving
from npuscope.model.steps.grids import Steps
from npuscope.model.steps.selection import at_step
from npuscope.model.topology.hosts import host_of, runs_on_cpus
from npuscope.model.topology.peers import marks_steps
from npuscope.store.run_data import RunData
from npuscope.tables.communication import LINKS
from npuscope.translation import say_all
from npuscope.v1.diagnosis_pb2 import (
    CAUSE_KIND_DATALOADER,
    CAUSE_KIND_HOST,
    CAUSE_KIND_SLOW_COMPUTE,
    CAUSE_KIND_SLOW_LINK,
    Cause,
    CauseKind,
    DiagnoseResponse,
    Replay,
    Wait,
)
from npuscope.v1.run_pb2 import LANGUAGE_EN, Language, Skipped
from npuscope_tuner.diagnosis.limits import Limit, coverage_caveats, damaged_ranks, find_limits
from npuscope_tuner.diagnosis.pricing import Priced, price
from npuscope_tuner.diagnosis.prose import Sentence, sentence, suggestions
from npuscope_tuner.diagnosis.shared_steps import unshared_steps
from npuscope_tuner.diagnosis.suspects.finding import find_suspects
from npuscope_tuner.diagnosis.suspects.unlogged_links import could_hide_a_slow_link, find_channels
from npuscope_tuner.diagnosis.waits import trace_waits

logger = logging.getLogger(__name__)

# A cause is called hidden if fixing it alone wins less than this share of what it costs.
_MASKED_RATIO = 0.7
# Several ranks that have one of these, and share a host, point to that host.
_KINDS_OF_A_HOST = (CAUSE_KIND_SLOW_COMPUTE, CAUSE_KIND_DATALOADER, CAUSE_KIND_HOST, CAUSE_KIND_SLOW_LINK)


@dataclass(frozen=True)
class _Diagnosis:
    limits: Sequence[Limit]
    causes: Sequence[Priced] = ()
    waits: Sequence[Wait] = ()
    replay: Replay | None = None
    could_hide_a_slow_link: bool = False


def diagnose(run: RunData, step: int | None = None, language: Language.ValueType = LANGUAGE_EN) -> DiagnoseResponse:
    run = at_step(run, step)
    found = run.derived(_diagnose)
    causes = [_cause(run, priced, found, language) for priced in found.causes]
    verdict = _cause_sentences(run, found.causes[0], found) if causes else _without_cause(run, found)
    return DiagnoseResponse(
        causes=causes,
        waits=found.waits,
        replay=found.replay,
        skipped=[Skipped(name=each.check, reason=each.reason.say(language), ranks=each.ranks) for each in found.limits],
        summary=say_all(verdict + coverage_caveats(run), language),
    )


def _diagnose(run: RunData) -> _Diagnosis:
    try:
        found = _find_causes(run)
    except (ArithmeticError, LookupError, ValueError, duckdb.DataError) as error:
        # Data that misleads it must not cost the report.
        logger.debug("the diagnosis of %s crashed", run.name, exc_info=True)
        reason = sentence("skip_crashed", error=describe_crash(error))
        found = _Diagnosis([Limit("stragglers", reason, hides_ranks=True)])
    return replace(found, limits=[*found.limits, *unshared_steps(run)])


def _find_causes(run: RunData) -> _Diagnosis:
    job = job_of(run)
    if not job or not job.compares_ranks:
        return _Diagnosis([Limit("stragglers", sentence("skip_stragglers"), hides_ranks=True)])
    channels = find_channels(job)
    causes, replay = price(job, find_suspects(job, slow_links(run), channels))
    # The savings are as large as the run, and the cache would keep them.
    causes = [replace(cause, suspect=replace(cause.suspect, saving=Saving())) for cause in causes]
    limits = find_limits(job, replay, stalled_links(run))
    return _Diagnosis(limits, causes, trace_waits(job), replay, could_hide_a_slow_link(job, channels))


def _cause(run: RunData, priced: Priced, found: _Diagnosis, language: Language.ValueType) -> Cause:
    suspect = priced.suspect
    is_masked = priced.gain_ns < _MASKED_RATIO * priced.last_gain_ns
    evidence = list(suspect.evidence)
    if not priced.is_costly:
        evidence.append(sentence("costs_little"))
    elif is_masked:
        evidence.append(sentence("masked", cost_ns=priced.last_gain_ns))
    is_cpu = suspect.kind == CAUSE_KIND_SLOW_COMPUTE and runs_on_cpus(run)
    return Cause(
        kind=suspect.kind,
        ranks=suspect.ranks,
        recoverable_ns=priced.gain_ns,
        summary=say_all(_cause_sentences(run, priced, found), language),
        observed_ns=suspect.observed_ns,
        expected_ns=suspect.expected_ns,
        kernels=suspect.kernels,
        evidence=[each.say(language) for each in evidence],
        suggestions=suggestions("SLOW_COMPUTE_ON_CPUS" if is_cpu else CauseKind.Name(suspect.kind), language),
    )


def _cause_sentences(run: RunData, priced: Priced, found: _Diagnosis) -> list[Sentence]:
    # Without step markers, the gain is that of the window which all ranks captured.
    step_ns = run.derived(Steps).step_ns if marks_steps(run) else 0
    step_ns = step_ns or (found.replay.measured_step_ns if found.replay else 0)
    key = "gain" if marks_steps(run) else "gain_of_capture"
    host, *other_hosts = {host_of(run, rank).name for rank in priced.suspect.ranks} or {None}
    is_of_a_host = priced.suspect.kind in _KINDS_OF_A_HOST and len(priced.suspect.ranks) > 1 and not other_hosts
    return [
        priced.suspect.summary,
        *([sentence("on_host", host=host)] if host and is_of_a_host else []),
        sentence(key, gain_ns=priced.gain_ns, step_ns=step_ns, share=priced.gain_ns / step_ns),
    ]


def _without_cause(run: RunData, found: _Diagnosis) -> list[Sentence]:
    """An all-clear needs every rank, whole."""
    if not found.replay:
        return [sentence("single_rank" if len(run.ranks) == 1 else "not_compared")]
    damaged = damaged_ranks(run)
    is_whole = not (damaged or coverage_caveats(run) or any(limit.hides_ranks for limit in found.limits))
    return [
        sentence("none_found" if not is_whole else "even_ranks" if found.could_hide_a_slow_link else "balanced"),
        *(limit.reason for limit in found.limits if limit.in_verdict),
        *([sentence("damaged", ranks=damaged)] if damaged else []),
        *([sentence("links_unchecked")] if found.could_hide_a_slow_link or not run.ranks_with(LINKS) else []),
    ]
