"""Kernels that fall back to the device's slow control CPU."""

import re
from collections.abc import Iterator

from npuscope.model.replay.sources import COMPUTE
from npuscope_advisor.framework.needs import KERNEL_CORES
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.kernels import Kernels

_UNSUPPORTED_TYPE = re.compile("DOUBLE|INT64|COMPLEX")
_INDEXING_OP = re.compile("(?i)Index|NonZero")


def check(context: Context) -> Iterator[Observation]:
    limits, kernels = context.thresholds, context.run.derived(Kernels)
    slow = [kernel for kernel in kernels.all if kernel.core == "AI_CPU" and kernel.mean_ns >= limits["kernel_us"] * 1e3]
    rows = kernels.rows_of(slow)
    fitting = {
        "types": any(_UNSUPPORTED_TYPE.search(kernel.input_dtypes) for kernel in slow),
        "indexing": any(_INDEXING_OP.search(kernel.name) for kernel in slow),
        "upgrade": True,
    }
    yield Observation(
        rows.ranks,
        {name: rows.mean(name, rows.ranks) for name in ("call_count", "total_ns")},
        rows.grid() * limits["saving_ratio"],
        suggestions=[key for key, fits in fitting.items() if fits],
        examples=rows.examples(rows.ranks),
        source=COMPUTE,
    )


RULE = Rule(check, needs=(KERNEL_CORES,), ascend_only=True)
