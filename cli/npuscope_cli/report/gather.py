"""Asks the services for the parts of a report."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from npuscope.client import Client
from npuscope.errors import InvalidInputError, NpuscopeError, UnavailableError
from npuscope.v1.advisor_pb2 import AdviseRequest
from npuscope.v1.diagnosis_pb2 import DiagnoseRequest
from npuscope.v1.parser_pb2 import GetRunRequest
from npuscope.v1.report_pb2 import Report
from npuscope.v1.run_pb2 import Language, Run
from npuscope.v1.timeline_pb2 import GetTimelineRequest, GetTimelineResponse

_ATTEMPTS = 3
_MOST_LANES = 24
_LANES_PER_CAUSE = 4


def from_one_revision[T](client: Client, name: str, read: Callable[[Run], T]) -> T:
    """`read(run)`, done again if a capture joined or left meanwhile."""
    after = client.parser.GetRun(GetRunRequest(run=name)).run
    for _ in range(_ATTEMPTS):
        before, failure = after, None
        try:
            result = read(before)
        except NpuscopeError as error:
            failure = error
        after = client.parser.GetRun(GetRunRequest(run=before.name)).run
        if after.revision == before.revision:
            if failure:
                raise failure
            return result
    raise UnavailableError(f"run {after.name} keeps changing; try again once its captures have arrived")


def gather(
    client: Client, name: str, language: Language.ValueType, rules: AdviseRequest, *, with_timeline: bool
) -> tuple[Report, GetTimelineResponse]:
    def read(run: Run) -> tuple[Report, GetTimelineResponse]:
        if not run.rank_count:
            raise InvalidInputError(f"run {run.name} has no readable capture; `npuscope runs show` says why")
        request = AdviseRequest()
        request.CopyFrom(rules)
        request.run, request.language = run.name, language
        pool = ThreadPoolExecutor(1)
        advising = pool.submit(client.advisor.Advise, request)
        # Neither Ctrl-C nor a failing tuner should have to wait for the advisor.
        pool.shutdown(wait=False)
        report = _diagnosed(client, run, language)
        timeline = GetTimelineResponse()
        if with_timeline:
            timeline = client.timeline.GetTimeline(GetTimelineRequest(run=run.name, ranks=telling_ranks(report)))
        advice = advising.result()
        report.MergeFrom(Report(findings=advice.findings, minor_findings=advice.minor_findings, skipped=advice.skipped))
        return report, timeline

    return from_one_revision(client, name, read)


def telling_ranks(report: Report) -> list[int]:
    """The ranks for a timeline: some of each cause's, with those beside them, and an even sample of the job."""
    captured = list(report.coverage.ranks)
    blamed = [rank for cause in report.causes for rank in cause.ranks[:_LANES_PER_CAUSE]][: _MOST_LANES // 3]
    beside = [rank + step for rank in blamed for step in (-1, 1)]
    chosen = set(captured).intersection(blamed + beside)
    others = [rank for rank in captured if rank not in chosen]
    if room := min(_MOST_LANES - len(chosen), len(others)):
        chosen.update(others[place * len(others) // room] for place in range(room))
    return sorted(chosen)


def _diagnosed(client: Client, run: Run, language: Language.ValueType) -> Report:
    """All of a report but the advisor's part."""
    diagnosis = client.tuner.Diagnose(DiagnoseRequest(run=run.name, language=language))
    report = Report(
        run=run.name,
        summary=diagnosis.summary,
        coverage=diagnosis.coverage,
        causes=diagnosis.causes,
        waits=diagnosis.waits,
        replay=diagnosis.replay if diagnosis.HasField("replay") else None,
        problems=diagnosis.coverage.problems,
        skipped=diagnosis.skipped,
        steps=client.steps(run.name),
        links=client.links(run.name),
    )
    report.coverage.ClearField("problems")
    return report
