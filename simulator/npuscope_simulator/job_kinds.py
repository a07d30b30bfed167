"""Small random jobs of the kinds that people run, with the flaws of a real cluster and of real captures."""

from dataclasses import replace
from enum import StrEnum
from random import Random

from npuscope.errors import InvalidInputError
from npuscope_simulator.job import DEVICES_PER_HOST, Fault, FaultKind, Framework, GradientSync, Job, PipelineStyle
from npuscope_simulator.model.network import Role, communicating_pairs, groups_of, host_of
from npuscope_simulator.presets import HEALTHY_SHARE, MAX_COST, MIN_COST, TWO_FAULT_SHARE
from npuscope_simulator.timeline import simulate


class JobKind(StrEnum):
    MEGATRON = "megatron"
    FSDP = "fsdp"
    MOE = "moe"
    FUSED_MOE = "fused-moe"
    SERVING_EAGER = "serving-eager"
    SERVING_GRAPH = "serving-graph"


# Shapes are (dp, tp, pp) and then ep. A stage has four ranks or more, so that a slow one has a majority against it.
MEGATRON_SHAPES = ((4, 2, 1), (8, 1, 1), (2, 4, 1), (2, 2, 2), (4, 1, 2), (4, 2, 2), (2, 4, 2), (2, 2, 4), (8, 4, 1))
MOE_SHAPES = ((8, 1, 1, 8), (8, 1, 1, 4), (4, 2, 1, 8), (4, 1, 2, 4), (16, 1, 1, 8), (16, 1, 1, 16), (4, 2, 2, 8))
SERVED_MOE_SHAPES = ((8, 1, 1, 8), (4, 2, 1, 8), (2, 4, 1, 8), (16, 1, 1, 16), (8, 2, 1, 16))
FSDP_SIZES = (4, 8, 8, 8, 16, 16, 32)
SERVING_SIZES = (4, 8, 8)
MOST_DRAWS = 50


def realistic_job(kind: JobKind, seed: int) -> Job:
    """A job of 4 to 32 ranks with no fault, one or two."""
    chance = Random(f"{kind}-{seed}")
    job = _with_flaws(chance, replace(_draw_shape(chance, kind), seed=seed, counters_per_kernel=0))
    fault_count = 0 if chance.random() < HEALTHY_SHARE else 2 if chance.random() < TWO_FAULT_SHARE else 1
    # A fault on every rank can leave room for no other.
    for _ in range(MOST_DRAWS):
        if len(job.faults) < fault_count and _fits(job, fault := _draw_fault(chance, job)):
            job = replace(job, faults=(*job.faults, fault))
    return job


def _draw_shape(chance: Random, kind: JobKind) -> Job:
    is_graph = kind is JobKind.SERVING_GRAPH
    match kind:
        case JobKind.MEGATRON:
            job = _training(chance, *chance.choice(MEGATRON_SHAPES))
            return replace(job, fused_matmuls=job.tp > 1 and chance.random() < 0.25)
        case JobKind.FSDP:
            job = _training(chance, chance.choice(FSDP_SIZES), 1, 1)
            return replace(job, framework=Framework.FSDP, micro_batches=1, layers=job.layers + 1)
        case JobKind.MOE:
            return _training(chance, *chance.choice(MOE_SHAPES))
        case JobKind.FUSED_MOE if chance.random() < 0.3:
            return replace(_training(chance, *chance.choice(MOE_SHAPES)), fused_dispatch=True)
        case JobKind.FUSED_MOE:
            job = _serving(chance, *chance.choice(SERVED_MOE_SHAPES))
            return replace(job, fused_dispatch=True, graph=chance.random() < 0.6)
        case JobKind.SERVING_EAGER | JobKind.SERVING_GRAPH:
            job = _serving(chance, 1, chance.choice(SERVING_SIZES), 1)
            return replace(job, graph=is_graph, fused_matmuls=chance.random() < 0.2)


def _training(chance: Random, dp: int, tp: int, pp: int, ep: int = 1) -> Job:
    is_wide = dp * tp * pp > 2 * DEVICES_PER_HOST or ep > DEVICES_PER_HOST
    return Job(
        dp=dp,
        tp=tp,
        pp=pp,
        ep=ep,
        steps=chance.choice((2, 3) if is_wide else (3, 4)),
        micro_batches=chance.choice((2, 4)) if pp > 1 else 1,
        layers=1 if is_wide or pp > 1 else 2,
        hidden_size=chance.choice((2048, 4096, 8192)),
        sequence_length=chance.choice((4096, 8192, 16384)),
        pipeline_style=chance.choice(list(PipelineStyle)),
        gradient_sync=chance.choice(list(GradientSync)),
        sharded_optimizer=chance.random() < 0.3,
        step_markers=chance.random() < 0.85,
    )


def _serving(chance: Random, dp: int, tp: int, pp: int, ep: int = 1) -> Job:
    return Job(
        framework=Framework.VLLM,
        dp=dp,
        tp=tp,
        pp=pp,
        ep=ep,
        steps=chance.choice((4, 6)),
        micro_batches=1,
        layers=chance.choice((3, 4)),
        hidden_size=chance.choice((4096, 8192)),
        sequence_length=chance.choice((1024, 4096)),
        requests=chance.choice((8, 32, 128)),
        step_markers=False,
    )


def _with_flaws(chance: Random, job: Job) -> Job:
    hosts = host_of(job.world_size - 1) + 1
    has_late_host = hosts > 1 and chance.random() < 0.25
    return replace(
        job,
        level=0 if chance.random() < 0.25 else 1,
        runs_ahead=chance.random() < 0.3,
        device_spread=0.02,
        token_spread=chance.choice((0, 0, 0.03)),
        outlier_share=chance.choice((0, 0.01)),
        uneven_ends=True,
        host_clock_offset_ns=int(10 ** chance.uniform(3, 9.5)),
        clock_drift_ppm=chance.choice((0, 20, 50)),
        late_starts=job.host_ranks(chance.randrange(hosts)) if has_late_host else (),
        late_stops=(chance.randrange(job.world_size),) if chance.random() < 0.12 else (),
    )


def _draw_fault(chance: Random, job: Job) -> Fault:
    cost = round(MIN_COST * (MAX_COST / MIN_COST) ** chance.random(), 3)
    rank = chance.randrange(job.world_size)
    options = [Fault(FaultKind.SLOW_COMPUTE, (rank,), cost)] * 3 + [
        Fault(FaultKind.SLOW_COMPUTE, (rank,), strength=chance.choice((0.3, 0.5))),
        Fault(FaultKind.SLOW_COMPUTE, (rank,), strength=chance.choice((0.5, 1)), period=job.steps),
        Fault(FaultKind.GC, (rank,), cost, period=chance.choice((1, 2))),
        Fault(FaultKind.HOST, (rank,), cost),
        Fault(FaultKind.SLOW_CPU, (rank,), cost),
    ]
    options += [Fault(FaultKind.SLOW_LINK, chance.choice(pairs), cost) for pairs in _visible_links(job)]
    if job.framework is not Framework.VLLM:
        options.append(Fault(FaultKind.DATALOADER, (rank,), cost))
    if job.framework is not Framework.VLLM and job.dp > 1:
        options.append(Fault(FaultKind.WORKLOAD_IMBALANCE, (), cost))
    if job.pp > 1:
        stage = job.stage_ranks(job.stage_of(rank))
        options.append(Fault(FaultKind.STAGE_IMBALANCE, stage, cost, spread=chance.random() < 0.5))
    if job.ep > 1:
        options += [Fault(FaultKind.HOT_EXPERT, (rank,), strength=round(chance.uniform(0.4, 2), 2))] * 3
    if job.world_size > DEVICES_PER_HOST:
        options.append(Fault(FaultKind.SLOW_CPU, job.host_ranks(host_of(rank)), cost))
    # In a ring of fewer than four hosts, a slow host is an end of most links, so nothing marks it out.
    if job.world_size >= 4 * DEVICES_PER_HOST and job.level:
        options += [Fault(FaultKind.SLOW_NETWORK, (rank,), cost)] * 4
    return chance.choice(options)


def _visible_links(job: Job) -> list[list[tuple[int, int]]]:
    """For each role, the links whose slowness leaves a mark in the captures.

    Fused kernels log no transfers. Nor does Level0, where the only mark is that two ranks of a mesh leave last.
    """
    fused = {Role.TP: job.fused_matmuls, Role.EP: job.fused_dispatch}
    groups = groups_of(job, 0)

    def is_visible(role: Role) -> bool:
        ranks = groups[role].ranks
        is_mesh = role is not Role.PP and len(ranks) >= 4 and ranks[-1] < DEVICES_PER_HOST
        return not fused.get(role) and (job.level > 0 or is_mesh)

    return [pairs for role, pairs in communicating_pairs(job).items() if is_visible(Role(role))]


def _fits(job: Job, fault: Fault) -> bool:
    """Whether it can cost what it says, and can be told from the faults that the job has."""
    if any(other.kind is fault.kind or set(job.culprits(other)) & set(job.culprits(fault)) for other in job.faults):
        return False
    try:
        simulate(replace(job, faults=(fault,)))
    except InvalidInputError:
        return False
    return True
