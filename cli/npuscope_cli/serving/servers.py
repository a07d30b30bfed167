"""Runs the parser, the tuner and the advisor, apart or on one port."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager

from prometheus_client import REGISTRY

from npuscope.rpc.background import repeating
from npuscope.rpc.channel import Channel, Credentials
from npuscope.rpc.forwarding import forwarded
from npuscope.rpc.server import Listening, serve
from npuscope.rpc.service import Service
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope.v1 import advisor_pb2, compare_pb2, query_pb2, timeline_pb2, tuner_pb2
from npuscope.workers.runner import open_runner
from npuscope_cli.serving.readers import advisor_side, tuner_side, with_reports
from npuscope_control.serving import running_control
from npuscope_parser.receiving.settings import ParserSettings
from npuscope_parser.serving import running_parser
from npuscope_report.sql.confinement import QueryLimits
from npuscope_report.sql.service import confined_query_service
from npuscope_tuner.job_metrics import JobMetrics

EVERY_SERVICE = ("parser", "tuner", "advisor")
_SERVED_WITH = {
    name: [service for proto in protos for service in proto.DESCRIPTOR.services_by_name.values()]
    for name, protos in (("tuner", (tuner_pb2, timeline_pb2, query_pb2)), ("advisor", (advisor_pb2, compare_pb2)))
}


@contextmanager
def running_services(
    names: Collection[str],
    store_settings: StoreSettings,
    listening: Listening,
    parser_settings: ParserSettings | None = None,
    thresholds: Mapping[str, float] | None = None,
    job_metrics_interval_s: float | None = None,
    addresses: Mapping[str, str | None] | None = None,
) -> Iterator[Listening]:
    """`addresses` says where the tuner and the advisor are, for a parser that runs apart from them."""
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(store_settings)))
        services: list[Service] = []
        if "advisor" in names:
            services += advisor_side(store, thresholds)
        if "tuner" in names:
            services += [*tuner_side(store), confined_query_service(store_settings, QueryLimits())]
        if "tuner" in names and job_metrics_interval_s:
            stack.enter_context(_job_metrics(store, services, job_metrics_interval_s))
        if "parser" in names:
            settings = parser_settings or ParserSettings()
            runner = stack.enter_context(closing(open_runner(store.settings.worker_environment())))
            services += stack.enter_context(running_parser(store, settings, runner))
            services += stack.enter_context(running_control(store, runner, settings.lease_s))
            for name, address in (addresses or {}).items():
                if address and name not in names:
                    channel = Channel(address, Credentials.from_environment(), forwards=True)
                    stack.callback(channel.close)
                    services += [forwarded(descriptor, channel) for descriptor in _SERVED_WITH[name]]
            services = with_reports(services)
        yield stack.enter_context(serve(services, listening))


@contextmanager
def _job_metrics(store: Store, services: list[Service], interval_s: float) -> Iterator[None]:
    tuner = next(service for service in services if service.descriptor.name == "TunerService")
    metrics = JobMetrics(store, lambda request: tuner.handlers["Diagnose"](request))
    REGISTRY.register(metrics)
    try:
        with repeating(metrics.refresh, interval_s):
            yield
    finally:
        REGISTRY.unregister(metrics)
