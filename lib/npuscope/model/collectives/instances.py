"""Collective instances: which ops belong together, and when each began and ended on one clock."""

from dataclasses import dataclass, replace

import numpy as np

from npuscope.model.arrays import Flags, Ids, Values, group_count, group_max, group_min
from npuscope.model.collectives.clocks import Clocks, align_clocks
from npuscope.model.collectives.matching import match_in_order
from npuscope.model.collectives.ops import Ops
from npuscope.model.collectives.p2p import match_by_end, match_by_start, separate

# An op that ends this long before a member arrives, and longer than it ran, did not need that member. A smaller
# gap is taken for an error of the clocks.
_CLOCK_TOLERANCE_NS = 500_000


@dataclass(frozen=True, eq=False)
class Instances:
    # They give the common clock, on which the first rank begins at 0.
    clocks: Clocks
    # Per op, with times on the common clock.
    instance: Ids
    start: Values
    end: Values
    # Whether it ended without waiting for all, as a broadcast's root can.
    leaves_early: Flags
    # Per instance: how many captured ranks took part, and when the last of them arrived.
    size: Ids
    last_start: Values

    @property
    def count(self) -> int:
        return group_count(self.instance)


def find_instances(ops: Ops) -> Instances:
    instance = match_in_order(ops)
    clocks = align_clocks(ops, instance)
    begins = clocks.aligned(np.arange(len(ops.members)), ops.begin)
    clocks = replace(clocks, shift=clocks.shift - group_min(clocks.reference, begins)[clocks.reference])
    start, end = clocks.aligned(ops.member, ops.start), clocks.aligned(ops.member, ops.end)
    # Ranks on different references cannot be compared, however their ops line up.
    reference = clocks.reference[ops.member].astype(np.float64)
    instance = separate(instance, reference != group_min(instance, reference)[instance])
    apart = reference * (end.max() + 1e9)
    instance = match_by_start(ops, match_by_end(ops, instance, end + apart), start + apart, end + apart)
    last_start = group_max(instance, start)
    leaves_early = end < last_start[instance] - np.maximum(_CLOCK_TOLERANCE_NS, ops.duration)
    return Instances(clocks, instance, start, end, leaves_early, np.bincount(instance), last_start)
