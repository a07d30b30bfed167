"""What the events in and around each communication op add up to, so that no query across ranks has to read them."""

from npuscope.tables.schema import INTEGER, RANK, TEXT, Column, Home, Table

_OP = Column("op_index", INTEGER, "The op's place among this rank's ops, by start, from 0.")

OP_TIMES = Table(
    "op_times",
    Home.COMPACT,
    "Each op's time split, from its tasks. The `main_*` columns are null unless the main plane is recorded.",
    (
        RANK,
        _OP,
        Column("transit_ns", INTEGER, "Union of transfers to or from other ranks, on any plane."),
        Column("wait_ns", INTEGER, "Union of waits on any plane, outside those transfers."),
        Column("synchronization_ns", INTEGER, "The part of it before every plane had begun its transfers."),
        Column("main_transit_ns", INTEGER, "Transfers on the main plane."),
        Column("main_wait_ns", INTEGER, "Waits on the main plane, outside those transfers."),
        Column("main_synchronization_ns", INTEGER, "The part of them before its first transfer."),
    ),
)

OP_LINKS = Table(
    "op_links",
    Home.COMPACT,
    "Each op's transfers by peer and packet size.",
    (
        RANK,
        _OP,
        Column("peer", INTEGER, "The other end's place in the group."),
        Column("transport", TEXT, "HCCS, PCIE, SIO, RDMA, UB, UBOE, or LOCAL for a copy within the chip."),
        Column("packet_bytes", INTEGER, "Size of one transfer."),
        Column("packet_count", INTEGER, "Transfers of that size."),
        Column("duration_ns", INTEGER, "Their summed duration."),
    ),
)

OP_CONTEXT = Table(
    "op_context",
    Home.COMPACT,
    "What the device and the host did around each op. `*_before_ns` cover the time since the previous op started, and "
    "`*_during_ns` the op itself. A rank without a whole kernel timeline has no row.",
    (
        RANK,
        _OP,
        Column("gap_before_end_ns", INTEGER, "How long no kernel had computed when the op ended."),
        Column("gap_after_end_ns", INTEGER, "From the op's end until one computed again; null if none did."),
        Column("attention_before_ns", INTEGER, "Compute in attention kernels."),
        Column("attention_during_ns", INTEGER, "Compute in attention kernels."),
        Column("expert_before_ns", INTEGER, "Compute in the experts' grouped matrix products."),
        Column("expert_during_ns", INTEGER, "Compute in the experts' grouped matrix products."),
        Column("dataloader_during_ns", INTEGER, "Time without compute during data fetches."),
        Column("gc_during_ns", INTEGER, "Time without compute during garbage collection."),
        Column("queued_ns", INTEGER, "From the op's launch on the host to its start; null if no launch was recorded."),
        Column(
            "launching_ns",
            INTEGER,
            "The host's time up to that launch, without its stalls and its waits for the device.",
        ),
    ),
)
