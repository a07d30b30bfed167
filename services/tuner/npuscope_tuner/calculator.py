"""What a calculator is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from npuscope.store.run_data import RunData


@dataclass(frozen=True)
class Calculator:
    # The TunerService method that it answers.
    rpc: str
    # From the request's run and the request to the response, whose `coverage` the service fills in.
    calculate: Callable[[RunData, Any], Any]
    # Whether it gives a verdict, and so leaves out a warm-up unless the request names its steps.
    skips_warm_up: bool = False


def requested_step(request: Any) -> int | None:
    return request.step if request.HasField("step") else None
