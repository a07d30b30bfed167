"""The option that chooses a report's steps."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from npuscope.errors import InvalidInputError

if TYPE_CHECKING:
    from npuscope.v1.run_pb2 import StepRange

StepsOption = Annotated[
    str | None,
    typer.Option(
        "--steps",
        metavar="RANGE",
        # NPUSCOPE_STEPS is how many steps `capture` records.
        envvar="NPUSCOPE_STEP_RANGE",
        help="The steps to cover: 5, 3-7, 3- or all. By default, all but an evident warm-up.",
    ),
]
_RANGE = re.compile(r"(\d{1,18})?\s*(?:([-:])\s*(\d{1,18})?)?")


def step_range(text: str | None) -> StepRange:
    from npuscope.v1.run_pb2 import StepRange

    if text is None:
        return StepRange()
    if text.strip().lower() == "all":
        return StepRange(first=0)
    found = _RANGE.fullmatch(text.strip())
    if not found or not (found[1] or found[3]):
        raise InvalidInputError(f"--steps takes a step or a range, such as 5, 3-7, 3- or all, not {text[:100]!r}")
    last = found[3] if found[2] else found[1]
    return StepRange(first=int(found[1] or 0), last=int(last) if last else None)
