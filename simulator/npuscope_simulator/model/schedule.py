"""Plays the programs of all stages against each other, to find when each instruction starts and ends.

A rank has a host thread that launches ahead of the device, a compute stream, and a stream for each group.
An op's transfer starts when its last member arrives. All ranks of a stage advance together, as arrays.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from npuscope_simulator.job import Job
from npuscope_simulator.model.arrays import Integers
from npuscope_simulator.model.conditions import Conditions
from npuscope_simulator.model.network import Channel, ChannelKey, channel_keys
from npuscope_simulator.model.program import LAUNCHES, Action, Exchange, Instruction, OpType
from npuscope_simulator.model.workload import ChannelWork, StageWork, Traffic

LAUNCH_LATENCY_NS = 15_000  # from the end of the host's call to the earliest start on the device
HOST_GAP_NS = 3_000  # between calls; tools that nest events take spans that touch for parent and child
TASK_GAP_NS = 1_500  # between tasks that are already queued


@dataclass(frozen=True)
class StageTimes:
    """Arrays are [instruction, rank of the stage], in ns since the job began."""

    program: list[Instruction]
    host_start_ns: Integers
    host_end_ns: Integers
    start_ns: Integers
    end_ns: Integers
    step_end_ns: Integers  # [step, rank of the stage]: when both the host and the device are done with it


class Meetings:
    """When the members of one channel arrive at each of its ops."""

    def __init__(self, job: Job, traffic: Traffic) -> None:
        self.traffic = traffic
        self._stage_size = job.stage_size
        channel = traffic.channel
        self._members = channel.members - channel.first_rank
        self.arrival_ns = np.zeros((len(traffic.total_ns), channel.members.size), np.int64)  # [op, rank - first_rank]
        self._absent_stages = [len(channel.stages)] * len(traffic.total_ns)

    def arrive(self, op: int, stage: int, start_ns: Integers) -> None:
        self.arrival_ns[op, self._columns(stage)] = start_ns
        self._absent_stages[op] -= 1

    def is_complete(self, op: int) -> bool:
        return self._absent_stages[op] == 0

    def end_ns(self, op: int, stage: int) -> Integers:
        group_end_ns: Integers = self.arrival_ns[op][self._members].max(axis=1) + self.traffic.total_ns[op]
        columns = self._columns(stage)
        return group_end_ns[self.traffic.channel.group_of[columns]] - self.traffic.early_ns[op, columns]

    def _columns(self, stage: int) -> slice:
        first = stage * self._stage_size - self.traffic.channel.first_rank
        return slice(first, first + self._stage_size)


@dataclass(frozen=True)
class Schedule:
    conditions: Conditions
    stages: list[StageTimes]
    meetings: dict[ChannelKey, Meetings]

    @property
    def mean_step_ns(self) -> int:
        """Over the steps that a punctual capture holds."""
        steps = self.conditions.job.steps
        return max(int(stage.step_end_ns[steps - 1].max()) for stage in self.stages) // steps


class Cluster:
    """A job's programs, links and noise, which can be run under any conditions."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._stages = [StageWork(job, stage) for stage in range(job.pp)]
        self._channels = {
            key: ChannelWork(job, Channel(job, key), number, self._stages[key.stage].program)
            for number, key in enumerate(channel_keys(job))
        }

    def run(self, conditions: Conditions) -> Schedule:
        meetings = {key: Meetings(self.job, work.traffic(conditions)) for key, work in self._channels.items()}
        players = [_Player(work, conditions, meetings) for work in self._stages]
        unfinished = [player.play() for player in players]
        while unfinished:
            unfinished = [play for play in unfinished if next(play, None) is not None]
        return Schedule(conditions, [player.times for player in players], meetings)


class _Player:
    def __init__(self, work: StageWork, conditions: Conditions, meetings: dict[ChannelKey, Meetings]) -> None:
        runs = work.runs(conditions)
        self._stage = work.stage
        self._meetings = meetings
        self._host_ns = work.host_ns(conditions)[runs]
        self._kernel_ns = work.kernel_ns(conditions)[runs]
        program = [work.program[index] for index in np.flatnonzero(runs).tolist()]
        job = work.job
        # Real queues hold a few thousand tasks, which is about a step of a real model.
        self._queue_depth = len(program) // job.simulated_steps if job.runs_ahead else len(program)
        step_end_ns = np.zeros((job.simulated_steps, job.stage_size), np.int64)
        host_start_ns, host_end_ns, start_ns, end_ns = np.zeros((4, *self._host_ns.shape), np.int64)
        self.times = StageTimes(program, host_start_ns, host_end_ns, start_ns, end_ns, step_end_ns)

    def play(self) -> Iterator[Exchange]:
        """Fills `times`. Yields an op whenever it cannot go on until another stage arrives there."""
        times = self.times
        host = compute = np.zeros_like(self._host_ns[0])
        streams: dict[ChannelKey, Integers] = {}  # when each group's last overlapped op ends
        for index, instruction in enumerate(times.program):
            host = self._call(index, host)
            exchange = instruction.exchange
            start = end = np.maximum(host + LAUNCH_LATENCY_NS, compute + TASK_GAP_NS)
            if instruction.action is Action.KERNEL:
                compute = end = yield from self._run_kernel(exchange, start, self._kernel_ns[index])
            elif exchange:
                start = np.maximum(start, streams.get(exchange.channel, 0) + TASK_GAP_NS)
                end = yield from self._meet(exchange, start)
                if exchange.blocking:
                    compute = end
                else:
                    streams[exchange.channel] = end
            elif awaited := instruction.awaited:
                compute = np.maximum(compute, self._meetings[awaited.channel].end_ns(awaited.index, self._stage))
            elif instruction.action is Action.AWAIT:
                compute = np.max([compute, *streams.values()], axis=0)
            elif instruction.action is Action.SYNCHRONIZE:
                host = np.maximum(host, compute + self._host_ns[index])
            times.host_end_ns[index], times.start_ns[index], times.end_ns[index] = host, start, end
            times.step_end_ns[instruction.step] = np.maximum(host, compute)

    def _call(self, index: int, host_ns: Integers) -> Integers:
        """Returns when the host is through with the instruction. A launch blocks while the queue is full."""
        instruction = self.times.program[index]
        self.times.host_start_ns[index] = start_ns = host_ns if instruction.in_graph else host_ns + HOST_GAP_NS
        end_ns: Integers = start_ns + self._host_ns[index]
        if index >= self._queue_depth and instruction.action in LAUNCHES and not instruction.in_graph:
            end_ns = np.maximum(end_ns, self.times.start_ns[index - self._queue_depth])
        return end_ns

    def _run_kernel(
        self, exchange: Exchange | None, start_ns: Integers, work_ns: Integers
    ) -> Generator[Exchange, None, Integers]:
        """A kernel that communicates gathers before its own work, or sends after it."""
        if exchange is None:
            return start_ns + work_ns
        if exchange.type is OpType.ALL_GATHER:
            return (yield from self._meet(exchange, start_ns)) + work_ns
        return (yield from self._meet(exchange, start_ns + work_ns))

    def _meet(self, exchange: Exchange, start_ns: Integers) -> Generator[Exchange, None, Integers]:
        meetings = self._meetings[exchange.channel]
        meetings.arrive(exchange.index, self._stage, start_ns)
        while not meetings.is_complete(exchange.index):
            yield exchange
        return meetings.end_ns(exchange.index, self._stage)
