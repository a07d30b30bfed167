"""The ops that a request is about."""

from dataclasses import dataclass, replace
from typing import Any

from npuscope.store.run_data import RunData
from npuscope.v1.run_pb2 import Skipped
from npuscope_tuner.comparison import IN_COMPARISON, compare
from npuscope_tuner.device_events import walk_critical_path
from npuscope_tuner.selection import selected_steps

# A collective has the same step and name on each of its members.
OPS_IN_SCOPE = f"""
SELECT * FROM comm_ops WHERE {IN_COMPARISON}
    AND ($ops::TEXT[] IS NULL OR list_contains($ops::TEXT[], concat_ws(' ', step, name, group_key)))
"""


@dataclass(frozen=True)
class Scope:
    steps: list[int]
    ranks: list[int]
    # As OPS_IN_SCOPE names them; None for all.
    ops: list[str] | None
    skipped: list[Skipped]

    @property
    def parameters(self) -> dict[str, Any]:
        return {"steps": self.steps, "ranks": self.ranks, "ops": self.ops}


def compared_scope(run: RunData, request: Any) -> Scope:
    compared = compare(run, request)
    return Scope(compared.steps, compared.ranks, None, compared.skipped)


def scope_of(run: RunData, request: Any, *, compares_totals: bool) -> Scope:
    """Totals that stand side by side are over the same steps. The top ops are the critical path's either way."""
    steps = selected_steps(run, request)
    scope = compared_scope(run, request) if compares_totals else Scope(steps, run.ranks, None, [])
    if not request.HasField("critical_ops"):
        return scope
    path = walk_critical_path(run, steps, request.critical_ops, request.language)
    parts = ((op["step"], op["name"], op["group_key"]) for op in path.top_ops)
    ops = [" ".join(str(part) for part in op if part is not None) for op in parts]
    return replace(scope, ops=ops, skipped=scope.skipped + path.skipped)
