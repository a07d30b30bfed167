"""Ranks that were not captured, and come late."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from npuscope.model.arrays import Flags, Values, group_ids, group_max, group_min, group_sum, ratio
from npuscope.model.job import Job
from npuscope.model.replay.replayer import Saving
from npuscope.model.unprofiled.arrivals import UNNAMED
from npuscope.tables.communication import LINKS
from npuscope.v1 import diagnosis_pb2 as api
from npuscope_tuner.diagnosis.prose import Sentence, sentence
from npuscope_tuner.diagnosis.suspects.suspect import LEAST_EXCESS_RATIO, Suspect, most_saved_on_a_rank

# A transfer under this share of its group's longest is mostly latency, which a slow link does not stretch.
_SIZEABLE_RATIO = 0.25
_ALIKE_RATIO = 0.7
# A delay of up to this many times a known cause's may be that cause's, passed on.
_INHERITED_FACTOR = 1.5
# A kind of group is busy if ranks wait in it this often, against the busiest kind.
_BUSY_GROUP_RATIO = 0.25


def with_unprofiled_suspects(job: Job, profiled: Sequence[Suspect]) -> list[Suspect]:
    """Adds to the suspects among the profiled ranks. What those explain of an unprofiled rank's delay is theirs."""
    unprofiled = job.unprofiled
    if not len(unprofiled.rank):
        return list(profiled)
    profiled, is_inherited = _with_inherited_delays(job, profiled)
    is_certain = _is_observed(job) & ~_looks_like_a_link(job)
    ranks, index = np.unique(np.where(is_certain, unprofiled.rank, UNNAMED), return_inverse=True)
    delay = group_sum(index, np.where(is_inherited, 0, unprofiled.own_delay))
    is_late, is_named = delay > LEAST_EXCESS_RATIO * job.duration, ranks != UNNAMED
    if (is_late & is_named).any():
        blamed = is_late & is_named & (delay > delay[is_named].max() / 2)
        runners_up = sorted(np.flatnonzero(is_late & is_named & ~blamed), key=lambda each: -delay[each])[:1]
        evidence = [sentence("next_late", rank=ranks[each], delay_ns=job.per_step(delay[each])) for each in runners_up]
        # Ranks that cannot be followed through all their groups may only be passing these ranks' delay on.
        is_relay = ~is_named[index] & (_delay_of_source(job) < _INHERITED_FACTOR * delay[blamed].max())
        suspect = _named(job, ranks[blamed].tolist(), blamed[index], evidence)
        profiled = [
            *profiled,
            replace(suspect, saving=suspect.saving + _on_time(job, is_relay & ~is_inherited), is_like_noise=True),
        ]
        is_inherited |= is_relay
    unnamed = ~is_named[index] & ~is_inherited
    if unprofiled.own_delay[unnamed].sum() > LEAST_EXCESS_RATIO * job.duration:
        return [*profiled, _unnamed(job, unnamed)]
    return list(profiled)


def _delay_of_source(job: Job) -> Values:
    """Per row: the whole delay of its rank, or where that is unnamed, of its group."""
    unprofiled = job.unprofiled
    source = group_ids(unprofiled.rank + 1, np.where(unprofiled.rank == UNNAMED, job.ops.group[unprofiled.op], 0))
    return group_sum(source, unprofiled.own_delay)[source]


def _with_inherited_delays(job: Job, profiled: Sequence[Suspect]) -> tuple[Sequence[Suspect], Flags]:
    """A delay can reach an unprofiled rank through groups that no capture shows. Also flags such rows."""
    costs = [most_saved_on_a_rank(job, suspect.saving) for suspect in profiled]
    if max(costs, default=0) < 2 * LEAST_EXCESS_RATIO * job.duration:
        return profiled, np.zeros(len(job.unprofiled.rank), bool)
    worst, is_inherited = profiled[int(np.argmax(costs))], _delay_of_source(job) < _INHERITED_FACTOR * max(costs)
    with_delays = replace(worst, saving=worst.saving + _on_time(job, is_inherited))
    return [with_delays if suspect is worst else suspect for suspect in profiled], is_inherited


def _is_observed(job: Job) -> Flags:
    """Per row: whether the captures show what its rank waits for. If not, it may be waiting for a rank out of sight."""
    ops, profiled = job.ops, set(job.members.ranks.tolist())
    joins_per_rank = np.bincount(ops.group, job.overlap.is_joined) / [len(group.captured) for group in ops.groups]
    is_pipeline = np.bincount(ops.group, ops.is_p2p) > 0
    is_busy = joins_per_rank >= _BUSY_GROUP_RATIO * joins_per_rank.max()
    # The members of a busy collective wait for their pipelines alike, so comparing them there is enough.
    if not is_pipeline[joins_per_rank.argmax()]:
        is_busy &= ~is_pipeline
    shown_by_kind: dict[tuple[str | None, int], set[int]] = defaultdict(set)
    for place in np.flatnonzero(is_busy).tolist():
        group = ops.groups[place]
        # A pipeline shows only a profiled rank's neighbours, which may wait for the next ones.
        is_shown = not is_pipeline[place] or len(group.members - profiled) == 1
        shown_by_kind[group.role, len(group.order)] |= group.members if is_shown else set()
    return np.isin(job.unprofiled.rank, sorted(set.intersection(*shown_by_kind.values())))


def _unnamed(job: Job, rows: Flags) -> Suspect:
    unprofiled, observed = job.unprofiled, job.per_step(_waits(job, rows).max())
    is_seen = rows & unprofiled.is_seen & (unprofiled.rank != UNNAMED)
    delay = group_sum(unprofiled.rank[is_seen], unprofiled.own_delay[is_seen])
    last_seen = np.flatnonzero(delay > max(delay.max(initial=0) / 2, LEAST_EXCESS_RATIO * job.duration)).tolist()
    return Suspect(
        api.CAUSE_KIND_UNPROFILED_RANK,
        [],
        _on_time(job, rows),
        sentence("unnamed_rank", observed_ns=observed),
        observed,
        evidence=[sentence("last_seen", ranks=last_seen)] if last_seen else [],
        is_like_noise=True,
    )


def _looks_like_a_link(job: Job) -> Flags:
    """Per row. A slow link stretches all of a group's ops alike; a late rank's delay does not follow their size."""
    unprofiled, group = job.unprofiled, job.ops.group[job.unprofiled.op]
    transfer = job.transfer[unprofiled.op]
    counts = transfer > _SIZEABLE_RATIO * group_max(group, transfer)[group]
    overrun = unprofiled.arrival - job.instances.last_start[unprofiled.instance]
    stretch = np.where(unprofiled.is_seen, 0, ratio(overrun, transfer))[counts]
    least, most = (extreme(group[counts], stretch, len(job.ops.groups)) for extreme in (group_min, group_max))
    has_several = group_sum(group, counts, len(job.ops.groups)) > job.peers.iteration_count
    return np.asarray((has_several & (least > _ALIKE_RATIO * most))[group])


def _named(job: Job, ranks: list[int], rows: Flags, evidence: Sequence[Sentence]) -> Suspect:
    waits = _waits(job, rows)
    waited = waits > waits.max() / 4
    delay = np.where(rows, job.unprofiled.own_delay, 0)
    is_certain = job.run.ranks_with(LINKS) or delay[job.unprofiled.is_seen].sum() > delay.sum() / 2
    summary = sentence(
        ("late_rank" if len(ranks) == 1 else "late_ranks") if is_certain else "late_or_link",
        ranks=ranks,
        waiting_ranks=job.members.ranks[waited].tolist(),
        wait_range_ns=(job.per_step(waits[waited].min()), job.per_step(waits.max())),
    )
    saving = _on_time(job, rows)
    return Suspect(api.CAUSE_KIND_UNPROFILED_RANK, ranks, saving, summary, job.per_step(waits.max()), evidence=evidence)


def _waits(job: Job, rows: Flags) -> Values:
    """Per member: its waiting at the instances where one of these rows came last, by its own doing."""
    unprofiled = job.unprofiled
    came_last = rows & (unprofiled.own_delay > 0) & (unprofiled.arrival == job.all_arrived[unprofiled.instance])
    held_up = np.isin(job.instances.instance, unprofiled.instance[came_last])
    return group_sum(job.ops.member, np.where(held_up, job.wait, 0))


def _on_time(job: Job, rows: Flags) -> Saving:
    return Saving(unprofiled=np.where(rows, job.unprofiled.arrival - job.unprofiled.due, 0))
