"""ReportService. It needs no store, only a client."""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter

from npuscope.client import Client
from npuscope.rpc.service import Handler, Service
from npuscope.runs.references import pinned
from npuscope.v1 import report_pb2 as api
from npuscope.v1.run_pb2 import Run
from npuscope.v1.timeline_pb2 import GetTimelineRequest, GetTimelineResponse
from npuscope_report.assembly import interim_report, whole_report
from npuscope_report.revisions import from_one_revision
from npuscope_report.words import Words

_PIECE_BYTES = 1 << 20


def report_service(client: Client) -> Service:
    handlers: dict[str, Handler] = {
        "GetReport": partial(_get_report, client),
        "GetReportPage": partial(_get_page, client),
        "ExportRun": partial(_export, client),
    }
    return Service(api.DESCRIPTOR.services_by_name["ReportService"], handlers)


def _get_report(client: Client, request: api.GetReportRequest) -> api.Report:
    return from_one_revision(
        client, request.run, partial(whole_report, client, request), partial(interim_report, client, request)
    )


def _get_page(client: Client, request: api.GetReportPageRequest) -> api.GetReportPageResponse:
    # Imported here, as a report in the terminal needs no template engine.
    from npuscope_report.overview import Overview
    from npuscope_report.page import render_page
    from npuscope_report.page.timeline import telling_ranks

    def with_timeline(run: Run) -> tuple[api.Report, GetTimelineResponse]:
        report = whole_report(client, request.report, run)
        longest = max(report.steps, key=attrgetter("length_ns"), default=None)
        step = longest.step if longest and longest.length_ns else None
        lanes = GetTimelineRequest(run=pinned(run), step=step, ranks=telling_ranks(report))
        return report, client.timeline.GetTimeline(lanes)

    def without_timeline(run: Run) -> tuple[api.Report, GetTimelineResponse]:
        return interim_report(client, request.report, run), GetTimelineResponse()

    report, timeline = from_one_revision(client, request.report.run, with_timeline, without_timeline)
    html = render_page(Overview(report, Words(request.report.language)), timeline)
    return api.GetReportPageResponse(report=report, html=html)


def _export(client: Client, request: api.ExportRunRequest) -> Iterator[api.ExportRunResponse]:
    from npuscope_report.export.cluster_output import cluster_files
    from npuscope_report.export.queries import query_files
    from npuscope_report.export.source import Source

    def read(run: Run) -> tuple[dict[str, bytes], list[str]]:
        source = Source(client, pinned(run), request)
        return query_files(source, request.data_types) | cluster_files(source), list(source.notes)

    files, notes = from_one_revision(client, request.run, read)
    for path, content in files.items():
        for start in range(0, len(content), _PIECE_BYTES):
            yield api.ExportRunResponse(path=path, data=content[start : start + _PIECE_BYTES])
    yield api.ExportRunResponse(notes=notes)
