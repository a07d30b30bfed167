"""Who took part in the job, and how it was set up."""

from npuscope.tables.schema import FLAG, INTEGER, RANK, TEXT, Column, Home, Table

RANKS = Table(
    "ranks",
    Home.DATABASE,
    "One row per captured rank.",
    (
        RANK,
        Column("rank_known", FLAG, "False where nothing in the capture names its rank, and 0 stands in."),
        Column("host", TEXT, "Host name."),
        Column("device_id", INTEGER, "Device number on the host, which is not the rank."),
        Column("chip", TEXT, "Chip model, such as Ascend910B."),
        Column("cube_core_count", INTEGER, "AI cores on the chip."),
        Column("vector_core_count", INTEGER, "Vector cores on the chip."),
        Column("nominal_mhz", INTEGER, "Rated AI core clock."),
        Column("level", INTEGER, "Profiler level: 0, 1 or 2."),
        Column("framework", TEXT, "torch_npu, mindspore, msprof or kineto."),
        Column("framework_version", TEXT, "Version of the framework."),
        Column("cann_version", TEXT, "Version of CANN."),
        Column("run_name", TEXT, "The run that the job's own metadata asks to join."),
        Column("world_size", INTEGER, "Ranks in the job, where the capture states it."),
        Column("tp_size", INTEGER, "Tensor-parallel size."),
        Column("pp_size", INTEGER, "Pipeline-parallel size."),
        Column("dp_size", INTEGER, "Data-parallel size."),
        Column("cp_size", INTEGER, "Context-parallel size."),
        Column("ep_size", INTEGER, "Expert-parallel size."),
        Column("marks_steps", FLAG, "Whether the capture has step markers."),
        Column("first_step", INTEGER, "Lowest step number, where steps are marked."),
        Column("last_step", INTEGER, "Highest step number, where steps are marked."),
        Column("start_ns", INTEGER, "Start of the profiling window."),
        Column("end_ns", INTEGER, "End of the profiling window."),
    ),
)

GROUPS = Table(
    "groups",
    Home.DATABASE,
    "Each rank's own view of its communication groups. `group_members` joins the views.",
    (
        RANK,
        Column("group_key", TEXT, "The group's hash in decimal; its last three digits where only those are known."),
        Column("role", TEXT, "What the framework uses it for: dp, tp, pp and so on."),
        Column("local_rank", INTEGER, "This rank's place in the group."),
        Column("members", TEXT, "Global ranks in group order, where declared, as comma-separated start:stop:step."),
        Column("seen_count", INTEGER, "One more than the highest group-local rank that this rank's traffic names."),
    ),
)

PARALLEL_STRATEGY = Table(
    "parallel_strategy",
    Home.DATABASE,
    "MindSpore's parallel strategy, as each rank recorded it.",
    (
        RANK,
        Column("parallel_type", TEXT, "stand_alone, data_parallel, semi_auto_parallel, auto_parallel and so on."),
        Column("stage_count", INTEGER, "Pipeline stages."),
        Column("stage", INTEGER, "This rank's stage."),
        Column("stage_devices", TEXT, "The ranks of each stage, as JSON."),
    ),
)

SETTINGS = Table(
    "settings",
    Home.COMPACT,
    "Environment variables and profiler options. An empty value is a variable that was recorded as unset.",
    (
        RANK,
        Column("kind", TEXT, "environment or profiler."),
        Column("name", TEXT, "Such as HCCL_ALGO or with_stack."),
        Column("value", TEXT, "As text; a profiler option is JSON."),
    ),
)

PROBLEMS = Table(
    "problems",
    Home.DATABASE,
    "Input that was damaged, ambiguous or left out.",
    (
        RANK,
        Column("path", TEXT, "The file, from the capture's folder; empty for the capture as a whole."),
        Column("message", TEXT, "What is wrong, and what it costs, in English."),
        Column("kind", TEXT, "The API's ProblemKind, in lower case and without its prefix: `missing_file`."),
        Column("phrase", TEXT, "The message's key and values as JSON, for other languages; null from an older parse."),
    ),
)
