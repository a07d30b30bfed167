"""How long each instruction and transfer takes by itself, before any waiting."""

from dataclasses import dataclass

import numpy as np

from npuscope_simulator.frameworks import build_program
from npuscope_simulator.job import Job
from npuscope_simulator.model import expert_kernels, kernels
from npuscope_simulator.model.arrays import Flags, Floats, Integers, Stream, generator, jitter, outliers
from npuscope_simulator.model.conditions import Conditions
from npuscope_simulator.model.network import Channel
from npuscope_simulator.model.program import LAUNCHES, Action, Instruction, Payload

HOST_NOISE = 0.15
HEALTHY_HOST_NS = {
    Action.KERNEL: 30_000,
    Action.COMMUNICATE: 90_000,
    Action.FETCH: 600_000,
    Action.SYNCHRONIZE: 40_000,
    Action.PREPARE_INPUTS: 500_000,
    Action.REPLAY: 80_000,
}
# The most that an outlier multiplies a duration by.
KERNEL_OUTLIER, HOST_OUTLIER, LINK_OUTLIER = 2.0, 10.0, 4.0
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
        device, host = generator(job.seed, Stream.KERNELS, stage), generator(job.seed, Stream.HOST, stage)
        self._kernel_noise = jitter(device, job.noise, shape)
        self._kernel_noise *= outliers(device, job.outlier_share, KERNEL_OUTLIER, shape)
        self._host_noise = jitter(host, HOST_NOISE if job.noise else 0, shape)
        self._host_outliers = outliers(host, job.outlier_share, HOST_OUTLIER, shape)
        self._is_in_graph = np.array([instruction.in_graph for instruction in self.program])
        self._steps = np.array([instruction.step for instruction in self.program])
        self._actions = np.array([instruction.action.value for instruction in self.program])
        self._names, self._name_indexes = np.unique([each.kernel for each in self.program], return_inverse=True)
        self._is_head = np.isin(self._names, kernels.HEAD_FORWARD + kernels.HEAD_BACKWARD)[self._name_indexes]

    def runs(self, conditions: Conditions) -> Flags:
        """Which instructions run at all."""
        return ~self._is_head | (conditions.head_share[self.stage] > 0)

    def kernel_ns(self, conditions: Conditions) -> Integers:
        # One catalog serves every step and rank that has the same tokens and expert rows.
        loads = conditions.loads()[:, self.ranks]
        distinct, load_indexes = np.unique(loads.reshape(-1, 2), axis=0, return_inverse=True)
        catalogs = [conditions.catalog(self.stage, tokens, rows) for tokens, rows in distinct.tolist()]
        table = np.array([[each[name].nominal_ns if name else 0 for each in catalogs] for name in self._names.tolist()])
        nominal_ns = table[self._name_indexes[:, None], load_indexes.reshape(loads.shape[:2])[self._steps]]
        noisy_ns: Floats = nominal_ns * self._kernel_noise * conditions.kernel_slowdown[self._steps, self.ranks]
        return noisy_ns.astype(np.int64)

    def host_ns(self, conditions: Conditions) -> Integers:
        host_ns = np.zeros_like(self._host_noise)
        for action, extra_ns in conditions.extra_host_ns.items():
            rows = (self._actions == action.value) & ~self._is_in_graph
            work_ns = np.full(self.job.stage_size, HEALTHY_HOST_NS.get(action, 0))
            # A fetch only collects a batch that other processes have made ready.
            if action is not Action.FETCH:
                work_ns = work_ns * conditions.cpu_slowdown[self.ranks]
            if action in LAUNCHES:
                work_ns = work_ns * self._host_outliers[rows]
            host_ns[rows] = work_ns + extra_ns[self._steps[rows], self.ranks]
        return (host_ns * self._host_noise).astype(np.int64)


@dataclass(frozen=True)
class Traffic:
    """What the ops of one channel move, and how long that takes."""

    channel: Channel
    payload_bytes: Integers  # [op, rank - first_rank]
    link_bytes: Integers  # [op, link], in one pass
    link_ns: Integers  # [op, link]
    local_ns: Integers  # [op, group]: the slowest link inside a host
    remote_ns: Integers  # [op, group]: the slowest link between hosts
    total_ns: Integers  # [op, group]: from the last member's arrival to the end
    early_ns: Integers  # [op, rank - first_rank]: how long before that end the rank leaves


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
        self._payloads = [exchange.payload for _, exchange in ops]
        random, shape = generator(job.seed, Stream.LINKS, number), (len(ops), len(channel.links))
        self._noise = jitter(random, job.link_noise, shape) * outliers(random, job.outlier_share, LINK_OUTLIER, shape)

    def traffic(self, conditions: Conditions) -> Traffic:
        channel = self.channel
        payload_bytes = self._payload_bytes(conditions)
        link_bytes = self._link_bytes(conditions, payload_bytes)
        link_ns = channel.transfer_ns(link_bytes, self._noise * self._slowdown(conditions))
        local_ns = channel.slowest_per_group(link_ns * ~channel.is_remote)
        remote_ns = channel.slowest_per_group(link_ns * channel.is_remote)
        total_ns = self._passes * (local_ns + remote_ns) + 2 * HANDSHAKE_NS
        early_ns = np.zeros_like(payload_bytes)
        if self.job.uneven_ends:
            # A ring ends on all its members at once. An exchange inside a host ends for each with its own links.
            ends_in_host = ((self._passes == 2) | (remote_ns == 0))[:, channel.group_of]
            own_ns = channel.slowest_per_rank(link_ns * ~channel.is_remote)
            early_ns = ends_in_host * (local_ns[:, channel.group_of] - own_ns)
        return Traffic(channel, payload_bytes, link_bytes, link_ns, local_ns, remote_ns, total_ns, early_ns)

    def _slowdown(self, conditions: Conditions) -> Floats:
        channel, ports = self.channel, conditions.port_slowdown
        slowdown = np.where(channel.is_remote, np.maximum(ports[channel.senders], ports[channel.receivers]), 1.0)
        for ends, factor in conditions.link_slowdown.items():
            slowdown[np.isin(channel.senders, ends) & np.isin(channel.receivers, ends)] *= factor
        return slowdown

    def _payload_bytes(self, conditions: Conditions) -> Integers:
        job, first = self.job, self.channel.first_rank
        tokens = conditions.rank_tokens()[:, first : first + self.channel.members.size]  # [step, rank - first_rank]
        activations = tokens * kernels.aligned(job.hidden_size) * kernels.BF16_BYTES
        bucket = np.full_like(tokens, kernels.bucket_parameters(job.hidden_size, job.tp) * kernels.BF16_BYTES)
        routed = activations * expert_kernels.TOP_K // job.tp
        sizes = {
            Payload.SCALAR: np.full_like(tokens, FLOAT32_BYTES),
            Payload.BUCKET: bucket,
            Payload.LAYER: bucket * kernels.BUCKETS_PER_LAYER,
            Payload.ACTIVATIONS: activations,
            Payload.LOGITS: tokens * kernels.VOCABULARY * kernels.BF16_BYTES,
            Payload.TO_EXPERTS: routed,
            Payload.FROM_EXPERTS: routed,
        }
        return np.array([sizes[payload][step] for payload, step in zip(self._payloads, self._steps, strict=True)])

    def _link_bytes(self, conditions: Conditions, payload_bytes: Integers) -> Integers:
        channel = self.channel
        sent, received = (payload_bytes[:, ends - channel.first_rank] for ends in (channel.senders, channel.receivers))
        load = conditions.expert_load()[self._steps]
        # A rank's tokens go to each peer in proportion to that peer's load, and return the same way.
        bulk = np.select(
            [self._is(Payload.TO_EXPERTS), self._is(Payload.FROM_EXPERTS)],
            [sent * load[:, channel.receivers], received * load[:, channel.senders]],
            default=sent,
        )
        packets = np.ceil(bulk * channel.shares / PACKET_ALIGNMENT_BYTES).astype(np.int64)
        return np.where(self._is(Payload.SCALAR), sent, packets * PACKET_ALIGNMENT_BYTES * self._carries)

    def _is(self, payload: Payload) -> Flags:
        """[op, 1]"""
        return np.array([[each is payload] for each in self._payloads])
