"""Communication. Peers are group-local, as the profiler records them: `group_members` gives their global ranks."""

from npuscope.tables.schema import DURATION, FLAG, INTEGER, LABEL, RANK, START, STEP, TEXT, Column, Home, Table

_GROUP = Column("group_key", TEXT, "The communication group.")
_OP = Column("op_index", INTEGER, "The op's place among this rank's ops, by start, from 0.")
_LOCAL = Column("local_rank", INTEGER, "This rank's place in the group.")
_PEER = Column("peer", INTEGER, "The other end's place in the group.")
_TRANSPORT = Column("transport", TEXT, "HCCS, PCIE, SIO, RDMA, UB, UBOE, or LOCAL for a copy within the chip.")
_SIZE = Column("size_bytes", INTEGER, "Bytes moved.")

COMM_OPS = Table(
    "comm_ops",
    Home.COMPACT,
    "Collective and point-to-point ops. `*_before_ns` cover the time since the previous op started, or the capture "
    "began; they are null without a whole kernel timeline.",
    (
        RANK,
        STEP,
        _OP,
        Column("name", TEXT, "The profiler numbers a group's ops from the start of each rank's capture."),
        Column("op_type", TEXT, "allReduce, send and so on; for a fused kernel, moeDispatch and the like."),
        _GROUP,
        Column("is_p2p", FLAG, "Whether it is a send, a receive or a batch of them."),
        Column("peer", INTEGER, "The one other rank of a point-to-point op, group-local, where known."),
        START,
        DURATION,
        Column("stream", INTEGER, "Device stream."),
        Column("element_count", INTEGER, "Elements in the message."),
        Column("data_type", TEXT, "Their type."),
        Column("algorithm", TEXT, "Such as MESH-RING."),
        Column("size_bytes", INTEGER, "Bytes that this rank's links carried."),
        Column("transit_ns", INTEGER, "The export's transit time, which covers one plane."),
        Column("wait_ns", INTEGER, "The export's wait time, which covers one plane."),
        Column("synchronization_ns", INTEGER, "The part of that wait before the first transfer."),
        Column("overlapped_ns", INTEGER, "Compute while the op ran."),
        Column("compute_before_ns", INTEGER, "Compute."),
        Column("idle_before_ns", INTEGER, "Neither compute nor communication."),
        Column("dataloader_before_ns", INTEGER, "Time without compute during data fetches."),
        Column("gc_before_ns", INTEGER, "Time without compute during garbage collection."),
    ),
)

COMM_TASKS = Table(
    "comm_tasks",
    Home.EVENTS,
    "The HCCL tasks that make up each op.",
    (
        RANK,
        _OP,
        Column("op_name", LABEL, "The op's name."),
        Column("plane", INTEGER, "The op's lane that ran it."),
        Column("is_master", FLAG, "Whether that is the op's main plane, where recorded."),
        Column("name", LABEL, "Memcpy, Reduce_Inline, Notify_Wait, Notify_Record or RDMASend."),
        START,
        DURATION,
        _LOCAL,
        _PEER,
        Column("engine", LABEL, "SDMA, RDMA or LOCAL."),
        Column("link_type", LABEL, "HCCS, HCCS_SW, PCIE, SIO, ROCE or ON_CHIP."),
        Column("rdma_type", LABEL, "RDMA_SEND_PAYLOAD or RDMA_SEND_NOTIFY, where recorded."),
        _SIZE,
    ),
)

TRANSFERS = Table(
    "transfers",
    Home.EVENTS,
    "The tasks that moved data. An RDMA transfer runs from its payloads to the tasks that confirm them.",
    (RANK, _OP, Column("plane", INTEGER, "The lane that ran it."), START, DURATION, _LOCAL, _PEER, _TRANSPORT, _SIZE),
)

COMM_WAITS = Table(
    "comm_waits",
    Home.COMPACT,
    "Each op's longest wait for each peer, on any plane. Waits that close an RDMA transfer are left out.",
    (RANK, _OP, _PEER, START, DURATION),
)

COMM_SIZES = Table(
    "comm_sizes",
    Home.COMPACT,
    "Each op's transfers by transport and packet size.",
    (
        RANK,
        _OP,
        Column("op_name", TEXT, "The op's name."),
        Column("op_start_ns", INTEGER, "The op's start, to within a microsecond."),
        _TRANSPORT,
        Column("packet_bytes", INTEGER, "Size of one transfer."),
        Column("packet_count", INTEGER, "Transfers of that size."),
        Column("duration_ns", INTEGER, "Their summed duration."),
    ),
)

LINKS = Table(
    "links",
    Home.COMPACT,
    "Traffic per link. The rank that ran the transfers reports them: on HCCS the receiver, on RDMA the sender.",
    (
        RANK,
        STEP,
        _GROUP,
        Column("op_type", TEXT, "In lower case. The export files reduceScatter under reduce."),
        Column("op_name", TEXT, "The op, where the export has a row for each instead of a total for the type."),
        _LOCAL,
        _PEER,
        _TRANSPORT,
        _SIZE,
        Column("duration_ns", INTEGER, "Summed duration of the transfers."),
    ),
)
