"""Lines up two ranks' sequences of collectives when their captures cover different windows.

The members of a collective leave it together. So where two sequences are lined up rightly, the intervals from one op's
end to the next are the same on both ranks, whatever their clocks say. Each function takes ops as rows of `Ops`.
"""

from typing import NamedTuple

import numpy as np

from npuscope.model.arrays import Ids, Values
from npuscope.model.collectives.ops import Ops

# Two sequences must share this many ops, and this share of the shorter one, for their intervals to tell anything.
_LEAST_SHARED_COUNT = 4
_LEAST_SHARED_RATIO = 0.3
# Of shifts that fit equally well, this picks the one that needs the clocks to differ least.
_CLOCK_PENALTY = 1e-5


class Pairs(NamedTuple):
    """The ops of a leader and of a follower that are taken to be the same collectives."""

    leader: Ids
    follower: Ids

    def end_differences(self, ops: Ops) -> Values:
        return ops.end[self.leader] - ops.end[self.follower]

    def misfit(self, ops: Ops) -> float:
        """By how much the intervals between ends differ, as a root mean square; infinite if the types differ."""
        if not len(self.leader) or (ops.op_type[self.leader] != ops.op_type[self.follower]).any():
            return np.inf
        return float(np.sqrt(np.square(np.diff(self.end_differences(ops))).sum() / max(len(self.leader) - 1, 1)))


def pair_by_shift(ops: Ops, leader: Ids, follower: Ids) -> Pairs:
    """Slides one sequence along the other to where they fit best. No pairs if they are too short for that."""
    if min(len(leader), len(follower)) < _LEAST_SHARED_COUNT:
        return Pairs(leader[:0], follower[:0])
    # With a shift of 2, the follower's first op is the leader's third.
    shifts = np.arange(2 - len(follower), len(leader) - 1)
    leader_first, follower_first = np.maximum(shifts, 0), np.maximum(-shifts, 0)
    shared = np.minimum(len(leader) - leader_first, len(follower) - follower_first)

    def squared_differences(of_leader: Values, of_follower: Values) -> Values:
        """Per shift: the sum over the values that face each other."""
        total = -2 * _correlation(of_leader, of_follower)
        for values, first in ((of_leader, leader_first), (of_follower, follower_first)):
            squares = np.append(0, np.cumsum(np.square(values)))
            total += squares[first + shared - 1] - squares[first]
        return np.maximum(total, 0)

    misfit = np.sqrt(squared_differences(np.diff(ops.end[leader]), np.diff(ops.end[follower])) / (shared - 1))
    types_agree = squared_differences(1.0 * ops.op_type[leader[1:]], 1.0 * ops.op_type[follower[1:]]) < 0.5
    origins_apart = np.diff(ops.members.origin_ns[ops.member[[follower[0], leader[0]]]])
    clocks_apart = np.abs(ops.end[leader[leader_first]] - ops.end[follower[follower_first]] + origins_apart)
    is_enough = shared >= max(_LEAST_SHARED_COUNT, _LEAST_SHARED_RATIO * min(len(leader), len(follower)))
    # A few intervals can agree by chance, so a short overlap must fit better than a long one.
    doubt = np.where(types_agree & is_enough, (misfit + _CLOCK_PENALTY * clocks_apart) * (1 + 8 / shared), np.inf)
    best = int(doubt.argmin())
    count = shared[best] if np.isfinite(doubt[best]) else 0
    return Pairs(leader[leader_first[best] :][:count], follower[follower_first[best] :][:count])


def pair_by_key(leader: Ids, follower: Ids, key: Ids) -> Pairs:
    """Pairs the ops that have the same key, of which there is one per op."""
    _, of_leader, of_follower = np.intersect1d(key[leader], key[follower], return_indices=True)
    in_order = np.argsort(of_follower)
    return Pairs(leader[of_leader[in_order]], follower[of_follower[in_order]])


def pair_by_time(ops: Ops, leader: Ids, follower: Ids, offset: float) -> Pairs:
    """Pairs each op with the one of its type that ends nearest to it, and overlaps it, once `offset` is added."""
    leader = leader[np.argsort(ops.end[leader])]
    ends = ops.end[leader]
    nearest = leader[np.searchsorted((ends[1:] + ends[:-1]) / 2, ops.end[follower] + offset)]
    fits = (ops.start[follower] + offset < ops.end[nearest]) & (ops.start[nearest] < ops.end[follower] + offset)
    fits &= (ops.op_type[nearest] == ops.op_type[follower]) & (np.diff(nearest, prepend=-1) != 0)
    return Pairs(nearest[fits], follower[fits])


def _correlation(one: Values, other: Values) -> Values:
    """As `np.correlate(one, other, "full")`, whose time grows with the product of the lengths."""
    count = len(one) + len(other) - 1
    size = 1 << count.bit_length()
    return np.fft.irfft(np.fft.rfft(one, size) * np.fft.rfft(other[::-1], size), size)[:count]
