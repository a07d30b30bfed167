"""Follows each wait to its origin. A rank that is late because it waited elsewhere only passes the wait on."""

import numpy as np

from npuscope.model.arrays import (
    Ids,
    group_argmax,
    group_ids,
    group_mean,
    group_min,
    group_sum,
    last_flagged,
    previous_rows,
)
from npuscope.model.job import Job
from npuscope.model.unprofiled.arrivals import UNNAMED
from npuscope.model.waits import unattributed_waits
from npuscope.v1.diagnosis_pb2 import Wait

_MOST_WAITS = 16
_LEAST_WAIT_RATIO = 0.02
# A late rank is a victim if its own waiting explains this share of its lateness.
_INHERITED_RATIO = 0.5


def trace_waits(job: Job) -> list[Wait]:
    # Each op counts twice: with its wait for a known arrival, and with the rest of its wait.
    origin = np.append(_origins(job)[job.instances.instance], np.full(len(job.ops), UNNAMED))
    member, wait = np.tile(job.ops.member, 2), np.append(job.wait, unattributed_waits(job))
    pair = group_ids(origin + 1, member)
    waited, sample = group_sum(pair, wait), group_argmax(pair, wait)
    origin, rank = origin[sample], job.members.ranks[member[sample]]
    counts = (waited > _LEAST_WAIT_RATIO * job.duration) & (origin != rank)
    origins, index = np.unique(origin[counts], return_inverse=True)
    waited, rank = waited[counts], rank[counts]
    return [
        Wait(
            origin_rank=None if origins[each] == UNNAMED else origins[each],
            waiting_ranks=np.sort(rank[index == each]).tolist(),
            shortest_ns=job.per_step(waited[index == each].min()),
            longest_ns=job.per_step(waited[index == each].max()),
        )
        for each in np.argsort(-group_sum(index, waited), kind="stable")[:_MOST_WAITS]
    ]


def _origins(job: Job) -> Ids:
    """Per instance: the rank at the head of the chain of waits that leads to it."""
    latest, parent = _last_captured(job)
    unprofiled, instances = job.unprofiled, job.instances
    rows = np.flatnonzero(unprofiled.arrival > instances.last_start[unprofiled.instance])
    rows = rows[unprofiled.arrival[rows] == job.all_arrived[unprofiled.instance[rows]]]
    at, earlier = unprofiled.instance[rows], unprofiled.earlier_op[rows]
    is_own = unprofiled.own_delay[rows] >= _INHERITED_RATIO * (unprofiled.arrival[rows] - instances.last_start[at])
    latest[at] = unprofiled.rank[rows]
    parent[at] = np.where(is_own | (earlier < 0), at, instances.instance[earlier])
    for _ in range(instances.count.bit_length()):
        parent = parent[parent]
    return np.asarray(latest[parent])


def _last_captured(job: Job) -> tuple[Ids, Ids]:
    """Per instance: the captured rank that came last, and the instance that made it late (itself, if none did)."""
    ops, instances = job.ops, job.instances
    instance = instances.instance
    last_op = group_argmax(instance, instances.start)
    lateness = instances.last_start - group_min(instance, instances.start)
    # A rank was level with the others when it last left an instance with them. Ops beside compute level nobody.
    partner = np.where(ops.is_p2p, group_sum(instance, ops.member + 1)[instance].astype(np.int64), 0)
    previous, is_async = previous_rows(group_ids(ops.stream, partner)), job.overlap.is_async
    own_iteration = group_ids(ops.member, job.peers.iteration)
    iteration_start = group_argmax(own_iteration, -ops.start)[own_iteration]
    since = np.where(is_async | (previous < 0) | is_async[previous], iteration_start, previous + 1)
    wait = np.where(is_async, 0, job.wait)
    waited_before = np.cumsum(wait) - wait
    waited = waited_before - waited_before[since]
    extra_wait = waited[last_op] - group_min(instance, waited)
    source = last_flagged(wait > group_mean(ops.member, wait)[ops.member] / 2)[last_op]
    inherits = (extra_wait > _INHERITED_RATIO * lateness) & (source >= since[last_op])
    return ops.members.ranks[ops.member[last_op]], np.where(inherits, instance[source], np.arange(instances.count))
