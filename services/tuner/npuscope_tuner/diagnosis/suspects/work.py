"""Ranks that compute longer because they are given more to do: longer samples, or a heavier pipeline stage."""

import numpy as np

from npuscope.model.arrays import Flags, Values, group_ids, group_max, group_mean, group_min, lower_median, ratio
from npuscope.model.job import Job
from npuscope.model.replay.balance import (
    compute_grid,
    even_out_stages,
    even_out_work,
    mean_compute_per_step,
    stage_compute,
)
from npuscope.model.replay.replayer import Saving
from npuscope.model.stages import HEAVY_STAGE_EXCESS
from npuscope.v1 import diagnosis_pb2 as api
from npuscope_tuner.diagnosis.evidence.device_speeds import DeviceSpeeds
from npuscope_tuner.diagnosis.evidence.kernel_gaps import kernel_gaps
from npuscope_tuner.diagnosis.prose import Sentence, sentence
from npuscope_tuner.diagnosis.suspects.experts import ExpertLoad
from npuscope_tuner.diagnosis.suspects.suspect import Suspect

# A smaller excess is the everyday spread of samples and devices.
_LEAST_EXCESS = 0.045
# Segments that differ from their peers' by less than this are noise, which no fix removes.
_SEGMENT_NOISE_RATIO = 0.1


def uneven_work_suspects(job: Job, speeds: DeviceSpeeds, experts: ExpertLoad, compute: Values) -> list[Suspect]:
    """`compute` is the timeline's, without what slow devices and hot experts add."""
    spread = speeds.spread[job.timeline.member]
    work = _without_routing(job, experts, compute / spread)
    grid = compute_grid(job, work)
    mean = job.stage_mean(grid)
    # The ranks of a tensor-parallel group share their samples, so their mean shows the work with less of the noise.
    excess = np.nan_to_num(job.mean(ratio(grid, mean, 1), job.peers.tensor_group) - 1)
    if not experts.is_expert_segment.any():
        excess = np.fmax(excess, np.where(speeds.like.has_other_work[:, None], ratio(grid, mean, 1) - 1, -1))
    if excess.max(axis=0).mean() < _LEAST_EXCESS:
        return []
    is_heavy = excess > np.maximum(excess.max(axis=0) / 2, _LEAST_EXCESS / 3)
    is_steady = bool((is_heavy == is_heavy[:, :1]).all())
    blamed = is_heavy[:, 0] if is_steady else job.members.has_compute
    busiest = excess.argmax(axis=0), np.arange(grid.shape[1])
    observed, expected = (job.per_step(np.nansum(each[busiest])) for each in (grid, mean))
    ranks, key = job.members.ranks[blamed].tolist(), "steady_workload" if is_steady else "shifting_workload"
    suspect = Suspect(
        api.CAUSE_KIND_WORKLOAD_IMBALANCE,
        ranks,
        Saving(
            local=(work - even_out_work(job, work, _SEGMENT_NOISE_RATIO)) * spread,
            transfer=_saving_in_transfers(job, experts, excess),
        ),
        sentence(key, ranks=ranks, observed_ns=observed, expected_ns=expected),
        observed,
        expected,
        kernel_gaps(job, blamed, np.isin(job.peers.stage, job.peers.stage[blamed]) & ~blamed).largest,
        _work_evidence(speeds, blamed, is_steady),
        is_like_noise=not is_steady,
    )
    return [suspect]


def _without_routing(job: Job, experts: ExpertLoad, compute: Values) -> Values:
    """Gives the experts of each group their mean load, as even samples would leave the routing as uneven as it is."""
    if not experts.is_expert_segment.any():
        return compute
    peers, op = job.peers, job.timeline.op
    same = group_ids(experts.group[job.timeline.member], peers.position[op], peers.iteration[op])
    mean = group_mean(same, np.where(experts.is_expert_segment, compute, np.nan))[same]
    return np.where(experts.is_expert_segment, mean, compute)


def _saving_in_transfers(job: Job, experts: ExpertLoad, excess: Values) -> Values:
    """Per op. Ops that carry activations grow with the samples: those within a replica, and the experts' exchanges."""
    ops, peers, instance = job.ops, job.peers, job.instances.instance
    replica = 1.0 * peers.replica[ops.member]
    in_one_replica = (group_min(instance, replica) == group_max(instance, replica)) & (job.instances.size > 1)
    own_excess = excess[ops.member, peers.iteration]
    same_op = group_ids(peers.position, peers.iteration)
    # Attention grows faster than the samples, so the ops differ by no more than the compute does.
    most = job.transfer * np.abs(own_excess) / (1 + own_excess).clip(0.1)
    in_replica = np.clip(job.transfer - group_mean(same_op, job.transfer)[same_op], -most, most)
    busiest = np.maximum(group_max(instance, own_excess)[instance], 0)
    in_exchange = job.transfer * busiest / (1 + busiest)
    return np.where(experts.is_exchange, in_exchange, np.where(in_one_replica[instance], in_replica, 0))


def _work_evidence(speeds: DeviceSpeeds, blamed: Flags, is_steady: bool) -> list[Sentence]:
    if speeds.like.has_other_work.any():
        return [sentence("shapes_differ")]
    return [sentence("no_shapes")] if is_steady and np.isnan(speeds.like.slowness[blamed]).all() else []


def stage_suspects(job: Job, compute: Values) -> list[Suspect]:
    stage, totals, has_compute = job.peers.stage, stage_compute(job, compute), job.members.has_compute
    usual = lower_median(totals)
    excess = np.nan_to_num(ratio(totals, np.array(usual), 1) - 1)
    is_heavy = excess > max(HEAVY_STAGE_EXCESS, excess.max() / 2)
    if not is_heavy.any():
        return []
    blamed, others = is_heavy[stage], ~is_heavy[stage] & has_compute
    observed, expected = (mean_compute_per_step(job, compute, each) for each in (blamed, others))
    ranks, stages = job.members.ranks[blamed].tolist(), ", ".join(map(str, np.flatnonzero(is_heavy)))
    gaps = kernel_gaps(job, blamed, others)
    key = "numbered_stage" if job.peers.stages_are_numbered else "stage"
    suspect = Suspect(
        api.CAUSE_KIND_STAGE_IMBALANCE,
        ranks,
        Saving(local=compute - even_out_stages(job, compute, np.where(is_heavy, usual, totals))),
        sentence(key, stages=stages, ranks=ranks, observed_ns=observed, expected_ns=expected),
        observed,
        expected,
        gaps.largest,
        [sentence("stage_same_work")] if gaps.is_same_work else gaps.dimension,
    )
    return [suspect]
