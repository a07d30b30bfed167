from npuscope.model.topology.layout import Place, rank_places
from tests.support.planted import group, plant, span

KERNELS = [span(0, 1, name="k")]


def test_a_real_pipeline_is_placed_as_the_vendor_places_it(load, data):
    found = rank_places(load(data / "pipeline-4rank"))
    assert found == {rank: Place(dp=rank % 2, tp=0, pp=rank // 2, cp=0, ep=0) for rank in range(4)}


def test_sizes_place_ranks_in_megatron_order_with_context_and_expert_parallelism(shared_store):
    facts = [{"world_size": 32, "tp_size": 2, "cp_size": 2, "dp_size": 4, "pp_size": 2, "ep_size": 4}]
    captures = {rank: {"kernels": KERNELS, "ranks": facts} for rank in (0, 27)}
    assert rank_places(plant(shared_store, captures))[27] == Place(tp=1, cp=1, dp=2, pp=1, ep=1)


def test_sizes_that_do_not_fit_the_job_place_nothing(shared_store):
    captures = {0: {"kernels": KERNELS, "ranks": [{"world_size": 8, "tp_size": 2, "dp_size": 2, "pp_size": 1}]}}
    assert rank_places(plant(shared_store, captures)) == {0: Place()}


def test_declared_groups_in_another_order_overrule_the_sizes(shared_store):
    facts = [{"world_size": 4, "tp_size": 1, "dp_size": 2, "pp_size": 2}]
    captures = {1: {"kernels": KERNELS, "ranks": facts, "groups": [group("1", [0, 1], 1, "pp")]}}
    assert rank_places(plant(shared_store, captures)) == {1: Place(pp=1, dp=None, tp=0, cp=0, ep=0)}


def test_a_parallel_strategy_gives_the_stage_alone(shared_store):
    strategy = [{"parallel_type": "semi_auto_parallel", "stage_count": 2, "stage": 1}]
    assert rank_places(plant(shared_store, {3: {"kernels": KERNELS, "parallel_strategy": strategy}})) == {
        3: Place(pp=1)
    }


def test_a_sharded_job_that_states_only_its_stage_count_is_not_taken_for_data_parallel(load, data):
    assert rank_places(load(data / "mindspore-strategy")) == {0: Place(pp=0), 1: Place(pp=0)}
