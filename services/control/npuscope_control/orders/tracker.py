"""Moves each open order on as captures arrive, nodes fall silent and time passes. The database holds all state."""

import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field

import sqlalchemy as sa

from npuscope.errors import NotFoundError
from npuscope.store.control_schema import capture_orders
from npuscope.store.schema import runs, uploads
from npuscope.store.store import Store
from npuscope.v1.nodes_pb2 import CaptureOrder, NodeProgress
from npuscope.v1.run_pb2 import Coverage
from npuscope_control.nodes.records import SILENT_AFTER_NS, silent_nodes
from npuscope_control.orders import records

# Where no capture states the job's size, only a pause suggests that every rank has come.
_SETTLE_NS = 30 * 10**9
# No node could report while the server was down, so none counts as silent right after its start.
_START_GRACE_NS = SILENT_AFTER_NS


@dataclass(frozen=True)
class _Arrivals:
    """What an order's run holds."""

    coverage: Coverage = field(default_factory=Coverage)
    count_by_node: Counter[str] = field(default_factory=Counter)
    has_settled: bool = False

    @property
    def lacks_no_known_rank(self) -> bool:
        return bool(self.coverage.ranks) and not self.coverage.missing_ranks

    @property
    def has_every_rank(self) -> bool:
        return self.lacks_no_known_rank and self.coverage.size_source == Coverage.SIZE_SOURCE_STATED


class Tracker:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._start_ns = time.time_ns()

    def advance(self) -> None:
        with self._store.database.reading() as connection:
            if not (orders := records.open_orders(connection)):
                return
            silent = silent_nodes(connection) if time.time_ns() - self._start_ns > _START_GRACE_NS else set()
        first_by_job = {order.job: order.id for order in reversed(orders)}
        for order in orders:
            arrivals, is_first = self._arrivals(order.run), first_by_job[order.job] == order.id
            if _advanced(order, arrivals, silent, is_first) == order:
                continue
            # A heartbeat or another server may have changed the order since it was read.
            with self._store.database.writing() as connection:
                for current in records.open_orders(connection, capture_orders.c.id == order.id):
                    _save_changes(connection, current, _advanced(current, arrivals, silent, is_first))

    def _arrivals(self, run: str) -> _Arrivals:
        with self._store.database.reading() as connection:
            query = sa.select(uploads.c.node, runs.c.updated_ns).join_from(uploads, runs).where(runs.c.name == run)
            rows = connection.execute(query).all()
        with suppress(NotFoundError):
            if rows:
                has_settled = time.time_ns() - rows[0].updated_ns > _SETTLE_NS
                return _Arrivals(self._store.open_run(run).coverage, Counter(row.node for row in rows), has_settled)
        return _Arrivals()


def _advanced(earlier: CaptureOrder, arrivals: _Arrivals, silent: Collection[str], is_first: bool) -> CaptureOrder:
    order = deepcopy(earlier)
    is_late = time.time_ns() > order.create_ns + order.timeout_ns
    if order.state == CaptureOrder.STATE_QUEUED and not is_late:
        order.state = CaptureOrder.STATE_RUNNING if is_first else order.state
        return order
    order.arrived_rank_count = len(arrivals.coverage.ranks)
    for progress in order.nodes:
        if progress.state not in records.FINAL_NODE_STATES:
            _advance_node(progress, arrivals, progress.node in silent, is_late)
    states = {progress.state for progress in order.nodes}
    # A node without a collector is in no order, and only the captures show that its ranks are missing.
    if arrivals.has_every_rank or (arrivals.lacks_no_known_rank and states == {NodeProgress.STATE_DELIVERED}):
        order.state = CaptureOrder.STATE_SUCCEEDED
    elif states.issubset(records.FINAL_NODE_STATES):
        order.state = CaptureOrder.STATE_PARTIAL if order.arrived_rank_count else CaptureOrder.STATE_FAILED
    return order


def _advance_node(progress: NodeProgress, arrivals: _Arrivals, is_silent: bool, is_late: bool) -> None:
    if _has_delivered(progress, arrivals):
        progress.state, progress.trouble = NodeProgress.STATE_DELIVERED, NodeProgress.TROUBLE_UNSPECIFIED
        progress.message = ""
    elif is_silent:
        progress.state, progress.trouble = NodeProgress.STATE_SILENT, NodeProgress.TROUBLE_UNSPECIFIED
        progress.message = records.SILENT_MESSAGE
    elif is_late:
        stage = NodeProgress.State.Name(progress.state).removeprefix("STATE_").replace("_", " ").lower()
        progress.state, progress.trouble = NodeProgress.STATE_FAILED, progress.trouble or NodeProgress.TROUBLE_TIMED_OUT
        progress.message = progress.message or f"the time ran out at the stage '{stage}'"


def _has_delivered(progress: NodeProgress, arrivals: _Arrivals) -> bool:
    sent = arrivals.count_by_node[progress.node]
    has_recorded = progress.state == NodeProgress.STATE_RECORDED
    if arrivals.has_every_rank or (has_recorded and sent >= max(progress.rank_count, 1)):
        return True
    # Without the job's logs, or where nodes share folders and one ships for another, the counts say nothing.
    return arrivals.lacks_no_known_rank and arrivals.has_settled and (sent > 0 or has_recorded)


def _save_changes(connection: sa.Connection, before: CaptureOrder, after: CaptureOrder) -> None:
    records.save_order(connection, after)
    for earlier, progress in zip(before.nodes, after.nodes, strict=True):
        if progress != earlier:
            records.save_progress(connection, after.id, progress)
