"""Pairs sends with receives. A pair is an instance, as the ops of one collective are."""

import numpy as np

from npuscope.model.arrays import Flags, Ids, Values, group_argmax, group_count, group_ids, ordinals
from npuscope.model.collectives.ops import Ops

_SENDS, _RECEIVES = ("send",), ("receive", "recv")
# The two ends of a transfer finish within this of each other.
_SAME_END_NS = 200_000
# How many ops, in order of end, are tried as an op's partner.
_NEIGHBOURS = 3


def match_p2p_in_order(ops: Ops) -> Ids:
    """A number for each point-to-point op, which it shares with its partner where order tells which that is."""
    sends, receives = ops.has_type(*_SENDS), ops.has_type(*_RECEIVES)
    direction = np.where(sends | receives, 1 + (sends == (ops.rank < ops.peer)), 0)
    low, high = np.minimum(ops.rank, ops.peer) + 1, np.maximum(ops.rank, ops.peer) + 1
    channel = group_ids(ops.group, ops.step, ops.is_p2p, direction, low, high)
    side = group_ids(channel, ops.member)
    # Order pairs the wrong ops if one end has more of them.
    is_even = np.bincount(channel)[channel] == 2 * np.bincount(side)[side]
    return separate(group_ids(channel, ordinals(side)), ~(is_even & (ops.peer >= 0)))


def match_by_end(ops: Ops, instance: Ids, aligned_end: Values) -> Ids:
    """Pairs the point-to-point ops that are still alone: with a neighbour's op that ends at the same moment."""
    alone = np.flatnonzero(ops.is_p2p & (np.bincount(instance)[instance] == 1))
    if not len(alone):
        return instance
    alone = alone[np.lexsort((aligned_end[alone], ops.group[alone]))]
    one = np.concatenate([alone[:-shift] for shift in range(1, _NEIGHBOURS + 1)])
    other = np.concatenate([alone[shift:] for shift in range(1, _NEIGHBOURS + 1)])
    apart = np.abs(aligned_end[one] - aligned_end[other])
    possible = np.flatnonzero((apart < _SAME_END_NS) & _could_pair(ops, one, other))
    instance, paired = instance.copy(), set()
    nearest_first = possible[np.argsort(apart[possible], kind="stable")]
    for first, second in zip(one[nearest_first].tolist(), other[nearest_first].tolist(), strict=True):
        if first not in paired and second not in paired:
            paired |= {first, second}
            instance[second] = instance[first]
    return group_ids(instance)


def match_by_start(ops: Ops, instance: Ids, start: Values, end: Values) -> Ids:
    """A send may not wait for its receiver. A receive that is still alone waited for the last send that began in it."""
    alone = ops.is_p2p & (np.bincount(instance)[instance] == 1)
    sends, receives = (np.flatnonzero(alone & ops.has_type(*types)) for types in (_SENDS, _RECEIVES))
    if not (len(sends) and len(receives)):
        return instance
    apart = ops.group * (end.max() + 1)
    sends = sends[np.argsort((start + apart)[sends])]
    latest = np.searchsorted((start + apart)[sends], (end + apart)[receives]) - 1
    place = _places(ops)
    instance = instance.copy()
    for back in reversed(range(2 * _NEIGHBOURS)):
        send = sends[np.maximum(latest - back, 0)]
        fits = _could_pair(ops, send, receives) & (start[send] > start[receives]) & (start[send] < end[receives])
        fits &= np.abs(place[send] - place[receives]) == 1
        instance[receives[fits]] = instance[send[fits]]
    return group_ids(instance)


def _places(ops: Ops) -> Ids:
    """Per op: the place of its rank among the known members of its group."""
    sample = group_argmax(ops.stream, ops.start)
    pairs = zip(ops.group[sample].tolist(), ops.members.ranks[ops.member[sample]].tolist(), strict=True)
    return np.array([sum(each < rank for each in ops.groups[group].members) for group, rank in pairs])[ops.stream]


def separate(instance: Ids, leaving: Flags) -> Ids:
    """Gives each op in `leaving` an instance of its own."""
    if not leaving.any():
        return instance
    return group_ids(np.where(leaving, group_count(instance) + np.cumsum(leaving), instance))


def _could_pair(ops: Ops, one: Ids, other: Ids) -> Flags:
    rank = ops.rank
    possible = (ops.group[one] == ops.group[other]) & (rank[one] != rank[other])
    for types in (_SENDS, _RECEIVES):
        possible &= ~(ops.has_type(*types)[one] & ops.has_type(*types)[other])
    for op, partner in ((one, other), (other, one)):
        possible &= (ops.peer[op] < 0) | (ops.peer[op] == rank[partner])
    return np.asarray(possible)
