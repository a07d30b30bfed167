"""A device's times against those of its peers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from statistics import median, median_high
from typing import NamedTuple

from npuscope.v1.check_pb2 import CaseResult, DeviceResult


class Margins(NamedTuple):
    """Shares by which a time must pass the peers' to count."""

    least: float
    # To be no slower than this is no proof of health.
    widest: float


_MARGINS = Margins(0.1, 0.3)
# CPUs share caches and memory with all else on their machine, so idle ones differ far more.
_CPU_MARGINS = Margins(0.5, 1.0)
_NOISE_MULTIPLE = 3
# A shorter call times mostly its launch.
_SHORTEST_CALL_NS = 50_000
# A time this far above another on the same device is no ordinary noise.
UNEVEN_RATIO = 1.5
# Among more peers than this, one is likely to be lucky by a margin.
_FEW_PEERS = 3


@dataclass(frozen=True)
class Pace:
    """One case on one device, beside the quick ones among its peers."""

    result: CaseResult
    peer_count: int
    quick_count: int
    peer_ns: float
    quickest_ns: float
    # The share by which a time must pass the peers' to count.
    margin: float
    widest_margin: float
    are_peers_even: bool
    is_busy: bool

    @property
    def time_ratio(self) -> float:
        return median(self.result.durations_ns) / self.peer_ns

    @property
    def looks_slow(self) -> bool:
        return self.time_ratio > 1 + min(self.margin, self.widest_margin)

    @property
    def is_slow(self) -> bool:
        """Noise only adds time, so even the fastest repeat must be slow."""
        return not self.is_busy and min(self.result.durations_ns) > self.peer_ns * (1 + self.margin)

    @property
    def is_outpaced(self) -> bool:
        """By its quickest peer, which may only be lucky."""
        margin = min(self.margin, self.widest_margin) * (1 if self.peer_count <= _FEW_PEERS else 2)
        return min(self.result.durations_ns) > self.quickest_ns * (1 + margin)

    @property
    def is_vague(self) -> bool:
        return self.margin > self.widest_margin

    @property
    def is_uneven(self) -> bool:
        return not self.is_busy and self.are_peers_even and _is_uneven(self.result)


def peers_of(device: DeviceResult, devices: Sequence[DeviceResult]) -> list[DeviceResult]:
    kind = (device.facts.model, device.facts.software)
    return [other for other in devices if other is not device and (other.facts.model, other.facts.software) == kind]


def compare_speed(device: DeviceResult, peers: Sequence[DeviceResult]) -> Iterator[Pace]:
    """For each case that an idle peer ran too."""
    timed = [result for peer in peers if not busy_reason(peer) for result in peer.cases if result.durations_ns]
    for result in device.cases:
        others = [other for other in timed if other.case_index == result.case_index]
        if result.durations_ns and others and (pace := _pace(device, result, others)).peer_ns >= _SHORTEST_CALL_NS:
            yield pace


def margins_of(device: DeviceResult) -> Margins:
    return _CPU_MARGINS if is_cpu(device) else _MARGINS


def is_cpu(device: DeviceResult) -> bool:
    return device.device.startswith("cpu")


def quorum(peer_count: int) -> int:
    """How many peers must do better for that to be no luck: a quarter, and two if there are two."""
    return min(peer_count, max(2, ceil(peer_count / 4)))


def _pace(device: DeviceResult, result: CaseResult, others: Sequence[CaseResult]) -> Pace:
    """Only the quick peers set the time and the noise, or slow devices would raise both and clear each other."""
    margins = margins_of(device)
    medians = sorted(median(other.durations_ns) for other in others)
    limit_ns = medians[quorum(len(others)) - 1] * (1 + margins.least)
    quick = [other for other in others if median(other.durations_ns) <= limit_ns]
    noise = max(median(_spread(other.durations_ns) for other in quick), _spread_among(medians[: len(quick)]))
    margin = max(margins.least, _NOISE_MULTIPLE * noise)
    best_ns = median_high(min(other.durations_ns) for other in quick)
    # However their times scatter, a device that matches their best is no slower.
    if margin > margins.widest and median(result.durations_ns) <= best_ns * (1 + margins.least):
        margin = margins.least
    return Pace(
        result,
        peer_count=len(others),
        quick_count=len(quick),
        peer_ns=median_high(medians[: len(quick)]),
        quickest_ns=medians[0],
        margin=margin,
        widest_margin=margins.widest,
        are_peers_even=sum(map(_is_uneven, quick)) < len(quick) / 2,
        is_busy=bool(busy_reason(device)),
    )


def busy_reason(device: DeviceResult) -> str:
    """Load that shows in one case disturbs the others too."""
    return next(filter(None, [device.facts.busy_reason, *(result.busy_reason for result in device.cases)]), "")


def _is_uneven(result: CaseResult) -> bool:
    return median(result.durations_ns) > min(result.durations_ns) * UNEVEN_RATIO


def _spread(values: Sequence[float]) -> float:
    """The median distance from the median, as a share of it."""
    middle = median(values)
    return median(abs(value - middle) for value in values) / middle


def _spread_among(medians: Sequence[float]) -> float:
    """With only two peers, one slow one would pass for noise."""
    return _spread(medians) if len(medians) > 2 else 0
