"""The services that only read the store."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import duckdb

from npuscope.client import Client
from npuscope.errors import UnavailableError
from npuscope.rpc.service import Handler, Service
from npuscope.store.store import Store
from npuscope.v1.advisor_pb2 import AdviseRequest
from npuscope_advisor.framework.catalog import catalog
from npuscope_advisor.service import advisor_service
from npuscope_report.compare.service import comparison_service
from npuscope_report.service import report_service
from npuscope_tuner.service import tuner_service
from npuscope_tuner.timeline.service import timeline_service


def tuner_side(store: Store) -> list[Service]:
    return [_retryable(service) for service in (tuner_service(store), timeline_service(store))]


def advisor_side(store: Store, thresholds: Mapping[str, float] | None = None) -> list[Service]:
    """`thresholds` replace the rules' own, and a request's replace these."""
    advisor = advisor_service(store)
    if thresholds:
        catalog().thresholds(thresholds)
        advisor = _with_thresholds(advisor, thresholds)
    return [_retryable(service) for service in (advisor, comparison_service(store, Client.in_process([advisor])))]


def with_reports(services: list[Service]) -> list[Service]:
    """Adds the report service, as a client of the others."""
    return [*services, report_service(Client.in_process(services))]


def _with_thresholds(service: Service, thresholds: Mapping[str, float]) -> Service:
    def advise(request: AdviseRequest) -> Any:
        merged = AdviseRequest(thresholds=thresholds)
        merged.MergeFrom(request)
        return service.handlers["Advise"](merged)

    handlers = {name: advise if name == "Advise" else handler for name, handler in service.handlers.items()}
    return Service(service.descriptor, handlers)


def _retryable(service: Service) -> Service:
    return Service(service.descriptor, {name: partial(_read, handler) for name, handler in service.handlers.items()})


def _read(handler: Handler, request: Any) -> Any:
    """A run's files go when it changes or is deleted, even under a reader."""
    try:
        return handler(request)
    except (duckdb.IOException, FileNotFoundError) as error:
        raise UnavailableError(f"a file of the run is gone, as when the run changes; try again ({error})") from error
