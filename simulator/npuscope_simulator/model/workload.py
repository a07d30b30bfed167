"""How long each instruction and transfer takes by itself, before any waiting."""

from dataclasses import dataclass

import numpy as np

from npuscope_simulator.job import Job
from npuscope_simulator.model import kernels
from npuscope_simulator.model.arrays import Flags, Floats, Integers, Stream, generator, jitter
from npuscope_simulator.model.conditions import Conditions
from npuscope_simulator.model.network import Channel, Role
from npuscope_simulator.model.program import Action, Instruction, build_program

HOST_NOISE = 0.15
HEALTHY_HOST_NS = {Action.KERNEL: 30_000, Action.COMMUNICATE: 90_000, Action.FETCH: 600_000, Action.SYNCHRONIZE: 40_000}
PACKET_ALIGNMENT_BYTES = 512
FLOAT32_BYTES = 4
HANDSHAKE_NS = 8_000  # at the start of an op, and again at its end


class StageWork:
    """One stage's program and noise. Arrays are [instruction, rank of the stage]."""

    def __init__(self, job: Job, stage: int) -> None:
        self.job = job
        self.stage = stage
        self.ranks = slice(stage * job.stage_size, (stage + 1) * job.stage_size)
        self.program = build_program(job, stage)
        shape = (len(self.program), job.stage_size)
        self._kernel_noise = jitter(generator(job.seed, Stream.KERNELS, stage), job.noise, shape)
        self._host_noise = jitter(generator(job.seed, Stream.HOST, stage), HOST_NOISE if job.noise else 0, shape)
        self._steps = np.array([instruction.step for instruction in self.program])
        self._actions = np.array([instruction.action.value for instruction in self.program])
        self._names, self._name_indexes = np.unique([each.kernel for each in self.program], return_inverse=True)
        self._is_head = np.isin(self._names, kernels.HEAD_FORWARD + kernels.HEAD_BACKWARD)[self._name_indexes]

    def runs(self, conditions: Conditions) -> Flags:
        """Which instructions run at all."""
        return ~self._is_head | (conditions.head_share[self.stage] > 0)

    def kernel_ns(self, conditions: Conditions) -> Integers:
        lengths, length_indexes = np.unique(conditions.tokens, return_inverse=True)
        catalogs = [kernels.catalog(conditions.sizes(self.stage, tokens)) for tokens in lengths.tolist()]
        table = np.array([[each[name].nominal_ns if name else 0 for each in catalogs] for name in self._names.tolist()])
        nominal_ns = table[self._name_indexes[:, None], length_indexes[self._steps]].repeat(self.job.tp, axis=1)
        noisy_ns: Floats = nominal_ns * self._kernel_noise * conditions.kernel_slowdown[self.ranks]
        return noisy_ns.astype(np.int64)

    def host_ns(self, conditions: Conditions) -> Integers:
        host_ns = np.zeros_like(self._host_noise)
        for action, extra_ns in conditions.extra_host_ns.items():
            rows = self._actions == action.value
            host_ns[rows] = HEALTHY_HOST_NS.get(action, 0) + extra_ns[self._steps[rows], self.ranks]
        return (host_ns * self._host_noise).astype(np.int64)


@dataclass(frozen=True)
class Traffic:
    """What the ops of one channel move, and how long that takes."""

    channel: Channel
    payload_bytes: Integers  # [op, group]
    link_bytes: Integers  # [op, link], in one pass
    link_ns: Integers  # [op, link]
    local_ns: Integers  # [op, group]: the slowest link inside a host
    remote_ns: Integers  # [op, group]: the slowest link between hosts
    total_ns: Integers  # [op, group]: from the last member's arrival to the end


class ChannelWork:
    def __init__(self, job: Job, channel: Channel, number: int, program: list[Instruction]) -> None:
        self.job = job
        self.channel = channel
        ops = [(each.step, each.exchange) for each in program if each.exchange and each.exchange.channel == channel.key]
        self._steps = np.array([step for step, _ in ops])
        self._passes = np.array([[exchange.passes] for _, exchange in ops])
        self._carries = np.where(
            channel.senders < channel.receivers,
            [[exchange.forward] for _, exchange in ops],
            [[exchange.backward] for _, exchange in ops],
        )
        self._noise = jitter(generator(job.seed, Stream.LINKS, number), job.link_noise, (len(ops), len(channel.links)))

    def traffic(self, conditions: Conditions) -> Traffic:
        channel = self.channel
        payload_bytes = self._payload_bytes(conditions)
        link_bytes = payload_bytes[:, channel.group_of[channel.senders - channel.first_rank]]
        if channel.key.role is not Role.WORLD:
            packets = np.ceil(link_bytes * channel.shares / PACKET_ALIGNMENT_BYTES).astype(np.int64)
            link_bytes = packets * PACKET_ALIGNMENT_BYTES * self._carries
        slowdown = np.ones(len(channel.links))
        for ends, factor in conditions.link_slowdown.items():
            slowdown[np.isin(channel.senders, ends) & np.isin(channel.receivers, ends)] = factor
        link_ns = channel.transfer_ns(link_bytes, self._noise * slowdown)
        local_ns = channel.slowest_per_group(link_ns * ~channel.is_remote)
        remote_ns = channel.slowest_per_group(link_ns * channel.is_remote)
        total_ns = self._passes * (local_ns + remote_ns) + 2 * HANDSHAKE_NS
        return Traffic(channel, payload_bytes, link_bytes, link_ns, local_ns, remote_ns, total_ns)

    def _payload_bytes(self, conditions: Conditions) -> Integers:
        job, members = self.job, self.channel.members
        shape = (len(self._steps), len(members))
        if self.channel.key.role is Role.WORLD:
            return np.full(shape, FLOAT32_BYTES)
        if self.channel.key.role is Role.DP:
            return np.full(shape, kernels.bucket_parameters(job.hidden_size, job.tp) * kernels.BF16_BYTES)
        replicas = [job.replica_of(rank) for rank in members[:, 0].tolist()]
        tokens: Integers = conditions.tokens[self._steps][:, replicas]
        return tokens * kernels.aligned(job.hidden_size) * kernels.BF16_BYTES
