"""The CSV files of a capture."""

from functools import lru_cache

from npuscope_simulator.job import Job
from npuscope_simulator.model.kernels import Core, Kernel, Shape
from npuscope_simulator.model.program import OpType
from npuscope_simulator.records import CommunicationOp, KernelRun, RankTimeline, Span
from npuscope_simulator.text.naming import COMPUTE_STREAM, model_id, op_name, timestamp
from npuscope_simulator.text.overlap import analyse_overlap

CORE_NAMES = {Core.CUBE: "AI_CORE", Core.VECTOR: "AI_VECTOR_CORE", Core.MIXED: "MIX_AIC"}
CORE_MHZ = 1800
CUBE_CORES, VECTOR_CORES = 20, 40
BUSY_SHARE = 0.98  # of a kernel's duration that its cores run

STEP_HEADER = (
    "Step,Computing,Communication(Not Overlapped),Overlapped,Communication,Free,Stage,Bubble,"
    "Communication(Not Overlapped and Exclude Receive),Preparing"
)
STATISTIC_HEADER = "OP Type,Core Type,Count,Total Time(us),Min Time(us),Avg Time(us),Max Time(us),Ratio(%)"
LEVEL0_KERNEL_HEADER = "Name,Type,Accelerator Core,Start Time(us),Duration(us),Wait Time(us),Block Dim"
KERNEL_HEADER = (
    "Model ID,Task ID,Stream ID,Name,Type,OP State,Accelerator Core,Start Time(us),Duration(us),Wait Time(us),"
    "Block Dim,Mix Block Dim,HF32 Eligible,Input Shapes,Input Data Types,Input Formats,Output Shapes,Output Data Types,"
    "Output Formats,Context ID,aicore_time(us),aic_total_cycles,aic_mac_time(us),aic_mac_ratio,aic_scalar_time(us),"
    "aic_scalar_ratio,aic_mte1_time(us),aic_mte1_ratio,aic_mte2_time(us),aic_mte2_ratio,aic_fixpipe_time(us),"
    "aic_fixpipe_ratio,aic_icache_miss_rate,aiv_time(us),aiv_total_cycles,aiv_vec_time(us),aiv_vec_ratio,"
    "aiv_scalar_time(us),aiv_scalar_ratio,aiv_mte2_time(us),aiv_mte2_ratio,aiv_mte3_time(us),aiv_mte3_ratio,"
    "aiv_icache_miss_rate,cube_utilization(%)"
)
EMPTY_OP_CELLS = ",N/A" * KERNEL_HEADER.partition("Block Dim")[2].count(",")

# Busy ratios of the pipes, in the header's order: mac, scalar, mte1, mte2, fixpipe; then vec, scalar, mte2, mte3.
CUBE_RATIOS = {Core.CUBE: (0.91, 0.35, 0.68, 0.78, 0.12), Core.MIXED: (0.56, 0.61, 0.31, 0.82, 0.77)}
VECTOR_RATIOS = {Core.VECTOR: (0.46, 0.09, 0.88, 0.42), Core.MIXED: (0.81, 0.33, 0.41, 0.27)}


def step_trace_time(job: Job, seen: RankTimeline) -> str:
    if not job.step_markers:
        return _lines([STEP_HEADER, _step_row("", seen.span, seen.kernels, seen.ops)])
    kernels: dict[int, list[KernelRun]] = {step: [] for step in seen.steps}
    ops: dict[int, list[CommunicationOp]] = {step: [] for step in seen.steps}
    for run in seen.kernels:
        kernels[run.step].append(run)
    for op in seen.ops:
        ops[op.step].append(op)
    return _lines([STEP_HEADER, *(_step_row(str(step), seen.steps[step], kernels[step], ops[step]) for step in ops)])


def _step_row(step: str, host: Span, kernels: list[KernelRun], ops: list[CommunicationOp]) -> str:
    overlap = analyse_overlap(kernels, ops)
    computing, communication, exposed, free = (sum(span.duration_ns for span in lane) for lane in overlap)
    bubble = sum(op.span.duration_ns for op in ops if op.type is OpType.RECEIVE)
    stage = computing + exposed + free - bubble
    preparing = kernels[0].span.start_ns - host.start_ns
    times = (
        computing,
        exposed,
        communication - exposed,
        communication,
        free,
        stage,
        bubble,
        exposed - bubble,
        preparing,
    )
    return ",".join([step, *(str(time_ns / 1000) for time_ns in times)])


def kernel_details(job: Job, seen: RankTimeline) -> str:
    header = KERNEL_HEADER if job.level else LEVEL0_KERNEL_HEADER
    rows = [f"Step Id,{header}" if job.step_markers else header]
    runs: list[KernelRun | CommunicationOp] = [*seen.kernels, *seen.ops]
    runs.sort(key=lambda run: run.span)
    previous_end_ns = runs[0].span.start_ns
    task_id = 0
    for run in runs:
        start_ns, end_ns = run.span
        times = f"{timestamp(start_ns)}\t,{(end_ns - start_ns) / 1000},{max(0, start_ns - previous_end_ns) / 1000}"
        previous_end_ns = end_ns
        if isinstance(run, KernelRun):
            row = _kernel_row(run, task_id, times) if job.level else f"{run.kernel.name},N/A,N/A,{times},0"
            task_id += 1
        elif job.level:
            row = f"{model_id(run)},N/A,N/A,{op_name(run)},hcom_{run.type}_,N/A,HCCL,{times},0{EMPTY_OP_CELLS}"
        else:
            row = f"{op_name(run)},N/A,HCCL,{times},0"
        rows.append(f"{run.step},{row}" if job.step_markers else row)
    return _lines(rows)


def _kernel_row(run: KernelRun, task_id: int, times: str) -> str:
    kernel = run.kernel
    busy_us = run.span.duration_ns * BUSY_SHARE / 1000
    cube = _pipe_cells(CUBE_RATIOS.get(kernel.core), busy_us, CUBE_CORES) or "0.0,0" + ",0.0" * 11
    vector = _pipe_cells(VECTOR_RATIOS.get(kernel.core), busy_us, VECTOR_CORES) or "0.0,0" + ",0.0" * 9
    utilization = 0 if kernel.core is Core.VECTOR else BUSY_SHARE * 100
    return (
        f"{model_id(run)},{task_id},{COMPUTE_STREAM},{kernel.name},{kernel.type},dynamic,{CORE_NAMES[kernel.core]},{times},"
        f"{_shape_cells(kernel)},{cube},{vector},{utilization}"
    )


def _pipe_cells(ratios: tuple[float, ...] | None, busy_us: float, cores: int) -> str | None:
    if ratios is None:
        return None
    pipes = ",".join([f"{busy_us * ratio:.3f},{ratio}" for ratio in ratios])
    return f"{busy_us:.3f},{int(busy_us * CORE_MHZ * cores)},{pipes},0.002"


@lru_cache(maxsize=1024)
def _shape_cells(kernel: Kernel) -> str:
    data_type = "FLOAT" if kernel.is_float32 else "DT_BF16"

    def tensors(shapes: tuple[Shape, ...]) -> str:
        text = ";".join(",".join(map(str, shape)) for shape in shapes)
        return f'"""{text}""",{";".join([data_type] * len(shapes))},{";".join(["ND"] * len(shapes))}'

    blocks = VECTOR_CORES if kernel.core is Core.VECTOR else CUBE_CORES
    mix_blocks, context = (VECTOR_CORES, "0") if kernel.core is Core.MIXED else (0, "N/A")
    return f"{blocks},{mix_blocks},NO,{tensors(kernel.inputs)},{tensors(kernel.outputs)},{context}"


def op_statistic(seen: RankTimeline) -> str:
    durations_us: dict[str, list[float]] = {}
    for run in seen.kernels:
        label = f"{run.kernel.type},{CORE_NAMES[run.kernel.core]}"
        durations_us.setdefault(label, []).append(run.span.duration_ns / 1000)
    all_us = sum(map(sum, durations_us.values()))
    rows = [STATISTIC_HEADER]
    for label, times in sorted(durations_us.items(), key=lambda item: -sum(item[1])):
        figures = (sum(times), min(times), sum(times) / len(times), max(times), 100 * sum(times) / all_us)
        rows.append(",".join([label, str(len(times)), *(f"{figure:.3f}" for figure in figures)]))
    return _lines(rows)


def _lines(rows: list[str]) -> str:
    return "\n".join(rows) + "\n"
