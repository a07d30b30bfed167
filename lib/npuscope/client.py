"""The typed Python client."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import cast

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
from npuscope.v1.parser_pb2 import ListRunsRequest
from npuscope.v1.parser_pb2_grpc import ParserServiceStub
from npuscope.v1.run_pb2 import Run
from npuscope.v1.timeline_pb2_grpc import TimelineServiceStub
from npuscope.v1.tuner_pb2_grpc import TunerServiceStub
from npuscope.v1.upload_pb2_grpc import UploadServiceStub


class Client:
    """The services' stubs, and listings that follow every page. A call that fails raises an NpuscopeError."""

    def __init__(self, parser: grpc.Channel, tuner: grpc.Channel, advisor: grpc.Channel) -> None:
        self.parser = ParserServiceStub(parser)
        self.uploads = UploadServiceStub(parser)
        self.nodes = NodeServiceStub(parser)
        self.agent = AgentServiceStub(parser)
        self.checks = CheckServiceStub(parser)
        self.check_agent = CheckAgentServiceStub(parser)
        self.tuner = TunerServiceStub(tuner)
        self.timeline = TimelineServiceStub(tuner)
        self.advisor = AdvisorServiceStub(advisor)
        self.comparison = ComparisonServiceStub(advisor)

    @staticmethod
    @contextmanager
    def connect(
        server: str, tuner: str | None = None, advisor: str | None = None, credentials: Credentials | None = None
    ) -> Iterator[Client]:
        """`server` is the parser, and the others unless they are given. Credentials default to the environment's."""
        credentials = credentials or Credentials.from_environment()
        addresses = (server, tuner or server, advisor or server)
        with ExitStack() as stack:
            channels = {
                address: stack.enter_context(closing(Channel(address, credentials))) for address in set(addresses)
            }
            yield Client(*(cast(grpc.Channel, channels[address]) for address in addresses))

    @staticmethod
    def in_process(services: Iterable[Service]) -> Client:
        channel = cast(grpc.Channel, InProcessChannel(services))
        return Client(channel, channel, channel)

    def runs(self) -> list[Run]:
        return [run for page in pages(self.parser.ListRuns, ListRunsRequest()) for run in page.runs]

    def collectors(self) -> list[Node]:
        return [node for page in pages(self.nodes.ListNodes, ListNodesRequest()) for node in page.nodes]

    def orders(self, job: str = "") -> list[CaptureOrder]:
        request = ListCaptureOrdersRequest(job=job)
        return [order for page in pages(self.nodes.ListCaptureOrders, request) for order in page.orders]

    def steps(self, run: str = "", step: int | None = None) -> list[StepBreakdown]:
        return [row for page in pages(self.tuner.ListSteps, ListStepsRequest(run=run, step=step)) for row in page.steps]

    def links(self, run: str = "", step: int | None = None) -> list[Link]:
        return [row for page in pages(self.tuner.ListLinks, ListLinksRequest(run=run, step=step)) for row in page.links]
