"""The run's distinct kernels, and the time that each takes on each rank and step."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.model.steps.grids import Steps
from npuscope.store.run_data import RunData
from npuscope.tables.device import IS_COMPUTE, PIPE_RATIOS
from npuscope_advisor.views.rows import Rows

_MATRIX_WORK = re.compile(r"matmul|gemm|conv(?!ert)|attention|ffn|lstm|gru|rnn", re.IGNORECASE)
_PER_ROW = ("rank", "step", "call_count", "total_ns", "first_start_ns")
# The last condition leaves out kernels that carry out a collective.
_QUERY = f"""
SELECT name, coalesce(op_type, '') AS op_type, coalesce(core, '') AS core, block_count,
    coalesce(input_shapes, '') AS input_shapes, coalesce(output_shapes, '') AS output_shapes,
    coalesce(input_dtypes, '') AS input_dtypes, coalesce(input_formats, '') AS input_formats,
    sum(total_ns)::BIGINT AS time_ns, sum(call_count)::BIGINT AS calls,
    {", ".join(f"round(weighted_avg({ratio.name}, total_ns), 4) AS {ratio.name}" for ratio in PIPE_RATIOS)},
    list(({", ".join(_PER_ROW)})) AS places
FROM kernel_sums
WHERE step IN (SELECT step FROM steps) AND total_ns > 0 AND name IS NOT NULL AND {IS_COMPUTE}
GROUP BY ALL ORDER BY time_ns DESC, name, input_shapes, input_dtypes
"""


@dataclass(frozen=True, eq=False)
class Kernel:
    """Like kernels, over all ranks and steps. Text that was not captured is empty."""

    index: int
    name: str
    op_type: str
    core: str
    block_count: int | None
    input_shapes: str
    output_shapes: str
    input_dtypes: str
    input_formats: str
    time_ns: int
    calls: int
    # How busy each pipe is, by names such as cube_mac and vector_mte2. Empty without pipe metrics.
    pipes: Mapping[str, float]

    @property
    def mean_ns(self) -> float:
        return self.time_ns / self.calls

    @property
    def is_cube(self) -> bool:
        """Traces and older exports call vector kernels AI_CORE too, as does a chip with one kind of core."""
        uses_matrices = "cube_mac" in self.pipes or _MATRIX_WORK.search(self.op_type or self.name)
        return self.core == "MIX_AIC" or (self.core == "AI_CORE" and bool(uses_matrices))

    @property
    def is_vector(self) -> bool:
        return self.core in ("AI_VECTOR_CORE", "MIX_AIV")

    @property
    def is_matmul(self) -> bool:
        return self.is_cube and "matmul" in self.op_type.lower()

    @property
    def is_attention(self) -> bool:
        return self.op_type in ("FlashAttentionScore", "FlashAttentionScoreGrad")

    @cached_property
    def inputs(self) -> list[tuple[int, ...]]:
        return _shapes(self.input_shapes)

    @cached_property
    def outputs(self) -> list[tuple[int, ...]]:
        return _shapes(self.output_shapes)

    def busiest(self, *pipes: str) -> float:
        return max(self.pipes.get(pipe, 0) for pipe in pipes)


class Kernels:
    def __init__(self, run: RunData) -> None:
        self._steps = run.derived(Steps)
        table = run.query(_QUERY)
        places = table["places"].combine_chunks()
        self.all = [_kernel(index, row) for index, row in enumerate(table.drop_columns("places").to_pylist())]
        self._kernel_of_row = np.asarray(pc.list_parent_indices(places))
        self._rows = pa.table(places.flatten().flatten(), names=_PER_ROW)

    def where(self, wanted: Callable[[Kernel], object]) -> Rows:
        return self.rows_of([kernel for kernel in self.all if wanted(kernel)])

    def saving(self, shares: Mapping[Kernel, float]) -> Rows:
        """These kernels' rows, with `saving_ns`: the given share of each kernel's time."""
        rows = self.rows_of(list(shares))
        share_of_row = np.array(list(shares.values()), np.float64)[np.asarray(rows.table["kernel"])]
        return Rows(self._steps, rows.table.append_column("saving_ns", pa.array(rows["total_ns"] * share_of_row)))

    def rows_of(self, kernels: Sequence[Kernel]) -> Rows:
        place_of_kernel = np.full(len(self.all), -1)
        place_of_kernel[[kernel.index for kernel in kernels]] = np.arange(len(kernels))
        places = place_of_kernel[self._kernel_of_row]
        rows, places = self._rows.filter(pa.array(places >= 0)), places[places >= 0]
        columns = {
            "kernel": places,
            "name": _labels((kernel.op_type or kernel.name for kernel in kernels), places),
            "detail": _labels(map(_describe, kernels), places),
            "device_start_ns": rows["first_start_ns"],
        }
        return Rows(self._steps, pa.table({name: rows[name] for name in _PER_ROW[:-1]} | columns))

    def ranks_where(self, wanted: Callable[[Kernel], object]) -> list[int]:
        is_wanted = np.array([bool(wanted(kernel)) for kernel in self.all], bool)
        return list(np.unique(np.asarray(self._rows["rank"])[is_wanted[self._kernel_of_row]]).tolist())


def _kernel(index: int, row: dict[str, object]) -> Kernel:
    ratios = {ratio.name.removesuffix("_ratio"): row.pop(ratio.name) for ratio in PIPE_RATIOS}
    return Kernel(index=index, pipes={pipe: busy for pipe, busy in ratios.items() if busy}, **row)  # type: ignore[arg-type,misc]


def _shapes(text: str) -> list[tuple[int, ...]]:
    return [tuple(map(int, re.findall(r"\d{1,18}", shape))) for shape in text.split(";")]


def _describe(kernel: Kernel) -> str:
    return f"{kernel.input_shapes.rstrip(';')} {kernel.input_dtypes.partition(';')[0]}".strip()


def _labels(texts: Iterable[str], places: np.ndarray) -> pa.Array:
    return pa.array(list(texts), pa.string()).dictionary_encode().take(places)
