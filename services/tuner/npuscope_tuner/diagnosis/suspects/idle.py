"""Ranks whose device idles longer than their peers': for a stall with a name, or else for the host."""

from dataclasses import replace
from itertools import compress

import numpy as np

from npuscope.model.arrays import Flags, Values, group_median
from npuscope.model.job import Job
from npuscope.model.replay.replayer import Saving
from npuscope.model.timeline.events import FINISH
from npuscope.v1 import diagnosis_pb2 as api
from npuscope_tuner.diagnosis.evidence.host_speeds import SLOW_HOST_RATIO, HostTimes, measure_hosts
from npuscope_tuner.diagnosis.evidence.hosts_unrecorded import estimate_hosts, idle_of_a_healthy_host
from npuscope_tuner.diagnosis.evidence.idle_time import (
    IdleExcess,
    excess_by_segment,
    idle_excess,
    idle_grid,
    idle_suspect,
    usual_idle,
    worst_ranks,
)
from npuscope_tuner.diagnosis.prose import Sentence, sentence
from npuscope_tuner.diagnosis.suspects.stalls import STALL_KINDS, extra_stall_time, stall_suspect
from npuscope_tuner.diagnosis.suspects.suspect import Suspect, most_saved_on_a_rank

# In a launch-bound job, a rank is named only if its host works this share of the job longer than its peers'.
_LEAST_HOST_RATIO = 0.035
# No noise looks like a slow host that works this share of the job longer.
_CLEAR_HOST_RATIO = 0.1
# A host is as slow as the worst one if it has this share of that one's extra time.
_AS_SLOW_RATIO = 0.7


def idle_suspects(job: Job) -> list[Suspect]:
    other, hosts = _other_idle(job), measure_hosts(job) if len(job.launches.event) else estimate_hosts(job)
    stalled = {name: extra_stall_time(job, name, other) for name in STALL_KINDS}
    # A rank is not at fault for idle time if it is only behind by chance, or if a stall has put it behind.
    extra = hosts.extra if hosts.is_launch_bound else np.full(len(job.members), np.nan)
    is_excused = extra < np.maximum(_LEAST_HOST_RATIO * job.duration, _AS_SLOW_RATIO * np.nan_to_num(extra).max())
    is_excused |= sum(stalled.values()) > np.fmin(extra, other.lost) / 2
    after_stalls = replace(other, lost=np.where(is_excused, other.lost, 0))
    found = (stall_suspect(job, name, after_stalls, stalled[name]) for name in STALL_KINDS)
    stalls = [each for each in found if each]
    if not (host := _host_suspect(job, hosts, replace(other, lost=np.where(is_excused, 0, other.lost)))):
        return stalls
    # A slow CPU fetches data and collects garbage slowly too.
    of_host = most_saved_on_a_rank(job, host.saving)
    is_part = [
        set(each.ranks) <= set(host.ranks) and most_saved_on_a_rank(job, each.saving) < of_host for each in stalls
    ]
    same_fault = list(compress(stalls, is_part))
    host = replace(host, saving=sum((each.saving for each in same_fault), host.saving))
    return [*(each for each in stalls if each not in same_fault), host]


def _other_idle(job: Job) -> IdleExcess:
    timeline = job.timeline
    # On a rank without a host trace, its other idle time holds the stalls that are told apart on the others.
    stalls = idle_grid(job, timeline.dataloader + timeline.gc, job.members.has_host_spans)
    grid = idle_grid(job, timeline.other_idle, job.members.has_compute)
    grid -= np.where(np.isnan(stalls), np.nan_to_num(job.stage_norm(stalls)), 0)
    return idle_excess(job, grid, usual_idle(job, grid, differs_by_stage=True))


def _host_suspect(job: Job, hosts: HostTimes, excess: IdleExcess) -> Suspect | None:
    timeline = job.timeline
    if not (blamed := worst_ranks(job, excess)).any():
        return None
    # Slow hosts that wait for each other take turns at idling, so some may show little. Their launches give them away.
    if is_slow_cpu := bool((hosts.slowness[blamed] > SLOW_HOST_RATIO).any()):
        blamed |= hosts.extra > max(_AS_SLOW_RATIO * np.nanmax(hosts.extra[blamed]), _LEAST_HOST_RATIO * job.duration)
    saving = excess_by_segment(job, timeline.other_idle, excess, blamed)
    evidence = _host_evidence(job, saving, blamed)
    if is_slow_cpu:
        evidence.append(sentence("slow_launches", slowness=np.nanmax(hosts.slowness[blamed])))
    if not len(job.launches.event):
        saving = np.minimum(saving, timeline.other_idle - idle_of_a_healthy_host(job))
    saving[timeline.event_type == FINISH] = np.where(blamed, _excess_after_last_op(job, blamed), 0)
    suspect = idle_suspect(job, api.CAUSE_KIND_HOST, "host", excess, blamed, saving)
    # A host that keeps up prefetches weights as early as its peers do.
    prefetches = blamed[job.ops.member] & job.overlap.is_async & job.ops.has_type("allGather")
    with_prefetches = suspect.saving + Saving(issue=np.where(prefetches, job.duration, 0))
    is_clear = is_slow_cpu and bool((hosts.extra[blamed] > _CLEAR_HOST_RATIO * job.duration).any())
    return replace(suspect, saving=with_prefetches, evidence=evidence, is_like_noise=not is_clear)


def _excess_after_last_op(job: Job, blamed: Flags) -> Values:
    idle, stage = job.timeline.other_idle[job.timeline.event_type == FINISH], job.peers.stage
    return np.fmax(idle - group_median(stage, np.where(blamed, np.nan, idle))[stage], 0)


def _host_evidence(job: Job, saving: Values, blamed: Flags) -> list[Sentence]:
    if not job.members.has_host_spans[blamed].all():
        return [sentence("no_host_spans")]
    worst = int(saving.argmax())
    if saving[worst] < saving[job.cell == job.cell[worst]].sum() / 2:
        return [sentence("many_gaps")]
    op_type = job.ops.op_types[job.ops.op_type[job.timeline.op[worst]]]
    return [sentence("one_gap", longest_ns=job.timeline.other_idle[worst], op_type=op_type)]
