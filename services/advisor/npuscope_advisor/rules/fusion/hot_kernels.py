"""Kernels as wide as the vocabulary, and single vector kernels that take much of the compute."""

import re
from collections.abc import Iterator, Sequence

from npuscope.model.replay.sources import COMPUTE
from npuscope_advisor.framework.needs import KERNEL_SHAPES
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.kernels import Kernel, Kernels

_LOSS_OP = re.compile("^Exp$|Softmax|ArgMax|CrossEntropy")


def check(context: Context) -> Iterator[Observation]:
    steps, limits = context.steps, context.thresholds
    kernels = context.run.derived(Kernels)
    explained: set[Kernel] = set()
    if width := _vocabulary_size(kernels.all, limits["vocabulary_size"]):
        wide = [kernel for kernel in kernels.all if any(width in shape for shape in (*kernel.inputs, *kernel.outputs))]
        explained.update(wide)
        rows = kernels.saving({kernel: 0 if kernel.is_cube else limits["saving_ratio"] for kernel in wide})
        ranks = steps.ranks_over(rows.grid(), limits["wide_compute_ratio"], of=steps.computing_ns)
        figures = {
            "dimension": width,
            "kernel_ns": rows.mean("total_ns", ranks),
            "computing_ns": steps.mean(steps.computing_ns, ranks),
            "vector_ns": kernels.rows_of([kernel for kernel in wide if not kernel.is_cube]).mean("total_ns", ranks),
        }
        yield Observation(
            ranks, figures, rows.grid("saving_ns"), "wide", ["loss", "split"], {}, rows.examples(ranks), source=COMPUTE
        )
    if hottest := next((kernel for kernel in kernels.all if kernel.is_vector and kernel not in explained), None):
        rows = kernels.rows_of([hottest])
        ranks = steps.ranks_over(rows.grid(), limits["single_compute_ratio"], of=steps.computing_ns)
        figures = {"kernel_ns": rows.mean("total_ns", ranks), "computing_ns": steps.mean(steps.computing_ns, ranks)}
        words = {"kernel": hottest.op_type or hottest.name}
        yield Observation(ranks, figures, None, "single", ["question"], words, rows.examples(ranks))


def _vocabulary_size(kernels: Sequence[Kernel], smallest: float) -> int | None:
    """The last axis of the costliest wide kernel of a loss. Attention scores are as wide, but square."""
    shapes = (kernel.inputs[0] for kernel in kernels if _LOSS_OP.search(kernel.op_type))
    return next((shape[-1] for shape in shapes if len(shape) > 1 and shape[-2] != shape[-1] >= smallest), None)


RULE = Rule(check, needs=(KERNEL_SHAPES,), ascend_only=True)
