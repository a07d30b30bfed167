"""Breaks one rank's part in a communication op into HCCL tasks.

Plane 0 copies on the chip, each peer in the host has a plane, and so has each peer on another host. The host's members
exchange first, then the hosts, and an all-reduce ends with a second exchange inside the host.
"""

from npuscope_simulator.model.network import Role, host_of
from npuscope_simulator.model.program import Exchange, OpType
from npuscope_simulator.model.schedule import Meetings
from npuscope_simulator.model.workload import HANDSHAKE_NS
from npuscope_simulator.records import Span, Task, TaskType, Transfer, Transport

SIGNAL_NS = 700
NOTIFY_BYTES = 4
CHIP_BYTES_PER_NS = 600
REDUCING = (OpType.ALL_REDUCE, OpType.REDUCE_SCATTER)


class OpTasks:
    def __init__(self, meetings: Meetings, exchange: Exchange, rank: int, clock_ns: int) -> None:
        traffic, op = meetings.traffic, exchange.index
        channel = traffic.channel
        group = int(channel.group_of[rank - channel.first_rank])
        members = channel.members[group]
        arrivals = meetings.arrival_ns[op, members - channel.first_rank] + clock_ns
        self.payload_bytes = int(traffic.payload_bytes[op, rank - channel.first_rank])
        self._leaves_early = bool(traffic.early_ns[op, rank - channel.first_rank])
        self.tasks: list[Task] = []
        self.transfers: list[Transfer] = []
        self._channel, self._exchange, self._rank = channel, exchange, rank
        self._link_ns, self._link_bytes = traffic.link_ns[op], traffic.link_bytes[op]
        self._arrival_ns: dict[int, int] = dict(zip(members.tolist(), arrivals.tolist(), strict=True))
        self._local_ns, self._remote_ns = int(traffic.local_ns[op, group]), int(traffic.remote_ns[op, group])
        self._all_ready_ns = max(self._arrival_ns.values()) + HANDSHAKE_NS
        self._ring_end_ns = self._all_ready_ns + self._local_ns + exchange.passes * self._remote_ns
        self._plane = 0
        self._plane_free_ns = self._arrival_ns[rank]
        self._build()

    def _build(self) -> None:
        rank, links = self._rank, self._channel.links
        incoming = {links[at].sender: at for at in self._channel.links_of[rank] if links[at].receiver == rank}
        outgoing = {links[at].receiver: at for at in self._channel.links_of[rank] if links[at].sender == rank}
        neighbours = [peer for peer in incoming if host_of(peer) == host_of(rank)]
        host_ready_ns = max(self._arrival_ns[member] for member in (rank, *neighbours)) + HANDSHAKE_NS
        self._copy_on_chip(int(max(self._link_bytes[at] for at in self._channel.links_of[rank])))
        for peer in neighbours:
            self._open_plane(self._arrival_ns[rank])
            self._exchange_in_host(peer, incoming[peer], outgoing[peer], host_ready_ns)
        # A ring's members learn of each other's progress only from the member before them.
        predecessors = [peer for peer in incoming if peer not in neighbours]
        successors = [peer for peer in outgoing if peer not in neighbours]
        for index, peer in enumerate(successors):
            self._open_plane(host_ready_ns + self._local_ns if neighbours else self._arrival_ns[rank])
            self._exchange_between_hosts(predecessors[index % len(predecessors)], peer, outgoing[peer])

    def _copy_on_chip(self, size_bytes: int) -> None:
        duration_ns = SIGNAL_NS + size_bytes // CHIP_BYTES_PER_NS
        span = self._run(TaskType.COPY, self._rank, duration_ns, size_bytes)
        self.transfers.append(Transfer(Transport.LOCAL, self._plane, self._rank, size_bytes, span))

    def _exchange_in_host(self, peer: int, link: int, return_link: int, host_ready_ns: int) -> None:
        size_bytes = int(self._link_bytes[link])
        peer_busy_ns = int(self._link_ns[return_link]) if self._leaves_early else self._slowest_read_ns(peer)
        self._run(TaskType.RECORD, peer, SIGNAL_NS)
        self._wait(peer, self._arrival_ns[peer] + SIGNAL_NS)
        for number, start_ns in enumerate((host_ready_ns, self._ring_end_ns)[: self._exchange.passes]):
            if size_bytes:
                reduces = number == 0 and self._exchange.type in REDUCING
                self._plane_free_ns = max(self._plane_free_ns, start_ns)
                task_type = TaskType.REDUCE if reduces else TaskType.COPY
                span = self._run(task_type, peer, int(self._link_ns[link]), size_bytes)
                self.transfers.append(Transfer(Transport.HCCS, self._plane, peer, size_bytes, span))
            self._wait(peer, start_ns + peer_busy_ns)

    def _slowest_read_ns(self, rank: int) -> int:
        channel = self._channel
        reads = [at for at in channel.links_of[rank] if channel.links[at].receiver == rank]
        return max(int(self._link_ns[at]) for at in reads if not channel.is_remote[at])

    def _exchange_between_hosts(self, predecessor: int, successor: int, link: int) -> None:
        """A send task only posts the payload. Its time on the wire passes in the wait for the acknowledgement."""
        size_bytes = int(self._link_bytes[link])
        self._run(TaskType.RDMA_SEND, predecessor, SIGNAL_NS, NOTIFY_BYTES)
        ring_start_ns = self._all_ready_ns + self._local_ns
        is_direct = self._channel.key.role is Role.EP
        self._wait(predecessor, self._arrival_ns[predecessor] + SIGNAL_NS if is_direct else ring_start_ns)
        self._plane_free_ns = max(self._plane_free_ns, ring_start_ns)
        for _ in range(self._exchange.passes if size_bytes else 0):
            start_ns = self._run(TaskType.RDMA_SEND, successor, SIGNAL_NS, size_bytes).start_ns
            self._run(TaskType.RDMA_SEND, successor, SIGNAL_NS, NOTIFY_BYTES)
            self._wait(successor, start_ns + int(self._link_ns[link]) - SIGNAL_NS)
            if self._channel.key.role is not Role.PP:
                self._run(TaskType.RDMA_SEND, predecessor, SIGNAL_NS, NOTIFY_BYTES)
                self._wait(predecessor, self._plane_free_ns)
            span = Span(start_ns, self._plane_free_ns)
            self.transfers.append(Transfer(Transport.RDMA, self._plane, successor, size_bytes, span))
        self._wait(predecessor, self._ring_end_ns)

    def _open_plane(self, start_ns: int) -> None:
        self._plane += 1
        self._plane_free_ns = start_ns

    def _wait(self, peer: int, until_ns: int) -> None:
        self._run(TaskType.WAIT, peer, max(0, until_ns - self._plane_free_ns))

    def _run(self, task_type: TaskType, peer: int, duration_ns: int, size_bytes: int = 0) -> Span:
        start_ns = self._plane_free_ns
        self._plane_free_ns += duration_ns
        self.tasks.append(Task(task_type, self._plane, peer, start_ns, self._plane_free_ns, size_bytes))
        return Span(start_ns, self._plane_free_ns)
