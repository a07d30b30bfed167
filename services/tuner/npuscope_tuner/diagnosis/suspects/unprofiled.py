"""Ranks that were not captured, and come late."""

from collections.abc import Sequence

import numpy as np

from npuscope.model.arrays import Flags, Values, group_max, group_min, group_sum, ratio
from npuscope.model.job import Job
from npuscope.model.replay.replayer import Saving
from npuscope.model.unprofiled import UNNAMED
from npuscope.tables.communication import LINKS
from npuscope.v1 import diagnosis_pb2 as api
from npuscope_tuner.diagnosis.prose import Sentence, sentence
from npuscope_tuner.diagnosis.suspects.suspect import LEAST_EXCESS_RATIO, Suspect

# A transfer under this share of its group's longest is mostly latency, which a slow link does not stretch.
_SIZEABLE_RATIO = 0.25
_ALIKE_RATIO = 0.7


def unprofiled_suspects(job: Job) -> list[Suspect]:
    unprofiled = job.unprofiled
    ranks, index = np.unique(np.where(_looks_like_a_link(job), UNNAMED, unprofiled.rank), return_inverse=True)
    delay = group_sum(index, unprofiled.own_delay)
    is_late, is_named = delay > LEAST_EXCESS_RATIO * job.duration, ranks != UNNAMED
    found = []
    if (is_late & is_named).any():
        blamed = is_late & is_named & (delay > delay[is_named].max() / 2)
        runners_up = sorted(np.flatnonzero(is_late & is_named & ~blamed), key=lambda each: -delay[each])[:1]
        evidence = [
            sentence("next_absent", rank=ranks[each], delay_ns=job.per_step(delay[each])) for each in runners_up
        ]
        found.append(_named(job, ranks[blamed].tolist(), blamed[index], evidence))
    if (is_late & ~is_named).any():
        observed = job.per_step(_waits(job, ~is_named[index]).max())
        summary = sentence("unnamed_rank", observed_ns=observed)
        found.append(Suspect(api.CAUSE_KIND_UNPROFILED_RANK, [], _on_time(job, ~is_named[index]), summary, observed))
    return found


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
        ("absent_rank" if len(ranks) == 1 else "absent_ranks") if is_certain else "absent_or_link",
        ranks=ranks,
        waiting_ranks=job.ops.ranks[waited].tolist(),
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
