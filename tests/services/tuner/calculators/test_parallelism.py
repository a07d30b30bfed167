import numpy as np
import pytest

from npuscope.v1 import parallelism_pb2 as api
from npuscope_simulator import Fault, FaultKind, GradientSync, Job, simulate, write_text
from tests.support.planted import MS, group, span
from tests.support.tuner import skipped

DATA = {"parallel_type": "data_parallel"}
MODEL = {"parallel_type": "semi_auto_parallel"}
PIPELINE = {"parallel_type": "semi_auto_parallel", "stage_count": 2, "stage": 0}


def capture(strategy, kernels, collectives=(), receives=()):
    ops = [span(*each, name=f"hcom_allReduce__001_{n}_1") for n, each in enumerate(collectives)]
    ops += [span(*each, name=f"hcom_batchSendRecv__002_{n}_1") for n, each in enumerate(receives)]
    kernels = [span(*each, name="k", step=1) for each in kernels]
    return {"parallel_strategy": [strategy], "kernels": kernels, "comm_ops": [op | {"step": 1} for op in ops]}


def failed(answer):
    return [check.name for check in answer.checks if check.exceeded]


@pytest.mark.parametrize(
    ("tables", "mode"),
    [
        ({"parallel_strategy": [{"parallel_type": "stand_alone", "stage_count": 2}]}, api.PARALLEL_MODE_STAND_ALONE),
        ({"parallel_strategy": [DATA | {"stage_count": 2}]}, api.PARALLEL_MODE_PIPELINE),
        ({"parallel_strategy": [{"parallel_type": "", "stage_count": 0}]}, api.PARALLEL_MODE_DATA),
        ({"parallel_strategy": [{"parallel_type": "auto_parallel"}]}, api.PARALLEL_MODE_MODEL),
        ({"ranks": [{"world_size": 1}]}, api.PARALLEL_MODE_STAND_ALONE),
        ({"ranks": [{"world_size": 4, "dp_size": 4, "tp_size": 1}]}, api.PARALLEL_MODE_DATA),
        ({"groups": [group("1", [0, 1], 0, "tp"), group("2", [0], 0, "pp")]}, api.PARALLEL_MODE_MODEL),
        ({"ranks": [{"world_size": 4}]}, api.PARALLEL_MODE_UNSPECIFIED),
    ],
)
def test_the_mode_follows_from_the_strategy_the_sizes_or_the_groups(ask, plant, tables, mode):
    answer = ask(plant({0: {"kernels": [span(0, 1, name="k")], **tables}}), "GetParallelStrategy")
    assert answer.mode == mode
    assert ("parallel-mode" in skipped(answer)) == (mode == api.PARALLEL_MODE_UNSPECIFIED)


@pytest.mark.parametrize(
    ("rank", "names", "advice"),
    [
        (capture(DATA, [(0, 100)], [(50, 60)]), ["unsplit-gradients"], "Split the gradients"),
        (capture(DATA, [(0, 60)], [(0, 50), (50, 100)]), [], None),
        (capture(DATA, [(0, 59)], [(0, 50), (50, 100)]), ["exposed-communication"], "all_reduce_fusion_config"),
        (capture(DATA, [(0, 100)], [(0, 35), (65, 100)]), [], None),
        (capture(DATA, [(0, 100)], [(0, 35), (66, 100)]), ["communication-intervals"], "Even out"),
        (capture(MODEL, [(0, 90)], [(90, 100)]), [], None),
        (capture(MODEL, [(0, 89)], [(89, 100)]), ["exposed-collectives"], "(see enable_alltoall)"),
        (capture({"parallel_type": "auto_parallel"}, [(0, 89)], [(89, 100)]), ["exposed-collectives"], "search_mode"),
        (capture(PIPELINE, [(10, 90)], [(90, 100)], [(0, 10)]), [], None),
        (capture(PIPELINE, [(10, 89)], [(89, 100)], [(0, 10)]), ["exposed-collectives"], "Shard operators"),
        (capture(PIPELINE, [(11, 90)], [(90, 100)], [(0, 11)]), ["pipeline-bubble"], "micro_size"),
    ],
)
def test_each_modes_advice_turns_at_its_limit(ask, plant, rank, names, advice):
    answer = ask(plant({0: rank}), "GetParallelStrategy")
    assert answer.checks
    assert failed(answer) == names
    assert advice in answer.suggestions[0] if advice else not answer.suggestions


@pytest.mark.parametrize(("longer_ms", "names"), [(83, []), (84, ["stage-balance"])])
def test_a_stage_is_heavy_from_the_same_excess_as_in_the_diagnosis(ask, plant, longer_ms, names):
    captures = {0: capture(PIPELINE, [(0, 80)]), 1: capture(PIPELINE | {"stage": 1}, [(0, longer_ms)])}
    assert failed(ask(plant(captures), "GetParallelStrategy")) == names


@pytest.mark.parametrize(
    ("stages", "value"),
    [([(100, 100, 100), (100, 190, 100)], 0), ([(100, 100), (100, 190)], 0), ([(70,), (91, 91, 91)], 0.3)],
)
def test_stages_are_compared_and_not_their_ranks(ask, plant, stages, value):
    ranks = [capture(PIPELINE | {"stage": stage}, [(0, ms)]) for stage, times in enumerate(stages) for ms in times]
    assert ask(plant(dict(enumerate(ranks))), "GetParallelStrategy").checks[-1].value == pytest.approx(value)


@pytest.mark.parametrize(("kind", "moves_layers"), [(FaultKind.SLOW_COMPUTE, False), (FaultKind.STAGE_IMBALANCE, True)])
def test_only_uneven_stages_get_advice_on_layers(ask, load, tmp_path, kind, moves_layers):
    write_text(simulate(Job(dp=2, tp=2, pp=2, steps=2, layers=1, faults=(Fault(kind, (5,), cost=0.6),))), tmp_path)
    answer = ask(load(tmp_path), "GetParallelStrategy")
    assert any("layers" in text for text in answer.suggestions) == moves_layers


def test_one_captured_stage_has_no_balance(ask, plant):
    answer = ask(plant({0: capture(PIPELINE, [(0, 100)]), 1: capture(PIPELINE, [(0, 190)])}), "GetParallelStrategy")
    assert (failed(answer), skipped(answer)) == ([], {"stage-balance": []})


@pytest.mark.parametrize("step_markers", [True, False])
def test_the_time_between_unmarked_steps_is_no_rest_between_buckets(ask, load, tmp_path, step_markers):
    job = Job(dp=2, tp=1, pp=1, layers=2, gradient_sync=GradientSync.BLOCKING, step_markers=step_markers)
    write_text(simulate(job), tmp_path)
    run = load(tmp_path)
    answer, times = ask(run, "GetParallelStrategy"), ask(run, "ListParallelTimes")
    assert failed(answer) == ["exposed-communication"]
    assert set(skipped(answer)) == (set() if step_markers else {"unsplit-gradients", "communication-intervals"})
    assert (times.times[0].HasField("interval_ns"), "intervals" not in skipped(times)) == (step_markers, step_markers)
    assert ("per-step-times" not in skipped(ask(run, "ListOverlaps"))) == step_markers


def test_a_real_pipeline_has_the_vendors_stages_and_a_bubble_that_it_misses(ask, pipeline):
    answer = ask(pipeline, "GetParallelStrategy")
    assert [stage.ranks for stage in answer.stages] == [[0, 1], [2, 3]]
    assert "pipeline-bubble" in failed(answer)
    assert not any("Shard" in text for text in answer.suggestions)
    bubbles = [row.bubble_ns for row in ask(pipeline, "ListParallelTimes").times]
    assert bubbles == pytest.approx([313_877_800, 322_980_560, 72_663_660, 74_986_740], abs=2_000)


def test_ops_side_by_side_count_once(ask, plant):
    run = plant({0: capture(DATA, [(0, 15)], [(10, 30), (12, 28)], [(40, 50)])})
    (times,) = ask(run, "ListParallelTimes").times
    assert (times.communication_ns, times.interval_ns, times.stage_ns) == (30 * MS, 10 * MS, 25 * MS)
    assert (times.exposed_collective_ns, times.bubble_ns, times.op_count) == (15 * MS, 10 * MS, 3)


@pytest.mark.parametrize("seed", range(3))
def test_overlap_per_role_matches_a_count_of_each_millisecond(ask, plant, seed):
    random = np.random.default_rng(seed)
    spans = {name: [(start, start + 9) for start in random.choice(150, 8).tolist()] for name in ("kernel", "dp", "tp")}
    covered = {name: {ms for start, end in parts for ms in range(start, end)} for name, parts in spans.items()}
    ops = [
        span(*each, name=f"{role}{n}", group_key=role) for role in ("dp", "tp") for n, each in enumerate(spans[role])
    ]
    groups = [group(role, [0, 1], 0, role) for role in ("dp", "tp")]
    run = plant(
        {0: {"kernels": [span(*each, name="k") for each in spans["kernel"]], "comm_ops": ops, "groups": groups}}
    )
    found = {each.role: (each.communication_ns, each.exposed_ns) for each in ask(run, "ListOverlaps").overlaps}
    assert found == {
        role: (len(covered[role]) * MS, len(covered[role] - covered["kernel"]) * MS) for role in ("dp", "tp")
    }


def test_real_overlap_is_the_vendors(ask, level2):
    answer = ask(level2, "ListOverlaps")
    assert answer.overlaps[0].exposed_ns == pytest.approx((95_962_016 + 93_411_782) / 2, abs=1_000)
    assert skipped(answer) == {"roles": []}


def test_expert_load_is_compared_within_each_expert_group(ask, plant):
    def experts(rank, tokens):
        members, shapes = [rank // 2 * 2, rank // 2 * 2 + 1], f"{tokens},4096;8,4096,1024;;;8"
        kernels = [span(n, n + 1, name="gmm", op_type="GroupedMatmul", input_shapes=shapes) for n in range(2)]
        return {"kernels": kernels, "groups": [group(str(rank // 2), members, rank, "exp")]}

    run = plant({rank: experts(rank, tokens) for rank, tokens in enumerate([500, 500, 200, 600])})
    uneven, even = ask(run, "ListExpertLoads").groups
    assert [(load.rank, load.token_count) for load in uneven.loads] == [(2, 400), (3, 1200)]
    assert (uneven.spread_count, uneven.imbalance, uneven.busiest_rank) == (800, 1.5, 3)
    assert (even.spread_count, even.imbalance) == (0, 1)


def test_a_dense_model_has_no_expert_load(ask, pipeline):
    answer = ask(pipeline, "ListExpertLoads")
    assert (list(answer.groups), skipped(answer)) == ([], {"expert-load": []})
