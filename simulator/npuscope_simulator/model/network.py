"""Process groups, and the links that their traffic takes: a mesh inside a host and a ring between hosts.

Expert-parallel ranks are the exception: each has a link to every other.
"""

from enum import StrEnum
from functools import cached_property
from itertools import groupby, permutations
from typing import NamedTuple

import numpy as np

from npuscope_simulator.job import DEVICES_PER_HOST, Framework, Job
from npuscope_simulator.model.arrays import Flags, Floats, Integers

HCCS_BYTES_PER_NS = 20.0
RDMA_BYTES_PER_NS = 22.0
HCCS_LATENCY_NS = 1_500
RDMA_LATENCY_NS = 12_000


class Role(StrEnum):
    WORLD = "default_group"
    DP = "dp"
    TP = "tp"
    PP = "pp"
    EP = "exp"
    EXPERT_DP = "dp_modulo_exp"  # the ranks that hold copies of the same experts


class Group(NamedTuple):
    id: str
    role: Role
    ranks: tuple[int, ...]


class Link(NamedTuple):
    group: int
    sender: int
    receiver: int
    share: float  # of an op's payload that crosses in one pass
    port_sharers: int = 1  # the links that use its network port at the same time


class ChannelKey(NamedTuple):
    role: Role
    stage: int  # PP: the earlier of the two stages; WORLD: 0


def host_of(rank: int) -> int:
    return rank // DEVICES_PER_HOST


def groups_of(job: Job, rank: int) -> dict[Role, Group]:
    stage, replica, shard = job.stage_of(rank), job.replica_of(rank), rank % job.tp
    first = stage * job.stage_size
    members = {
        Role.WORLD: range(job.world_size),
        Role.DP: range(first + shard, first + job.stage_size, job.tp),
        Role.TP: range(rank - shard, rank - shard + job.tp),
        Role.PP: range(rank - first, job.world_size, job.stage_size),
    }
    # Groups are numbered in the order in which Megatron creates them.
    dp_groups, tp_groups = job.pp * job.tp, job.pp * job.dp
    numbers = {
        Role.WORLD: 0,
        Role.DP: 1 + stage * job.tp + shard,
        Role.TP: 1 + dp_groups + stage * job.dp + replica,
        Role.PP: 1 + dp_groups + tp_groups + rank - first,
    }
    if job.ep > 1:
        place, earlier = rank % job.ep, 1 + dp_groups + tp_groups + job.stage_size
        members[Role.EP] = range(rank - place, rank - place + job.ep)
        members[Role.EXPERT_DP] = range(first + place, first + job.stage_size, job.ep)
        numbers[Role.EP] = earlier + rank // job.ep
        numbers[Role.EXPERT_DP] = earlier + job.world_size // job.ep + stage * job.ep + place
    return {role: Group(f"group_name_{numbers[role]}", role, tuple(ranks)) for role, ranks in members.items()}


class Channel:
    """The groups of one role that run the same ops side by side. For a pipeline, the pairs across one boundary."""

    def __init__(self, job: Job, key: ChannelKey) -> None:
        self.key = key
        stage_count = {Role.WORLD: job.pp, Role.PP: 2}.get(key.role, 1)
        self.stages = range(key.stage, key.stage + stage_count)
        self.first_rank = key.stage * job.stage_size
        ranks = np.arange(stage_count * job.stage_size) + self.first_rank
        self.members: Integers = _members(job, key.role, ranks)  # [group, member]
        self.group_of: Integers = np.argsort(self.members.ravel()) // self.members.shape[1]  # [rank - first_rank]
        self.links = [link for group, row in enumerate(self.members.tolist()) for link in _links(key.role, group, row)]
        self.senders: Integers = np.array([link.sender for link in self.links])
        self.receivers: Integers = np.array([link.receiver for link in self.links])
        self.shares: Floats = np.array([link.share for link in self.links])
        self.is_remote: Flags = self.senders // DEVICES_PER_HOST != self.receivers // DEVICES_PER_HOST
        self._first_links = np.searchsorted([link.group for link in self.links], range(len(self.members)))
        self._port_sharers = np.array([link.port_sharers for link in self.links])

    def transfer_ns(self, size_bytes: Integers, slowdown: Floats) -> Integers:
        """All three are [op, link]. A link that carries nothing takes no time."""
        latency = np.where(self.is_remote, RDMA_LATENCY_NS, HCCS_LATENCY_NS)
        speed = np.where(self.is_remote, RDMA_BYTES_PER_NS / self._port_sharers, HCCS_BYTES_PER_NS)
        return np.where(size_bytes > 0, (latency + size_bytes / speed) * slowdown, 0).astype(np.int64)

    def slowest_per_group(self, transfer_ns: Integers) -> Integers:
        return np.maximum.reduceat(transfer_ns, self._first_links, axis=1)

    def slowest_per_rank(self, transfer_ns: Integers) -> Integers:
        """From [op, link] to [op, rank - first_rank], over the links that the rank is an end of."""
        return np.column_stack([transfer_ns[:, links].max(axis=1) for _, links in sorted(self.links_of.items())])

    @cached_property
    def links_of(self) -> dict[int, list[int]]:
        """For each rank, the indexes of the links that it is an end of."""
        indexes: dict[int, list[int]] = {}
        for index, link in enumerate(self.links):
            indexes.setdefault(link.sender, []).append(index)
            indexes.setdefault(link.receiver, []).append(index)
        return indexes


def channel_keys(job: Job) -> list[ChannelKey]:
    is_megatron = job.framework is Framework.MEGATRON
    stages = {
        Role.WORLD: 1 if job.world_size > 1 and job.framework is not Framework.VLLM else 0,
        Role.DP: job.pp if is_megatron and job.dp > 1 else 0,
        Role.TP: job.pp if job.tp > 1 else 0,
        Role.PP: job.pp - 1,
        Role.EP: job.pp if job.ep > 1 else 0,
        Role.EXPERT_DP: job.pp if 1 < job.ep < job.stage_size else 0,
    }
    return [ChannelKey(role, stage) for role, count in stages.items() for stage in range(count)]


def communicating_pairs(job: Job) -> dict[str, list[tuple[int, int]]]:
    """The pairs of ranks that exchange bulk data, by the role of their group. Any of them can be a slow link."""
    pairs: dict[str, set[tuple[int, int]]] = {}
    for key in channel_keys(job):
        if key.role is not Role.WORLD or job.framework is Framework.FSDP:
            ends = [(link.sender, link.receiver) for link in Channel(job, key).links]
            pairs.setdefault(key.role.value, set()).update((min(pair), max(pair)) for pair in ends)
    return {role: sorted(found) for role, found in pairs.items()}


def _members(job: Job, role: Role, ranks: Integers) -> Integers:
    match role:
        case Role.WORLD:
            return ranks.reshape(1, -1)
        case Role.TP:
            return ranks.reshape(job.dp, job.tp)
        case Role.DP:
            return ranks.reshape(job.dp, job.tp).T
        case Role.PP:
            return ranks.reshape(2, -1).T
        case Role.EP:
            return ranks.reshape(-1, job.ep)
        case Role.EXPERT_DP:
            return ranks.reshape(-1, job.ep).T


def _links(role: Role, group: int, ranks: list[int]) -> list[Link]:
    if role is Role.PP:
        return [Link(group, sender, receiver, 1.0) for sender, receiver in permutations(ranks)]
    hosts = [list(neighbours) for _, neighbours in groupby(ranks, host_of)]
    if role is Role.EP:
        # Every rank sends to every other, and through one port to all those on other hosts.
        remote_peers = {rank: len(ranks) - len(host) for host in hosts for rank in host}
        return [Link(group, *ends, 1 / len(ranks), remote_peers[ends[0]] or 1) for ends in permutations(ranks, 2)]
    share = 1 / max(map(len, hosts))
    links = [Link(group, sender, receiver, share) for host in hosts for sender, receiver in permutations(host, 2)]
    if len(hosts) > 1:
        ring_share = share * (len(hosts) - 1) / len(hosts)
        for host, following in zip(hosts, [*hosts[1:], hosts[0]], strict=True):
            places = range(max(len(host), len(following)))
            links += [Link(group, host[at % len(host)], following[at % len(following)], ring_share) for at in places]
    return links
