"""Prometheus gauges of each job's latest run, for alerts on a slow job."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import sqlalchemy as sa
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from npuscope.model.steps.grids import Steps
from npuscope.model.steps.selection import in_range
from npuscope.rpc.service import Handler
from npuscope.store.arriving import is_arriving
from npuscope.store.schema import runs
from npuscope.store.store import Store
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_UNSPECIFIED, CauseKind, DiagnoseRequest, DiagnoseResponse

logger = logging.getLogger(__name__)

_MOST_JOBS = 50
_MOST_CULPRITS = 16
_MOST_RUNS_LOOKED_AT = 2_000
_LONGEST_LABEL = 100
# What npuscope adds to a job's name, or its folder's, to name a run.
_RUN_SUFFIX = re.compile(r"-\d{8}-\d{4,6}(-\d+)?$")
# Prometheus keeps the label `job` for itself.
_JOB = "training_job"
_CULPRIT_LABELS = ("kind", "rank", "host", "host_node", "device", "device_numbering")


@dataclass(frozen=True)
class _Latest:
    revision: str
    end_ns: int | None
    # Both are None if the run could not be read.
    step_ns: float | None = None
    diagnosis: DiagnoseResponse | None = None


class JobMetrics(Collector):
    """A scrape only reads what `refresh` last worked out. What is unknown has no sample."""

    def __init__(self, store: Store, diagnose: Handler) -> None:
        self._store = store
        self._diagnose = diagnose
        self._latest: dict[str, _Latest] = {}

    def refresh(self) -> None:
        # A run is merged once it is complete or quiet. Before that, and while it arrives, the one before it stands.
        settled = sa.select(runs).where(runs.c.merged_folder.is_not(None))
        newest_first = settled.order_by(runs.c.end_ns.desc().nulls_last(), runs.c.updated_ns.desc())
        with self._store.database.reading() as connection:
            merged = connection.execute(newest_first.limit(_MOST_RUNS_LOOKED_AT)).all()
            rows = [row for row in merged if not is_arriving(connection, row)]
        latest: dict[str, _Latest] = {}
        for row in rows:
            job = _RUN_SUFFIX.sub("", row.name)[:_LONGEST_LABEL]
            if job not in latest and len(latest) < _MOST_JOBS:
                known = self._latest.get(job)
                is_current = known and known.revision == row.revision and known.diagnosis is not None
                latest[job] = known if known and is_current else self._measure(row)
        self._latest = latest

    def collect(self) -> Iterator[GaugeMetricFamily]:
        captured = _gauge("captured_timestamp_seconds", "When its latest run ended.")
        missing = _gauge("missing_ranks", "Ranks without a capture in its latest run.")
        step = _gauge("step_seconds", "Its time per step.")
        recoverable = _gauge("recoverable_seconds", "Time per step that fixing its costliest cause would win.")
        causes = _gauge("cause_seconds", "Time per step that fixing its costliest cause of a kind would win.", "kind")
        culprits = _gauge("culprit_seconds", "What the costliest cause that blames a rank costs.", *_CULPRIT_LABELS)
        for job, latest in self._latest.items():
            if latest.end_ns is not None:
                captured.add_metric([job], latest.end_ns / 1e9)
            if (diagnosis := latest.diagnosis) is None:
                continue
            if diagnosis.coverage.HasField("world_size"):
                missing.add_metric([job], len(diagnosis.coverage.missing_ranks))
            if latest.step_ns is not None:
                step.add_metric([job], latest.step_ns / 1e9)
            if diagnosis.causes or diagnosis.HasField("replay"):
                recoverable.add_metric([job], max((c.recoverable_ns for c in diagnosis.causes), default=0) / 1e9)
            for kind in {cause.kind for cause in diagnosis.causes} - {CAUSE_KIND_UNSPECIFIED}:
                costliest_ns = max(cause.recoverable_ns for cause in diagnosis.causes if cause.kind == kind)
                causes.add_metric([job, _kind_label(kind)], costliest_ns / 1e9)
            for labels, recoverable_ns in islice(_culprits(diagnosis).values(), _MOST_CULPRITS):
                culprits.add_metric([job, *labels], recoverable_ns / 1e9)
        yield from (captured, missing, step, recoverable, causes, culprits)

    def _measure(self, row: sa.Row[Any]) -> _Latest:
        try:
            diagnosis: DiagnoseResponse = self._diagnose(DiagnoseRequest(run=row.name))
            step_ns = in_range(self._store.open_run(row.name)).derived(Steps).step_ns or None
        except Exception as error:  # One run must not cost the other jobs their metrics.
            logger.warning("no metrics for a run", extra={"run": row.name, "error": str(error)})
            return _Latest(row.revision, row.end_ns)
        return _Latest(row.revision, row.end_ns, step_ns, diagnosis)


def _culprits(diagnosis: DiagnoseResponse) -> dict[int, tuple[list[str], int]]:
    """By rank, the costliest first: its labels, and what its cause costs. What is unknown has an empty label."""
    found: dict[int, tuple[list[str], int]] = {}
    for cause in diagnosis.causes:
        for place in cause.locations:
            numbering = "job" if place.device_may_be_renumbered else "physical"
            device = [str(place.device), numbering] if place.HasField("device") else ["", ""]
            names = [name[:_LONGEST_LABEL] for name in (place.host, place.node or place.host)]
            found.setdefault(
                place.rank, ([_kind_label(cause.kind), str(place.rank), *names, *device], cause.recoverable_ns)
            )
    return found


def _kind_label(kind: CauseKind.ValueType) -> str:
    return CauseKind.Name(kind).removeprefix("CAUSE_KIND_").lower()


def _gauge(name: str, description: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"npuscope_job_{name}", description, labels=[_JOB, *labels])
