"""What the device did, added up per capture."""

from npuscope.tables.schema import FLAG, INTEGER, RANK, STEP, TEXT, Column, Home, Table

LONG_GAP_NS = 5_000_000

IDLE_GAPS = Table(
    "idle_gaps",
    Home.COMPACT,
    "Device idle time outside data fetches and garbage collections. A gap of 5 ms or more is a row of its own; the "
    "shorter ones of a step are added up. A rank without a whole kernel timeline has no row; one without gaps has a "
    "row of zeros.",
    (
        RANK,
        STEP,
        Column("is_lead_in", FLAG, "Whether it comes before the step's first kernel."),
        Column("is_long", FLAG, "Whether it is one long gap."),
        Column("gap_count", INTEGER, "Gaps in this row."),
        Column("total_ns", INTEGER, "Their summed duration."),
        Column("name", TEXT, "For a capture's longest gaps, the innermost host call that covers most of the gap."),
        Column("host_start_ns", INTEGER, "Start of that call, which finds its stack."),
    ),
)

QUEUED_GAPS = Table(
    "queued_gaps",
    Home.COMPACT,
    "Those of a step's short gaps in `idle_gaps` that are not the host's doing, as the next kernel was already queued.",
    (RANK, STEP, Column("gap_count", INTEGER, "Such gaps."), Column("total_ns", INTEGER, "Their summed duration.")),
)

KERNEL_CHAINS = Table(
    "kernel_chains",
    Home.COMPACT,
    "Unbroken runs of three or more vector kernels that recur within a step. No kernel is in two runs.",
    (
        RANK,
        STEP,
        Column("name", TEXT, "The first kernels of the run."),
        Column("detail", TEXT, "Input shapes of the first."),
        Column("kernel_count", INTEGER, "Kernels in one run."),
        Column("call_count", INTEGER, "Runs in this row."),
        Column("total_ns", INTEGER, "Time in their kernels."),
        Column("transfer_bound_ns", INTEGER, "The part in kernels that mostly load and store."),
        Column("idle_ns", INTEGER, "Idle time between their kernels."),
        Column("device_start_ns", INTEGER, "Start of one of the runs, which finds its launch."),
    ),
)

CLOCK_SUMS = Table(
    "clock_sums",
    Home.COMPACT,
    "Each step's compute time by AI core clock.",
    (RANK, STEP, Column("clock_mhz", INTEGER, "Frequency."), Column("computing_ns", INTEGER, "Compute at it.")),
)

MEMORY_PEAKS = Table(
    "memory_peaks",
    Home.COMPACT,
    "Each step's extremes of device memory.",
    (
        RANK,
        STEP,
        Column("lowest_allocated_bytes", INTEGER, "The least that tensors used."),
        Column("allocated_bytes", INTEGER, "The most that tensors used."),
        Column("reserved_bytes", INTEGER, "The most that the allocator held."),
        Column("process_bytes", INTEGER, "The most that any component, the whole process included, held."),
    ),
)
