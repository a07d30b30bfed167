"""Builds and orders changes."""

from collections.abc import Iterable

from npuscope.v1.compare_pb2 import Change

_MOST_CHANGES = 200


def change(name: str, baseline_ns: float | None, candidate_ns: float | None, detail: str = "") -> Change:
    baseline, candidate = (None if time_ns is None else round(time_ns) for time_ns in (baseline_ns, candidate_ns))
    result = Change(name=name, detail=detail, baseline_ns=baseline, candidate_ns=candidate)
    if baseline is not None and candidate is not None:
        result.change_ns = candidate - baseline
        if baseline > 0:
            result.change_ratio = result.change_ns / baseline
    return result


def largest_first(changes: Iterable[Change]) -> list[Change]:
    return sorted(changes, key=lambda item: (-abs(item.change_ns), item.name, item.detail))[:_MOST_CHANGES]
