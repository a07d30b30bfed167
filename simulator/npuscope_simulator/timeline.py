"""Runs a job, and tells what each rank saw."""

from collections import Counter
from dataclasses import replace

import numpy as np

from npuscope.errors import InvalidInputError
from npuscope_simulator.job import DEVICES_PER_HOST, Fault, FaultKind, Job
from npuscope_simulator.model.arrays import Floats, Integers, Stream, generator
from npuscope_simulator.model.calibration import calibrate
from npuscope_simulator.model.conditions import Conditions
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
        self._drift = _per_host(job, generator(job.seed, Stream.DRIFT)) * job.clock_drift_ppm / 1e6
        self._schedule = schedule
        self._loads = schedule.conditions.loads()

    def gain_ns(self, *faults: Fault) -> int:
        """What a step would gain without these faults: the job is simulated again, with the same noise."""
        others = tuple(fault for fault in self.job.faults if fault not in faults)
        mended_ns = simulate(replace(self.job, faults=others)).mean_step_ns if others else self.healthy_step_ns
        return self.mean_step_ns - mended_ns

    def rank(self, rank: int) -> RankTimeline:
        """Built on each call, so that a wide job never holds the records of all its ranks."""
        job, conditions = self.job, self._schedule.conditions
        stage, column = divmod(rank, job.stage_size)
        times = self._schedule.stages[stage]
        host_spans = self._on_clock(rank, times.host_start_ns[:, column], times.host_end_ns[:, column])
        device_spans = self._on_clock(rank, times.start_ns[:, column], times.end_ns[:, column])
        catalogs = {
            step: conditions.catalog(stage, *self._loads[step, rank].tolist()) for step in job.captured_steps(rank)
        }
        seen = RankTimeline(rank, groups_of(job, rank), steps={}, kernels=[], ops=[], host_spans=[])
        op_counts: Counter[Role] = Counter()
        for index, (instruction, host, device) in enumerate(zip(times.program, host_spans, device_spans, strict=True)):
            if instruction.step not in catalogs:
                continue
            step = job.first_step + instruction.step
            start_ns = seen.steps[step].start_ns if step in seen.steps else host.start_ns - STEP_MARGIN_NS
            seen.steps[step] = Span(start_ns, host.end_ns + STEP_MARGIN_NS)
            if instruction.action is Action.KERNEL:
                kernel = catalogs[instruction.step][instruction.kernel]
                seen.kernels.append(KernelRun(step, kernel, host, device, instruction.in_graph))
            elif exchange := instruction.exchange:
                role, clock_ns = exchange.channel.role, device.start_ns - int(times.start_ns[index, column])
                parts = OpTasks(self._schedule.meetings[exchange.channel], exchange, rank, clock_ns)
                op = CommunicationOp(
                    step=step,
                    type=exchange.type,
                    group=seen.groups[role],
                    index=op_counts[role],
                    payload=exchange.payload,
                    payload_bytes=parts.payload_bytes,
                    launch=host,
                    span=device,
                    tasks=parts.tasks,
                    transfers=parts.transfers,
                    in_graph=instruction.in_graph,
                )
                seen.ops.append(op)
                op_counts[role] += 1
            elif host.duration_ns:
                seen.host_spans.append(HostSpan(step, instruction.action, host))
        return seen

    def _on_clock(self, rank: int, start_ns: Integers, end_ns: Integers) -> list[Span]:
        """Drift moves a span's start and leaves its duration, so on a slow clock neighbours can overlap."""
        clock_ns = JOB_START_NS + self.clock_offsets_ns[rank] + (start_ns * self._drift[rank]).astype(np.int64)
        return list(map(Span, (start_ns + clock_ns).tolist(), (end_ns + clock_ns).tolist(), strict=True))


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
    hosts = _per_host(job, random)
    devices = random.uniform(-1, 1, job.world_size)
    return (hosts * job.host_clock_offset_ns + devices * job.device_clock_offset_ns).astype(np.int64)


def _per_host(job: Job, random: np.random.Generator) -> Floats:
    """For each rank, a number from -1 to 1 that its whole host shares."""
    return random.uniform(-1, 1, job.world_size).repeat(DEVICES_PER_HOST)[: job.world_size]
