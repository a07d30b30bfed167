"""What ran on the device, apart from communication."""

from npuscope.tables.kernel_kinds import FUSED_COLLECTIVE
from npuscope.tables.schema import DURATION, FLAG, INTEGER, LABEL, RANK, REAL, START, STEP, TEXT, Column, Home, Table

# Kernels that carry out a collective, and so are neither compute nor an op of their own.
COMMUNICATION_KERNEL = "(Aicpu|Aiv)Kernel$"
# In SQL on a table of kernels: neither such a kernel, nor one that is fused with a collective.
IS_COMPUTE = (
    f"NOT (regexp_matches(coalesce(name, ''), '{COMMUNICATION_KERNEL}')"
    f" OR regexp_matches(coalesce(op_type, name, ''), '{FUSED_COLLECTIVE}'))"
)

_STREAM = Column("stream", INTEGER, "Device stream.")
KERNEL_IDENTITY = (
    Column("name", TEXT, "Kernel name."),
    Column("op_type", TEXT, "Operator type, such as MatMulV2; at Level0 from the name, where evident."),
    Column("core", TEXT, "AI_CORE, AI_VECTOR_CORE, MIX_AIC, MIX_AIV, AI_CPU or DSA_SQE."),
    Column("op_state", TEXT, "static or dynamic."),
    Column("block_count", INTEGER, "Blocks on the main core type."),
    Column("mix_block_count", INTEGER, "Blocks on the second core type of a mixed kernel."),
    Column("hf32", FLAG, "Whether the kernel may use HF32."),
    Column("input_shapes", TEXT, "Dimensions joined by commas, tensors by semicolons."),
    Column("input_dtypes", TEXT, "One per tensor."),
    Column("input_formats", TEXT, "One per tensor."),
    Column("output_shapes", TEXT, "As input_shapes."),
    Column("output_dtypes", TEXT, "One per tensor."),
    Column("output_formats", TEXT, "One per tensor."),
)
CORE_TIMES = (
    Column("cube_ns", INTEGER, "Time on the cube core, or on a unified core."),
    Column("vector_ns", INTEGER, "Time on the vector core."),
)
PIPE_RATIOS = (
    Column("cube_mac_ratio", REAL, "Cube core: cycles in the matrix unit."),
    Column("cube_scalar_ratio", REAL, "Cube core: cycles in the scalar unit."),
    Column("cube_mte1_ratio", REAL, "Cube core: cycles moving data from L1 to L0."),
    Column("cube_mte2_ratio", REAL, "Cube core: cycles loading from memory."),
    Column("cube_fixpipe_ratio", REAL, "Cube core: cycles writing results."),
    Column("vector_vec_ratio", REAL, "Vector or unified core: cycles in the vector unit."),
    Column("vector_scalar_ratio", REAL, "Vector core: cycles in the scalar unit."),
    Column("vector_mte2_ratio", REAL, "Vector core: cycles loading from memory."),
    Column("vector_mte3_ratio", REAL, "Vector or unified core: cycles storing to memory."),
)

KERNELS = Table(
    "kernels",
    Home.EVENTS,
    "Kernels, in order of start. Communication is in `comm_ops`, and a kernel that is fused with a collective in both.",
    (RANK, STEP, START, DURATION, _STREAM, *KERNEL_IDENTITY, *CORE_TIMES, *PIPE_RATIOS),
)

KERNEL_SUMS = Table(
    "kernel_sums",
    Home.COMPACT,
    "Like kernels of one rank and step, added up. Ratios are means weighted by duration.",
    (
        RANK,
        STEP,
        *KERNEL_IDENTITY,
        Column("call_count", INTEGER, "Kernels in this row."),
        Column("total_ns", INTEGER, "Their summed duration."),
        Column("longest_ns", INTEGER, "The longest of them."),
        Column("first_start_ns", INTEGER, "Start of the first, which finds its launch."),
        *CORE_TIMES,
        *PIPE_RATIOS,
    ),
)

DEVICE_TASKS = Table(
    "device_tasks",
    Home.EVENTS,
    "Device work that is neither a kernel nor communication: copies, event records and waits.",
    (
        RANK,
        START,
        DURATION,
        _STREAM,
        Column("name", LABEL, "Task name."),
        Column("task_type", LABEL, "Such as SDMA_SQE."),
    ),
)

FREQUENCIES = Table(
    "frequencies",
    Home.COMPACT,
    "The AI core clock. Each value holds until the next.",
    (RANK, START, Column("clock_mhz", INTEGER, "Frequency.")),
)

MEMORY = Table(
    "memory",
    Home.EVENTS,
    "Device memory over time. Components overlap, so never add them.",
    (
        RANK,
        Column("time_ns", INTEGER, "When it was sampled."),
        Column("component", LABEL, "PTA (PyTorch's allocator), GE, PTA+GE or APP (the whole process)."),
        Column("allocated_bytes", INTEGER, "In use by tensors."),
        Column("reserved_bytes", INTEGER, "Held by the allocator."),
        Column("active_bytes", INTEGER, "In use, or freed but still needed by a stream."),
    ),
)

ALLOCATIONS = Table(
    "allocations",
    Home.EVENTS,
    "Device memory blocks, by the op that asked for them.",
    (
        RANK,
        Column("name", LABEL, "The op."),
        Column("size_bytes", INTEGER, "Size of the block."),
        Column("allocated_ns", INTEGER, "When it was allocated; null if before the capture."),
        Column("released_ns", INTEGER, "When it was released; null if after the capture."),
    ),
)
