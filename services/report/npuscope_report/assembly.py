"""Asks the tuner and the advisor for the parts of a report."""

from concurrent.futures import ThreadPoolExecutor

from npuscope.client import Client
from npuscope.errors import InvalidInputError
from npuscope.problems.messages import translate
from npuscope.rpc.fields import field_or_none
from npuscope.runs.references import pinned
from npuscope.v1.advisor_pb2 import AdviseRequest
from npuscope.v1.diagnosis_pb2 import DiagnoseRequest
from npuscope.v1.report_pb2 import GetReportRequest, Report
from npuscope.v1.run_pb2 import Run
from npuscope_report.calculators import call_for_all
from npuscope_report.evidence import attach_findings
from npuscope_report.words import Words


def whole_report(client: Client, request: GetReportRequest, run: Run) -> Report:
    if not (run.rank_count or run.arriving):
        raise InvalidInputError(f"run {run.name} has no readable capture; `npuscope runs show` says why")
    if not run.rank_count:
        return interim_report(client, request, run)
    reference = pinned(run)
    rules = AdviseRequest(
        run=reference,
        language=request.language,
        select=request.select,
        ignore=request.ignore,
        thresholds=request.thresholds,
        steps=request.steps,
    )
    pool = ThreadPoolExecutor(1)
    advising = pool.submit(client.advisor.Advise, rules)
    # Neither Ctrl-C nor a failing tuner should have to wait for the advisor.
    pool.shutdown(wait=False)
    report = _diagnosed(client, request, run.name, reference)
    scope = {"run": reference, "steps": request.steps, "language": request.language}
    steps, links = (call_for_all(client, rpc, **scope) for rpc in ("ListSteps", "ListLinks"))
    report.MergeFrom(Report(step_ns=field_or_none(steps, "step_ns"), steps=steps.steps, links=links.links))
    advice = advising.result()
    report.MergeFrom(Report(findings=advice.findings, minor_findings=advice.minor_findings, skipped=advice.skipped))
    attach_findings(report)
    return report


def interim_report(client: Client, request: GetReportRequest, run: Run) -> Report:
    """For a run whose captures are arriving. It takes one call, so it needs no pin."""
    report = _diagnosed(client, request, run.name, run.uid)
    report.skipped.add(name="steps, links, findings", reason=Words(request.language)("skip_changing"))
    return report


def _diagnosed(client: Client, request: GetReportRequest, name: str, reference: str) -> Report:
    diagnosis = client.tuner.Diagnose(DiagnoseRequest(run=reference, language=request.language, steps=request.steps))
    report = Report(
        run=name,
        summary=diagnosis.summary,
        coverage=diagnosis.coverage,
        causes=diagnosis.causes,
        waits=diagnosis.waits,
        replay=diagnosis.replay if diagnosis.HasField("replay") else None,
        problems=[*diagnosis.coverage.problems, *request.left_out],
        skipped=diagnosis.skipped,
    )
    report.coverage.ClearField("problems")
    translate(report.problems, request.language)
    return report
