"""Matrix work in float32, which the cube unit runs much more slowly than 16-bit types."""

from collections.abc import Iterator

from npuscope.model.replay.sources import COMPUTE
from npuscope_advisor.framework.needs import KERNEL_SHAPES
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.kernels import Kernel, Kernels


def check(context: Context) -> Iterator[Observation]:
    steps, limits = context.steps, context.thresholds
    kernels = context.run.derived(Kernels)
    cube = kernels.where(lambda kernel: kernel.is_cube)
    wide = kernels.where(lambda kernel: kernel.is_cube and _first_float_type(kernel) == "FLOAT")
    ranks = steps.ranks_over(wide.grid(), limits["cube_ratio"], of=cube.grid())
    figures = {"float_ns": wide.mean("total_ns", ranks), "cube_ns": cube.mean("total_ns", ranks)}
    yield Observation(
        ranks, figures, wide.grid() * limits["saving_ratio"], examples=wide.examples(ranks), source=COMPUTE
    )


def _first_float_type(kernel: Kernel) -> str | None:
    types = (name.removeprefix("DT_") for name in kernel.input_dtypes.split(";")[:2])
    return next((name for name in types if "FLOAT" in name or name == "BF16"), None)


RULE = Rule(check, needs=(KERNEL_SHAPES,), ascend_only=True)
