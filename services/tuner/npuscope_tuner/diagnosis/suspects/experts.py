"""Ranks whose experts are sent more tokens than the others."""

from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import Flags, Ids, Values, group_max, group_min, ratio, robust_sigma, row_means
from npuscope.model.collectives.fused import EXPERT_TYPES
from npuscope.model.job import Job
from npuscope.model.replay.balance import compute_grid, mean_compute_per_step
from npuscope.model.replay.replayer import Saving
from npuscope.model.topology.peers import ranks_joined_by
from npuscope.v1 import diagnosis_pb2 as api
from npuscope_tuner.diagnosis.evidence.kernel_gaps import kernel_gaps
from npuscope_tuner.diagnosis.prose import sentence
from npuscope_tuner.diagnosis.suspects.suspect import Suspect

# No router is even. A rank's experts are hot past this excess over the median rank's, and the others' scatter.
_LEAST_EXCESS = 0.15
_OUTLIER_SIGMAS = 4
# Where the busiest rank changes, routing is uneven past this excess.
_LEAST_SHIFTING_EXCESS = 0.35
# The part of an exchange that its size does not change.
_LATENCY_NS = 15_000


@dataclass(frozen=True, eq=False)
class ExpertLoad:
    # Per op: whether it sends tokens to experts or back, so that its size follows their load.
    is_exchange: Flags
    # Per event: whether experts ran in its segment, between two such exchanges.
    is_expert_segment: Flags
    # Per member: the ranks that share out one layer's experts have the same number.
    group: Ids
    # Per member: whether it is to blame. All are, if the busiest changes.
    is_hot: Flags
    # Members by iterations: the load over its group's mean, in groups with a hot rank; else 1.
    load: Values


def measure_experts(job: Job, compute: Values) -> ExpertLoad:
    """`compute` is the timeline's, without what slow devices add."""
    timeline = job.timeline
    is_exchange = job.ops.has_type("alltoall", "alltoallv", "alltoallvc", *EXPERT_TYPES)
    group = ranks_joined_by(job.ops, is_exchange) if is_exchange.any() else job.peers.stage
    grid = compute_grid(job, timeline.expert * ratio(compute, timeline.compute))
    over_median = ratio(grid, job.norm(grid, group), 1)
    excess = row_means(over_median) - 1
    is_usual = excess < _LEAST_EXCESS
    noise = robust_sigma((over_median - excess[:, None])[is_usual]) / np.sqrt(grid.shape[1])
    least = max(_LEAST_EXCESS, _OUTLIER_SIGMAS * max(robust_sigma(excess[is_usual]), noise))
    is_hot = excess > np.maximum(least, group_max(group, np.nan_to_num(excess))[group] / 3)
    load = np.nan_to_num(ratio(grid, job.mean(grid, group), 1), nan=1)
    if is_hot.any():
        load = np.where(
            (group_max(group, 1.0 * is_hot)[group] > 0)[:, None], row_means(load)[:, None], np.ones_like(load)
        )
    elif (load.max(axis=0) - 1).mean() > _LEAST_SHIFTING_EXCESS:
        is_hot = np.nansum(grid, axis=1) > 0
    else:
        load = np.ones_like(load)
    return ExpertLoad(is_exchange, (timeline.expert > 0) & (timeline.attention == 0), group, is_hot, load)


def evenly_routed(job: Job, experts: ExpertLoad, compute: Values) -> Values:
    """Per event: its segment's compute if each rank's experts got their share of the tokens."""
    expert = job.timeline.expert * ratio(compute, job.timeline.compute)
    # Activations and permutations between the experts' matrix products follow the load too, but not all else does.
    segment = compute_grid(job, np.where(experts.is_expert_segment, compute, expert))
    usual = job.mean(segment, experts.group)
    share = np.where(experts.load == 1, 0, 1 - ratio(row_means(usual), row_means(segment), 1)[:, None])
    if experts.is_hot.all():
        share = 1 - ratio(usual, segment, 1)
    return compute - job.share_out(np.where(experts.is_expert_segment, compute, expert), share)


def expert_suspects(job: Job, experts: ExpertLoad, compute: Values) -> list[Suspect]:
    if not experts.is_hot.any():
        return []
    mended, is_hot = evenly_routed(job, experts, compute), experts.is_hot
    observed, expected = (mean_compute_per_step(job, each, is_hot) for each in (compute, mended))
    ranks, load = job.members.ranks[is_hot].tolist(), float(experts.load.max(axis=0).mean())
    suspect = Suspect(
        api.CAUSE_KIND_WORKLOAD_IMBALANCE,
        ranks,
        Saving(local=compute - mended, transfer=_saving_in_exchanges(job, experts)),
        sentence("shifting_experts" if is_hot.all() else "hot_experts", ranks=ranks, load=load),
        observed,
        expected,
        kernel_gaps(job, is_hot, np.isin(experts.group, experts.group[is_hot]) & ~is_hot).largest,
        [sentence("only_experts")],
    )
    return [suspect]


def _saving_in_exchanges(job: Job, experts: ExpertLoad) -> Values:
    """Per op. An exchange lasts as long as the transfers of the rank that gets most tokens."""
    ops, instance = job.ops, job.instances.instance
    busiest = group_max(instance, experts.load[ops.member, job.peers.iteration])[instance]
    # Padded to a capacity, every rank's exchange is as large whatever the load.
    size = np.nan_to_num(ops.size)
    is_padded = ops.has_type("alltoall") & (group_min(instance, size) == group_max(instance, size))[instance]
    longest = group_max(instance, job.transfer)[instance]
    even = longest - np.maximum(longest - _LATENCY_NS, 0) * (1 - 1 / np.maximum(busiest, 1))
    return np.where(experts.is_exchange & ~is_padded, np.maximum(job.transfer - even, 0), 0)
