"""What the diagnosis could not check."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import group_min
from npuscope.model.collectives.window import has_all_members
from npuscope.model.job import Job
from npuscope.model.links import SlowLink, ranks_on_lone_links
from npuscope.problems.messages import is_note
from npuscope.store.run_data import RunData
from npuscope.tables.communication import LINKS
from npuscope.v1.diagnosis_pb2 import Replay
from npuscope.v1.run_pb2 import Coverage
from npuscope_tuner.diagnosis.prose import Sentence, sentence

# The study that the replay follows discards a trace past this error.
_MOST_REPLAY_ERROR = 0.05
# A link that is busy for less than this share of the job cannot be a cause.
_BUSY_LINK_RATIO = 0.1
# A rank that begins this share of the job after its peers holds them up for a reason from before the capture.
_LATE_START_RATIO = 0.05
# One stalled transfer is mentioned from this share of the job.
_STALL_RATIO = 0.035
_MOST_UNMATCHED_RATIO = 0.05


@dataclass(frozen=True)
class Limit:
    check: str
    reason: Sentence
    # Empty if it concerns all.
    ranks: Sequence[int] = ()
    # Whether it can hide a late rank altogether, rather than only the reason.
    hides_ranks: bool = False
    # Whether a verdict without a cause must say it too.
    in_verdict: bool = False


def find_limits(job: Job, replay: Replay, stalled_links: Sequence[SlowLink]) -> list[Limit]:
    run, ops, instances = job.run, job.ops, job.instances
    ranks = ops.members.ranks
    mismatched = ranks[instances.clocks.is_mismatched].tolist()
    on_lone_links = ranks_on_lone_links(run, job.steps, _BUSY_LINK_RATIO * job.duration)
    unchecked = [
        Limit("uncaptured-ranks", sentence("skip_missing"), run.coverage.missing_ranks, hides_ranks=True),
        Limit("stragglers", sentence("skip_no_ops"), sorted(set(run.ranks) - set(ranks.tolist())), hides_ranks=True),
        Limit("slow-compute", sentence("skip_compute"), ranks[~ops.members.has_compute].tolist(), hides_ranks=True),
        Limit(
            "kernel-timeline",
            sentence("skip_timeline"),
            ranks[ops.members.has_compute & ~ops.members.has_timeline].tolist(),
        ),
        Limit("kernel-kinds", sentence("skip_old_capture"), _stored_without_context(job), hides_ranks=True),
        Limit("host-stalls", sentence("skip_host"), ranks[~ops.members.has_host_spans].tolist()),
        Limit("slow-link", sentence("skip_links"), sorted(set(run.ranks) - set(run.ranks_with(LINKS)))),
    ]
    limits = [limit for limit in unchecked if limit.ranks]
    if mismatched:
        reason = sentence("skip_mismatched", ranks=mismatched)
        limits.append(Limit("stragglers", reason, mismatched, hides_ranks=True, in_verdict=True))
    if on_lone_links:
        reason = sentence("skip_lone_links", ranks=on_lone_links)
        limits.append(Limit("slow-link", reason, on_lone_links, hides_ranks=True, in_verdict=True))
    if job.has_broken_pipelines:
        limits.append(Limit("pipeline", sentence("skip_unpaired", share=job.unpaired_ratio), hides_ranks=True))
    limits += _late_starts(job) + _unshared_ops(job) + _stalled_transfers(job, stalled_links)
    if replay.error_ratio > _MOST_REPLAY_ERROR:
        limits.append(Limit("replay", sentence("skip_replay", error=replay.error_ratio)))
    return limits


def _stored_without_context(job: Job) -> list[int]:
    lacks_context = np.isnan(job.ops.gap_before_end[job.ops.first])
    return list(job.members.ranks[job.members.has_timeline & lacks_context].tolist())


def _unshared_ops(job: Job) -> list[Limit]:
    limits = []
    if job.window_ratio < 1:
        limits.append(
            Limit("steps", sentence("skip_window", share=job.window_ratio), hides_ranks=True, in_verdict=True)
        )
    # The ops of a rank that ran apart from the others are reported as such.
    is_unmatched = ~has_all_members(job.ops, job.instances.instance)
    if is_unmatched.mean() > _MOST_UNMATCHED_RATIO and not job.instances.clocks.is_mismatched.any():
        reason = sentence("skip_unmatched", share=is_unmatched.mean())
        limits.append(Limit("stragglers", reason, hides_ranks=True, in_verdict=True))
    return limits


def _stalled_transfers(job: Job, stalled: Sequence[SlowLink]) -> list[Limit]:
    if not stalled or stalled[0].excess_ns < _STALL_RATIO * job.duration:
        return []
    ranks = sorted(stalled[0].ends)
    reason = sentence("skip_stalled", ranks=ranks, excess_ns=stalled[0].excess_ns)
    return [Limit("slow-link", reason, ranks, hides_ranks=True, in_verdict=True)]


def _late_starts(job: Job) -> list[Limit]:
    stage = job.peers.stage
    begins = job.instances.clocks.aligned(np.arange(len(stage)), job.ops.begin)
    lateness = np.where(job.members.has_timeline, begins - group_min(stage, begins)[stage], 0)
    is_late = lateness > max(_LATE_START_RATIO * job.duration, lateness.max() / 2)
    if not is_late.any():
        return []
    ranks = job.members.ranks[is_late].tolist()
    return [
        Limit(
            "late-start",
            sentence("late_start", ranks=ranks, lateness_ns=lateness.max()),
            ranks,
            hides_ranks=True,
            in_verdict=True,
        )
    ]


def damaged_ranks(run: RunData) -> list[int]:
    named = {each.rank for each in run.problems if each.HasField("rank") and not is_note(each)}
    return sorted(named.intersection(run.ranks))


def coverage_caveats(run: RunData) -> list[Sentence]:
    coverage = run.coverage
    if coverage.size_source == Coverage.SIZE_SOURCE_UNKNOWN:
        return [sentence("unknown_size", ranks=run.ranks)] if run.groups and run.ranks else []
    key = "partial_of_more" if coverage.size_source == Coverage.SIZE_SOURCE_INFERRED else "partial"
    return [sentence(key, count=len(run.ranks), size=coverage.world_size)] if coverage.missing_ranks else []
