"""Which ranks the others wait for. A wait ratio cannot tell a culprit from a victim, so the diagnosis decides."""

from collections import defaultdict

from npuscope.store.run_data import RunData
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_SLOW_LINK, CauseKind
from npuscope.v1.verdicts_pb2 import FindSlowRanksRequest, FindSlowRanksResponse, RankVerdict
from npuscope_tuner.calculator import Calculator, requested_step
from npuscope_tuner.calculators.communication.records import rank_totals
from npuscope_tuner.calculators.communication.scope import compared_scope
from npuscope_tuner.diagnosis.diagnose import diagnose


def find_slow_ranks(run: RunData, request: FindSlowRanksRequest) -> FindSlowRanksResponse:
    diagnosis = diagnose(run, requested_step(request), request.language)
    scope = compared_scope(run, request)
    totals = rank_totals(run, scope)
    said = {each.name for each in diagnosis.skipped}
    causes: dict[int, list[CauseKind.ValueType]] = defaultdict(list)
    for cause in diagnosis.causes:
        for rank in cause.ranks:
            causes[rank].append(cause.kind)
    origins: dict[int, set[int]] = defaultdict(set)
    for wait in diagnosis.waits:
        for rank in wait.waiting_ranks if wait.HasField("origin_rank") else ():
            origins[rank].add(wait.origin_rank)
    ranks = [
        RankVerdict(
            rank=rank,
            causes=causes.get(rank),
            waits_for_ranks=sorted(origins[rank]),
            elapsed_ns=totals[rank].elapsed_ns if rank in totals else None,
            times=totals[rank].times if rank in totals and totals[rank].HasField("times") else None,
        )
        for rank in run.ranks
    ]
    return FindSlowRanksResponse(
        ranks=ranks,
        skipped=[*diagnosis.skipped, *(each for each in scope.skipped if each.name not in said)],
        summary=" ".join([diagnosis.summary, *(cause.summary for cause in diagnosis.causes[1:])]),
        slow_ranks=sorted(rank for rank, kinds in causes.items() if set(kinds) != {CAUSE_KIND_SLOW_LINK}),
        suggestions=dict.fromkeys(text for cause in diagnosis.causes for text in cause.suggestions).keys(),
    )


CALCULATOR = Calculator("FindSlowRanks", find_slow_ranks, skips_warm_up=True)
