"""ComparisonService."""

from functools import partial

from npuscope.client import Client
from npuscope.problems.messages import translate
from npuscope.rpc.service import Service
from npuscope.store.store import Store
from npuscope.v1 import compare_pb2 as api
from npuscope_report.compare.changes import change, largest_first
from npuscope_report.compare.findings import finding_changes
from npuscope_report.compare.pace import counts_time_before, doubts, step_change
from npuscope_report.compare.side import Side
from npuscope_report.compare.work import collective_changes, collective_rows, kernel_changes, kernel_rows
from npuscope_report.words import Words

_PARTS = ("computing", "exposed_communication", "free", "before_first_kernel")


def comparison_service(store: Store, client: Client) -> Service:
    """`client` reaches the advisor."""
    return Service(
        api.DESCRIPTOR.services_by_name["ComparisonService"], {"GetComparison": partial(_compare, store, client)}
    )


def _compare(store: Store, client: Client, request: api.GetComparisonRequest) -> api.GetComparisonResponse:
    words = Words(request.language)
    # Two ranks of a run come from one revision of it.
    runs = {name: store.open_run(name) for name in {request.baseline.run, request.candidate.run}}
    baseline, candidate = (Side.of(runs[chosen.run], chosen) for chosen in (request.baseline, request.candidate))
    response = api.GetComparisonResponse(
        baseline=_describe(baseline),
        candidate=_describe(candidate),
        step=step_change(baseline, candidate),
        doubts=doubts(baseline, candidate, words),
        breakdown=largest_first(change(part, baseline.mean(part), candidate.mean(part)) for part in _PARTS),
        ranks=_rank_changes(baseline, candidate),
        findings=finding_changes(client, baseline, candidate, request.language),
    )
    if not counts_time_before(baseline, candidate):
        response.skipped.add(name="before_first_kernel", reason=words("skip_no_time_before"))
    _compare_work(baseline, candidate, response, words)
    translate([*response.baseline.coverage.problems, *response.candidate.coverage.problems], request.language)
    return response


def _describe(side: Side) -> api.Side:
    selection = api.Selection(run=side.run.name, rank=side.rank)
    return api.Side(selection=selection, coverage=side.run.coverage, step_count=side.step_count)


def _rank_changes(baseline: Side, candidate: Side) -> list[api.Change]:
    """A rank's number means the same only in jobs of one size."""
    if baseline.run.coverage.world_size != candidate.run.coverage.world_size:
        return []
    before, after = baseline.times("computing"), candidate.times("computing")
    return largest_first(change(str(rank), before[rank], after[rank]) for rank in before.keys() & after.keys())


def _compare_work(baseline: Side, candidate: Side, response: api.GetComparisonResponse, words: Words) -> None:
    before, after = kernel_rows(baseline), kernel_rows(candidate)
    if before is None or after is None:
        response.skipped.add(name="kernels", reason=words("skip_no_kernels"))
    else:
        response.kernels.extend(kernel_changes(before, after))
        response.kernel_shapes.extend(kernel_changes(before, after, by_shape=True))
    before, after = collective_rows(baseline), collective_rows(candidate)
    if before is None or after is None:
        response.skipped.add(name="collectives", reason=words("skip_no_collectives"))
    else:
        response.collectives.extend(collective_changes(before, after))
