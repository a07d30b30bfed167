"""Repeats that take far longer than a device's others, as under throttling. Its median time hides them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from npuscope.check.judging.speed import UNEVEN_RATIO, Pace, busy_reason, is_cpu, margins_of, quorum
from npuscope.v1.check_pb2 import CaseResult, DeviceResult

# Chance gives a few on a busy host.
_LEAST_STALLS = 5
_LEAST_FIRM_STALLS = 9
_LEAST_STALLS_OF_ONE_CASE = 3
# A peer is calm if it stalls this many times less often. A noisy host disturbs all of its devices.
_CALM_MULTIPLE = 4


@dataclass(frozen=True)
class Stalls:
    # The cases that they slow down, the worst first.
    results: Sequence[CaseResult]
    # Whether only the device can explain them.
    is_firm: bool


def find_stalls(
    device: DeviceResult, peers: Sequence[DeviceResult], paces: Sequence[Pace], least_cases: int
) -> Stalls | None:
    """None unless they recur, and spare a peer."""
    margins, own = margins_of(device), [pace.result for pace in paces]
    stalled = sorted((result for result in own if _cost(result) > margins.least), key=_cost, reverse=True)
    count = sum(len(stalls_of(result)) for result in stalled)
    least_count = max(_LEAST_STALLS, len(own) / 2) if len(own) > 1 else _LEAST_STALLS_OF_ONE_CASE
    if len(stalled) < least_cases or count < least_count:
        return None
    indexes = {result.case_index for result in stalled}
    idle = [peer for peer in peers if not busy_reason(peer)]
    theirs = [[each for each in peer.cases if each.case_index in indexes and each.durations_ns] for peer in idle]
    rates = [_rate(results) for results in theirs if results]
    if not (calm_count := sum(rate * _CALM_MULTIPLE <= _rate(stalled) for rate in rates)):
        return None
    grave = [result for result in stalled if len(stalls_of(result)) > 1 and _cost(result) > margins.widest]
    is_steady = len(grave) >= least_cases and len(grave) > len(own) / 2 and count >= _LEAST_FIRM_STALLS
    # The scheduler can stall one CPU and spare the others.
    is_shared = is_cpu(device) or bool(busy_reason(device))
    return Stalls(stalled, is_firm=is_steady and not is_shared and calm_count >= quorum(len(rates)))


def stalls_of(result: CaseResult) -> list[int]:
    limit_ns = median(result.durations_ns) * UNEVEN_RATIO
    return [duration_ns for duration_ns in result.durations_ns if duration_ns > limit_ns]


def _cost(result: CaseResult) -> float:
    """The share by which stalls lengthen the case."""
    usual_ns = median(result.durations_ns)
    return sum(stall_ns - usual_ns for stall_ns in stalls_of(result)) / (usual_ns * len(result.durations_ns))


def _rate(results: Sequence[CaseResult]) -> float:
    return sum(len(stalls_of(result)) for result in results) / sum(len(result.durations_ns) for result in results)
