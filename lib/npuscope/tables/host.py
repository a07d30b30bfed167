"""What the host did."""

from npuscope.tables.schema import DURATION, INTEGER, LABEL, RANK, START, STEP, TEXT, Column, Home, Table

_THREAD = Column("thread", INTEGER, "Host thread.")

HOST_SPANS = Table(
    "host_spans",
    Home.EVENTS,
    "Host calls, in no set order. Those of one thread nest.",
    (
        RANK,
        START,
        DURATION,
        _THREAD,
        Column("kind", LABEL, "op (framework op or user range), python, api (CANN or CUDA), enqueue, dequeue or gc."),
        Column("name", LABEL, "As a trace shows it, such as aten::item or AscendCL@aclrtFree."),
        Column("stack", LABEL, "Python frames, innermost first, separated by semicolons."),
        Column("input_shapes", LABEL, "Shapes of an op's inputs."),
        Column("input_dtypes", LABEL, "Types of an op's inputs."),
    ),
)

LAUNCHES = Table(
    "launches",
    Home.EVENTS,
    "When the framework asked for each kernel or communication op; without its records, when the runtime did.",
    (
        RANK,
        Column("device_start_ns", INTEGER, "`start_ns` of the kernel or op."),
        Column("host_ns", INTEGER, "A moment inside the host span that launched it."),
        _THREAD,
    ),
)

STALLS = Table(
    "stalls",
    Home.COMPACT,
    "Data fetches and garbage collections: one row each, however many nested spans show it.",
    (
        RANK,
        STEP,
        START,
        DURATION,
        Column("kind", TEXT, "dataloader or gc."),
        Column("name", TEXT, "The span that says most about it."),
        Column("stack", TEXT, "Its Python frames, where captured."),
        Column("idle_ns", INTEGER, "How long the device was idle during it; null without device data."),
    ),
)
