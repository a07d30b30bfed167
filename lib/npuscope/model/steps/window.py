"""A run with fewer steps."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.store.run_data import RunData
from npuscope.tables.steps import STEPS
from npuscope.v1.run_pb2 import Coverage


@dataclass(frozen=True, eq=False)
class StepWindow(RunData):
    """Only `steps` is cut. A query of another table must keep to the steps that remain."""

    whole: RunData
    warm_up_steps: Sequence[int]

    @staticmethod
    def of(run: RunData, steps: Sequence[int], warm_up_steps: Sequence[int] = ()) -> StepWindow:
        values = {field.name: getattr(run, field.name) for field in fields(RunData) if field.init}
        values["database_tables"] = {**run.database_tables, STEPS: in_steps(run.database_tables[STEPS], steps)}
        return StepWindow(**values, whole=run, warm_up_steps=warm_up_steps)

    @cached_property
    def coverage(self) -> Coverage:
        coverage = Coverage(warm_up_steps=self.warm_up_steps)
        coverage.MergeFrom(self.whole.coverage)
        return coverage


def in_steps(rows: pa.Table, steps: Sequence[int]) -> pa.Table:
    return rows.filter(pc.is_in(rows["step"].cast(pa.int64()), pa.array(steps, pa.int64())))
