"""The model's quantities as SQL views, which a query can name beside the stored tables."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from npuscope.model.steps.times import step_times
from npuscope.store.run_data import Parameters, RunData
from npuscope.tables.schema import INTEGER, RANK, STEP, Column


@dataclass(frozen=True)
class View:
    name: str
    comment: str
    columns: tuple[Column, ...]
    build: Callable[[RunData], pa.Table]


VIEWS = (
    View(
        "step_times",
        "Each rank's steps, from start to start. Computing, exposed communication and idle add up to the length.",
        (
            RANK,
            STEP,
            Column("start_ns", INTEGER, "When the step before ended on the device, or else when the host began this."),
            Column("end_ns", INTEGER, "End of its last kernel or communication op."),
            Column("length_ns", INTEGER, "Its length. On a rank without device times, its span on the host."),
            Column("lead_in_ns", INTEGER, "The idle time before its first kernel."),
            Column("computing_ns", INTEGER, "Union of compute kernels; without kernels, from graph mode's step trace."),
            Column("communication_ns", INTEGER, "Union of communication ops, waiting included."),
            Column("exposed_communication_ns", INTEGER, "Communication that no compute overlaps."),
            Column("idle_ns", INTEGER, "Neither computing nor communicating, the lead-in included."),
        ),
        step_times,
    ),
)


def views_named(run: RunData, sql: str) -> dict[str, pa.Table]:
    """The rows of each view that `sql` names. They are worked out once for a revision."""
    words = set(re.findall(r"\w+", sql.lower()))
    return {view.name: run.derived(view.build) for view in VIEWS if view.name in words}


@contextmanager
def model_cursor(run: RunData, sql: str, ranks: Collection[int] | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """As `run.cursor`, with the views too."""
    views = views_named(run, sql)
    with run.cursor(sql, ranks) as cursor:
        for name, rows in views.items():
            cursor.register(name, rows)
        yield cursor


def query_model(
    run: RunData, sql: str, parameters: Parameters | None = None, *, ranks: Collection[int] | None = None
) -> pa.Table:
    """As `run.query`, with the views too."""
    with model_cursor(run, sql, ranks) as cursor:
        return cursor.sql(sql, params=parameters).to_arrow_table()
