"""Runs a job, and tells what each rank saw."""

from collections import Counter

import numpy as np

from npuscope.errors import InvalidInputError
from npuscope_simulator.job import DEVICES_PER_HOST, FaultKind, Job
from npuscope_simulator.model.arrays import Integers, Stream, generator
from npuscope_simulator.model.calibration import calibrate
from npuscope_simulator.model.conditions import Conditions
from npuscope_simulator.model.kernels import catalog
from npuscope_simulator.model.network import Role, communicating_pairs, groups_of
from npuscope_simulator.model.program import Action
from npuscope_simulator.model.schedule import Cluster, Schedule
from npuscope_simulator.model.tasks import OpTasks
from npuscope_simulator.records import CommunicationOp, HostSpan, KernelRun, RankTimeline, Span

JOB_START_NS = 1_767_268_800 * 10**9  # 2026-01-01 12:00 UTC
STEP_MARGIN_NS = 1_000  # by which a step's span encloses its calls


class Timeline:
    def __init__(self, job: Job, schedule: Schedule, healthy_step_ns: int) -> None:
        self.job = job
        self.mean_step_ns = schedule.mean_step_ns
        self.healthy_step_ns = healthy_step_ns  # of the same job, with the same noise and no fault
        self.clock_offsets_ns: list[int] = _clock_offsets_ns(job).tolist()  # by rank: its clock minus the true time
        self._schedule = schedule

    def rank(self, rank: int) -> RankTimeline:
        """Built on each call, so that a wide job never holds the records of all its ranks."""
        job, conditions = self.job, self._schedule.conditions
        stage, column = divmod(rank, job.stage_size)
        times = self._schedule.stages[stage]
        clock_ns = JOB_START_NS + self.clock_offsets_ns[rank]
        host_spans = _spans(times.host_start_ns[:, column] + clock_ns, times.host_end_ns[:, column] + clock_ns)
        device_spans = _spans(times.start_ns[:, column] + clock_ns, times.end_ns[:, column] + clock_ns)
        lengths = conditions.tokens[:, job.replica_of(rank)].tolist()
        catalogs = [catalog(conditions.sizes(stage, tokens)) for tokens in lengths]
        seen = RankTimeline(rank, groups_of(job, rank), steps={}, kernels=[], ops=[], host_spans=[])
        op_counts: Counter[Role] = Counter()
        for instruction, host, device in zip(times.program, host_spans, device_spans, strict=True):
            step = job.first_step + instruction.step
            start_ns = seen.steps[step].start_ns if step in seen.steps else host.start_ns - STEP_MARGIN_NS
            seen.steps[step] = Span(start_ns, host.end_ns + STEP_MARGIN_NS)
            if instruction.action is Action.KERNEL:
                seen.kernels.append(KernelRun(step, catalogs[instruction.step][instruction.kernel], host, device))
            elif exchange := instruction.exchange:
                role = exchange.channel.role
                parts = OpTasks(self._schedule.meetings[exchange.channel], exchange, rank, clock_ns)
                identity = (step, exchange.type, seen.groups[role], op_counts[role])
                op = CommunicationOp(*identity, parts.payload_bytes, host, device, parts.tasks, parts.transfers)
                seen.ops.append(op)
                op_counts[role] += 1
            elif host.duration_ns:
                seen.host_spans.append(HostSpan(step, instruction.action, host))
        return seen


def simulate(job: Job) -> Timeline:
    """Each fault is calibrated alone, so it keeps its strength when another is added or removed."""
    _check_slow_links(job)
    cluster = Cluster(job)
    healthy = cluster.run(Conditions(job))
    conditions = Conditions(job)
    for fault in job.faults:
        conditions.plant(fault, calibrate(cluster, fault, healthy.mean_step_ns), healthy.mean_step_ns)
    return Timeline(job, cluster.run(conditions) if job.faults else healthy, healthy.mean_step_ns)


def _check_slow_links(job: Job) -> None:
    for ends in (job.culprits(fault) for fault in job.faults if fault.kind is FaultKind.SLOW_LINK):
        pairs = [pair for found in communicating_pairs(job).values() for pair in found]
        if ends not in pairs:
            peers = sorted({rank for pair in pairs if ends[0] in pair for rank in pair} - {ends[0]})
            raise InvalidInputError(
                f"{FaultKind.SLOW_LINK}: ranks {ends[0]} and {ends[1]} exchange no data; "
                f"rank {ends[0]} has links to {', '.join(map(str, peers))}"
            )


def _clock_offsets_ns(job: Job) -> Integers:
    random = generator(job.seed, Stream.CLOCKS)
    hosts = random.uniform(-1, 1, job.world_size).repeat(DEVICES_PER_HOST)[: job.world_size]
    devices = random.uniform(-1, 1, job.world_size)
    return (hosts * job.host_clock_offset_ns + devices * job.device_clock_offset_ns).astype(np.int64)


def _spans(start_ns: Integers, end_ns: Integers) -> list[Span]:
    return list(map(Span, start_ns.tolist(), end_ns.tolist(), strict=False))
