"""Slow links in groups whose transfers were not recorded, as at Level0. Only the ops' ends and lengths show them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import (
    Flags,
    Ids,
    Values,
    group_argmax,
    group_ids,
    group_max,
    group_mean,
    group_median,
    group_min,
    group_sum,
    ratio,
    rows_by_group,
)
from npuscope.model.collectives.clocks import ONE_SIDED_TYPES
from npuscope.model.collectives.fused import COMPUTING_TYPES
from npuscope.model.job import Job
from npuscope.model.replay.replayer import Saving
from npuscope.model.topology.hosts import host_of
from npuscope.v1 import diagnosis_pb2 as api
from npuscope_tuner.diagnosis.prose import sentence
from npuscope_tuner.diagnosis.suspects.suspect import LEAST_EXCESS_RATIO, Suspect

_LOGGED_GROUPS = "SELECT DISTINCT group_key FROM links WHERE transport <> 'LOCAL'"
# A slow link stretches nearly all of a group's transfer time, by this much or more.
_STRETCHED_SHARE = 0.7
_LEAVING_LATE_RATIO = 1.1
_SLOWER_GROUP_RATIO = 1.25
_CLOCK_ERROR_NS = 10_000
_LEAST_OP_COUNT = 3
_COSTLY_RATIO = 0.05


@dataclass(frozen=True, eq=False)
class Channels:
    """A channel is a group for collectives, and a pair of ranks for sends and receives. Each array is per op."""

    channel: Ids
    # Whether it has no record of its transfers, but was captured on all its members.
    is_unlogged: Flags
    # The transfer time of the same op in the quicker of the like channels; NaN if there is only this channel.
    usual_transfer: Values


def find_channels(job: Job) -> Channels:
    ops, peers, instance = job.ops, job.peers, job.instances.instance
    logged = {row.group_key for row in job.run.rows(_LOGGED_GROUPS)}
    is_unlogged = np.array([group.key not in logged for group in ops.groups])[ops.group]
    is_unlogged &= (job.instances.size[instance] > 1) & ~np.isin(instance, job.unprofiled.instance)
    if not is_unlogged.any():
        return Channels(ops.group, is_unlogged, np.full(len(ops), np.nan))
    lowest, highest = (each(instance, 1.0 * ops.member)[instance].astype(np.int64) for each in (group_min, group_max))
    channel = group_ids(ops.group, lowest * ops.is_p2p, highest * ops.is_p2p)
    # Channels are alike only if they span as many hosts, as links between hosts have another speed.
    host = np.array([host_of(job.run, rank).first_rank for rank in job.members.ranks.tolist()])[ops.member]
    one_per_host = group_argmax(group_ids(channel, host), ops.start)
    same_op = group_ids(peers.position, peers.iteration, np.bincount(channel[one_per_host])[channel])
    has_peer = group_min(same_op, 1.0 * channel) < group_max(same_op, 1.0 * channel)
    usual = group_median(same_op, group_min(instance, job.transfer)[instance])
    return Channels(channel, is_unlogged, np.where(has_peer, usual, np.nan)[same_op])


def unlogged_link_suspects(job: Job, channels: Channels, has_more_data: Flags) -> list[Suspect]:
    """`has_more_data` is per op: whether another suspect, such as a hot expert, makes it larger than its peers."""
    ops, instance = job.ops, job.instances.instance
    counts = channels.is_unlogged & ~has_more_data & (ops.is_p2p | ~ops.has_type(*ONE_SIDED_TYPES))
    if not counts.any():
        return []
    first_to_leave = group_min(instance, job.transfer)[instance]
    stream = group_ids(channels.channel, ops.member)
    leaves_last = _is_stretched(
        job, stream, counts & ~ops.is_p2p, _LEAVING_LATE_RATIO * first_to_leave + _CLOCK_ERROR_NS
    )
    is_comparable = counts & ~ops.has_type(*COMPUTING_TYPES)
    is_slower = _is_stretched(job, stream, is_comparable, _SLOWER_GROUP_RATIO * channels.usual_transfer)
    usual = np.where(is_slower, np.fmin(channels.usual_transfer, first_to_leave), first_to_leave)
    excess = np.where(counts & (leaves_last | is_slower), np.maximum(job.transfer - usual, 0), 0)
    lost = group_max(channels.channel, group_sum(stream, excess)[stream])
    slow: dict[frozenset[int], list[int]] = defaultdict(list)
    rows_of = rows_by_group(channels.channel, len(lost))
    for channel in np.flatnonzero(lost > LEAST_EXCESS_RATIO * job.duration).tolist():
        rows = rows_of[channel]
        members, last = frozenset(ops.rank[rows].tolist()), frozenset(ops.rank[rows[leaves_last[rows]]].tolist())
        if len(last) == 2 < len(members) or is_slower[rows].any():
            slow[last if len(last) == 2 else members].append(channel)
    if not slow:
        return []
    in_slow_channel = np.isin(channels.channel, [channel for each in slow.values() for channel in each])
    return [_suspect(job, list(slow), np.where(in_slow_channel, excess, 0))]


def _culprits(job: Job, places: Sequence[frozenset[int]]) -> tuple[str, frozenset[int]]:
    """What the slow places have in common, as the key of a sentence and its ranks. A place is two ends, or a group."""
    smallest, everyone = min(places, key=len), frozenset[int]().union(*places)
    if len(smallest) == 2 and all(smallest <= place for place in places):
        return "unlogged_link", smallest
    if len(common := frozenset.intersection(*places)) == 1:
        return "unlogged_port", common
    hosts = set.intersection(*({host_of(job.run, rank) for rank in place} for place in places))
    if len(hosts) == 1 < len(places) and all(len(place) == 2 for place in places):
        return "unlogged_port", frozenset(rank for rank in everyone if host_of(job.run, rank) in hosts)
    return "slow_group", everyone


def _is_stretched(job: Job, stream: Ids, counts: Flags, limit: Values) -> Flags:
    """Per op: whether its stream's transfers are past their limit, in nearly all of their time and in several ops."""
    is_past, weight = counts & (job.transfer > limit), np.where(counts, np.fmin(job.transfer, limit), 0)
    share = ratio(group_sum(stream, weight * is_past), group_sum(stream, weight))
    is_sizeable = is_past & (weight > group_mean(stream, weight)[stream] / 2)
    least_count = min(_LEAST_OP_COUNT, max(job.peers.iteration_count, 2))
    return np.asarray((share > _STRETCHED_SHARE) & (group_sum(stream, is_sizeable) >= least_count))[stream]


def _suspect(job: Job, places: Sequence[frozenset[int]], saving: Values) -> Suspect:
    key, ranks = _culprits(job, places)
    member = int(group_sum(job.ops.member, saving).argmax())
    is_own = (job.ops.member == member) & (saving > 0)
    observed, expected = (job.per_step(each[is_own].sum()) for each in (job.transfer, job.transfer - saving))
    return Suspect(
        api.CAUSE_KIND_SLOW_LINK,
        [] if key == "slow_group" else sorted(ranks),
        Saving(transfer=saving),
        sentence(key, ranks=sorted(ranks), observed_ns=observed, expected_ns=expected),
        observed,
        expected,
        evidence=[sentence("no_link_records")],
        is_like_noise=True,
    )


def could_hide_a_slow_link(job: Job, channels: Channels) -> bool:
    """Whether some rank waits long for transfers that were not recorded. One fault can stretch all of those alike."""
    is_unchecked = channels.is_unlogged & job.overlap.is_joined
    return bool(group_sum(job.ops.member, job.transfer * is_unchecked).max() > _COSTLY_RATIO * job.duration)
