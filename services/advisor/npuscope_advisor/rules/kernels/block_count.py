"""Kernels whose blocks do not fill the cores."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import pyarrow.compute as pc

from npuscope.tables.job import RANKS
from npuscope_advisor.framework.needs import (
    KERNEL_SHAPES,
)
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.headroom import observe_headroom
from npuscope_advisor.views.kernels import Kernel, Kernels

_MEMORY_PIPES = ("cube_mte2", "vector_mte2", "vector_mte3")


def check(context: Context) -> Iterator[Observation]:
    limits, facts = context.thresholds, context.run.database_tables[RANKS]
    kernels = [kernel for kernel in context.run.derived(Kernels).all if (kernel.block_count or 0) > 0]
    headroom = {}
    for column, is_cube in (("cube_core_count", True), ("vector_core_count", False)):
        own = [kernel for kernel in kernels if (kernel.is_cube if is_cube else kernel.is_vector)]
        cores = pc.max(facts[column]).as_py() or _usual_block_count(own)
        for kernel in own:
            blocks = kernel.block_count or cores
            is_long = kernel.mean_ns >= limits["kernel_us"] * 1e3
            if blocks % cores and is_long and kernel.busiest(*_MEMORY_PIPES) < limits["memory_bound_ratio"]:
                headroom[kernel] = 1 - blocks / (math.ceil(blocks / cores) * cores)
    yield observe_headroom(context, headroom)


def _usual_block_count(kernels: Sequence[Kernel]) -> int:
    """Most kernels that use several cores use all of them."""
    counts = Counter(blocks for kernel in kernels if (blocks := kernel.block_count or 0) > 1)
    return max(counts, key=lambda blocks: (counts[blocks], blocks), default=1)


RULE = Rule(check, needs=(KERNEL_SHAPES,), ascend_only=True)
