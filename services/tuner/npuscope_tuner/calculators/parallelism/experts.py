"""How evenly tokens reach the experts' ranks."""

from collections import defaultdict
from statistics import mean

from npuscope.model.topology.layout import AXIS_OF_ROLE, rank_places
from npuscope.rpc.paging import select_page
from npuscope.store.run_data import RunData
from npuscope.v1.parallelism_pb2 import ExpertGroupLoad, ExpertLoad, ListExpertLoadsRequest, ListExpertLoadsResponse
from npuscope.v1.run_pb2 import Skipped
from npuscope_tuner.calculator import Calculator
from npuscope_tuner.comparison import IN_COMPARISON, compare_kernels
from npuscope_tuner.phrases import say
from npuscope_tuner.selection import skipped_unless

# The tokens come before the weights, whose three or more axes start with the experts. Scales and biases follow them.
# Without such weights, the last two inputs are the other operand and the list of group sizes.
_LOADS = f"""
SELECT rank, sum(tokens * call_count)::BIGINT AS token_count, sum(total_ns)::BIGINT AS duration_ns FROM (
    SELECT *, [part FOR part IN string_split(trim(input_shapes, '"'), ';') IF part <> ''] AS shapes,
        list_position([part LIKE '%,%,%' FOR part IN shapes[2:]], true) AS token_input_count,
        list_sum([
            try_cast(split_part(shape, ',', 1) AS BIGINT) FOR shape IN shapes[:coalesce(token_input_count, -3)]
        ]) AS tokens
    FROM kernel_sums WHERE {IN_COMPARISON} AND coalesce(op_type, name) LIKE '%GroupedMatmul%'
) WHERE tokens >= 0 GROUP BY rank ORDER BY rank
"""


def list_expert_loads(run: RunData, request: ListExpertLoadsRequest) -> ListExpertLoadsResponse:
    compared = compare_kernels(run, request)
    loads = [ExpertLoad(**row) for row in run.query(_LOADS, compared.parameters).to_pylist()]
    expert_groups = [group for group in run.groups.values() if AXIS_OF_ROLE.get(group.role or "") == "ep"]
    key_of = {rank: group.key for group in expert_groups for rank in group.members}
    places = rank_places(run)
    peers: dict[tuple[str, int | None], list[ExpertLoad]] = defaultdict(list)
    for load in loads:
        peers[key_of.get(load.rank, ""), places[load.rank].pp].append(load)
    groups = sorted((_group(key, members) for (key, _), members in peers.items()), key=lambda g: -g.spread_count)
    page, token = select_page(request, len(groups), run.revision)
    skipped = compared.skipped + skipped_unless(
        (load.rank for load in loads), compared.ranks, "expert-load", say("no_expert_shapes", request.language)
    )
    if any(not group.group_key for group in groups):
        skipped.append(Skipped(name="expert-groups", reason=say("no_expert_groups", request.language)))
    return ListExpertLoadsResponse(groups=groups[page], next_page_token=token, skipped=skipped)


def _group(key: str, loads: list[ExpertLoad]) -> ExpertGroupLoad:
    if len(loads) == 1:
        return ExpertGroupLoad(group_key=key, loads=loads)
    counts = [load.token_count for load in loads]
    return ExpertGroupLoad(
        group_key=key,
        loads=loads,
        spread_count=max(counts) - min(counts),
        imbalance=max(counts) / mean(counts) if any(counts) else None,
        busiest_rank=loads[counts.index(max(counts))].rank,
    )


CALCULATOR = Calculator("ListExpertLoads", list_expert_loads)
