"""The model's quantities as SQL views, which a query can name beside the stored tables."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from npuscope.model.collectives.clocks import offsets_and_references
from npuscope.model.links import SLOW_SPEED_RATIO, link_speeds
from npuscope.model.stages import rank_stages
from npuscope.model.steps.times import step_times
from npuscope.model.waits import op_waits
from npuscope.store.run_data import Parameters, RunData
from npuscope.tables.communication import COMM_OPS, LINKS
from npuscope.tables.schema import DURATION, FLAG, INTEGER, RANK, REAL, STEP, Column


@dataclass(frozen=True)
class View:
    name: str
    comment: str
    columns: tuple[Column, ...]
    build: Callable[[RunData], pa.Table]


def _rank_places(run: RunData) -> pa.Table:
    stages, clocks = run.derived(rank_stages), run.derived(offsets_and_references)
    columns = {
        "rank": run.ranks,
        "stage": [stages.get(rank) for rank in run.ranks],
        "clock_offset_ns": [clocks[rank][0] for rank in run.ranks],
        "reference_rank": [clocks[rank][1] for rank in run.ranks],
    }
    return pa.table({name: pa.array(values, INTEGER) for name, values in columns.items()})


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
    View(
        "op_waits",
        "Each communication op, split into waiting for other ranks and transfer. Both are null where neither the "
        "other members nor the op's transfers were captured.",
        (
            RANK,
            STEP,
            *(column for column in COMM_OPS.columns if column.name in ("op_index", "op_type", "group_key", "is_p2p")),
            Column("instance", INTEGER, "The same number on each rank's op of one collective, or of one transfer."),
            DURATION,
            Column("wait_ns", INTEGER, "Until the last member arrived, captured or not."),
            Column("transfer_ns", INTEGER, "The rest of it."),
            Column("exposed_ratio", REAL, "The share of it that no compute overlaps; 1 without a kernel timeline."),
        ),
        op_waits,
    ),
    View(
        "link_speeds",
        "Each direction of a link in each group, against the peer links of its transport that carry like messages. "
        "It covers the steps that the ranks share. A link without peer links has no row.",
        (
            RANK,
            Column("peer_rank", INTEGER, "The global rank at the other end."),
            *(column for column in LINKS.columns if column.name in ("group_key", "transport", "size_bytes")),
            Column("duration_ns", INTEGER, "Summed duration of the transfers."),
            Column("usual_duration_ns", INTEGER, "What its peer links would need for them."),
            Column("is_slow", FLAG, f"Whether it is clearly below {SLOW_SPEED_RATIO:.0%} of their speed throughout."),
            Column("is_stalled", FLAG, "Whether it only seems so, because a few transfers stalled."),
        ),
        link_speeds,
    ),
    View(
        "rank_places",
        "Where each rank is in the job.",
        (
            RANK,
            Column("stage", INTEGER, "Its pipeline stage. The numbers are in order only if the job states its layout."),
            Column("clock_offset_ns", INTEGER, "Subtract this from its times to get those of its reference rank."),
            Column("reference_rank", INTEGER, "The lowest rank that shared ops connect it to."),
        ),
        _rank_places,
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
