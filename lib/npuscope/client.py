"""The typed Python client."""

from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self, cast

import grpc

from npuscope.rpc.channel import Channel, Credentials
from npuscope.rpc.paging import pages
from npuscope.rpc.service import InProcessChannel, Service
from npuscope.v1.advisor_pb2_grpc import AdvisorServiceStub
from npuscope.v1.breakdown_pb2 import ListStepsRequest, StepBreakdown
from npuscope.v1.check_pb2_grpc import CheckAgentServiceStub, CheckServiceStub
from npuscope.v1.compare_pb2_grpc import ComparisonServiceStub
from npuscope.v1.links_pb2 import Link, ListLinksRequest
from npuscope.v1.nodes_pb2 import CaptureOrder, ListCaptureOrdersRequest, ListNodesRequest, Node
from npuscope.v1.nodes_pb2_grpc import AgentServiceStub, NodeServiceStub
from npuscope.v1.parser_pb2 import ListRunsRequest, RunFilter, WatchRunsRequest
from npuscope.v1.parser_pb2_grpc import ParserServiceStub
from npuscope.v1.query_pb2 import QueryRequest
from npuscope.v1.query_pb2_grpc import QueryServiceStub
from npuscope.v1.report_pb2 import GetReportRequest, Report
from npuscope.v1.report_pb2_grpc import ReportServiceStub
from npuscope.v1.run_pb2 import Run
from npuscope.v1.timeline_pb2_grpc import TimelineServiceStub
from npuscope.v1.tuner_pb2_grpc import TunerServiceStub
from npuscope.v1.upload_pb2_grpc import UploadServiceStub

if TYPE_CHECKING:
    import pyarrow as pa

# The services import this library, so it can only name them, and load them when a caller runs them in its process.
_REPORT_SERVICE = "npuscope_report.service:report_service"
_OPEN_MESH = "npuscope_cli.mesh:open_mesh"


class Client:
    """The services' stubs, and listings that follow every page. A call that fails raises an NpuscopeError.

    Get one from `connect` or `open`. It can be used in a `with` block, which closes it.
    """

    def __init__(self, parser: grpc.Channel, tuner: grpc.Channel, advisor: grpc.Channel) -> None:
        self._open = ExitStack()
        self.reports = ReportServiceStub(parser)
        self.parser = ParserServiceStub(parser)
        self.uploads = UploadServiceStub(parser)
        self.nodes = NodeServiceStub(parser)
        self.agent = AgentServiceStub(parser)
        self.checks = CheckServiceStub(parser)
        self.check_agent = CheckAgentServiceStub(parser)
        self.tuner = TunerServiceStub(tuner)
        self.timeline = TimelineServiceStub(tuner)
        self.sql = QueryServiceStub(tuner)
        self.advisor = AdvisorServiceStub(advisor)
        self.comparison = ComparisonServiceStub(advisor)

    @staticmethod
    def connect(
        server: str, tuner: str | None = None, advisor: str | None = None, credentials: Credentials | None = None
    ) -> Client:
        """`server` is the parser, and the others unless they are given. Credentials default to the environment's."""
        credentials = credentials or Credentials.from_environment()
        addresses = (server, tuner or server, advisor or server)
        with ExitStack() as stack:
            channels = {
                address: stack.enter_context(closing(Channel(address, credentials))) for address in set(addresses)
            }
            client = Client(*(cast(grpc.Channel, channels[address]) for address in addresses))
            if len(channels) > 1:
                # The parser may not know where the others are, so the report's parts are joined here.
                client.reports = Client.in_process([resolve_name(_REPORT_SERVICE)(client)]).reports
            client._open = stack.pop_all()
        return client

    @staticmethod
    def open(data_dir: str | PathLike[str] | None = None) -> Client:
        """Reads a store without a server, by running the services in this process. The default is the commands'."""
        with ExitStack() as stack:
            folder = Path(data_dir).expanduser() if data_dir else None
            client: Client = stack.enter_context(resolve_name(_OPEN_MESH)(folder, must_exist=True)).client
            client._open = stack.pop_all()
        return client

    @staticmethod
    def in_process(services: Iterable[Service]) -> Client:
        channel = cast(grpc.Channel, InProcessChannel(services))
        return Client(channel, channel, channel)

    def close(self) -> None:
        self._open.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def report(self, run: str = "", **fields: Any) -> Report:
        """What `npuscope report --json` prints. `fields` are those of GetReportRequest, such as `select`."""
        report: Report = self.reports.GetReport(GetReportRequest(run=run, **fields))
        return report

    def query(self, sql: str, run: str = "") -> pa.Table:
        """The result of DuckDB SQL on the run's tables."""
        import pyarrow as pa

        pieces = list(self.query_in_pieces(QueryRequest(run=run, sql=sql)))
        return pa.concat_tables(pieces) if pieces else pa.table({})

    def query_in_pieces(self, request: QueryRequest) -> Generator[pa.Table]:
        """The result as it comes. Closing the generator ends the query."""
        import pyarrow as pa

        for response in self.sql.Query(request):
            yield pa.ipc.open_stream(response.arrow).read_all()

    def runs(self, **conditions: Any) -> list[Run]:
        """The last changed first. `conditions` are the fields of RunFilter, such as `host`."""
        request = ListRunsRequest(filter=RunFilter(**conditions))
        return [run for page in pages(self.parser.ListRuns, request) for run in page.runs]

    def watch_runs(self, **conditions: Any) -> Generator[Run]:
        """Each run as it is now, and then again whenever it changes. It never ends by itself."""
        for response in self.parser.WatchRuns(WatchRunsRequest(filter=RunFilter(**conditions))):
            yield from response.runs

    def collectors(self) -> list[Node]:
        return [node for page in pages(self.nodes.ListNodes, ListNodesRequest()) for node in page.nodes]

    def orders(self, job: str = "") -> list[CaptureOrder]:
        request = ListCaptureOrdersRequest(job=job)
        return [order for page in pages(self.nodes.ListCaptureOrders, request) for order in page.orders]

    def steps(self, run: str = "", step: int | None = None) -> list[StepBreakdown]:
        return [row for page in pages(self.tuner.ListSteps, ListStepsRequest(run=run, step=step)) for row in page.steps]

    def links(self, run: str = "", step: int | None = None) -> list[Link]:
        return [row for page in pages(self.tuner.ListLinks, ListLinksRequest(run=run, step=step)) for row in page.links]
