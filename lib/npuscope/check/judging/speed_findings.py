"""What a device's times say of it."""

from collections.abc import Iterator, Sequence
from statistics import median

from npuscope.check.judging.findings import Finding, name_cases
from npuscope.check.judging.speed import Pace, busy_reason, compare_speed
from npuscope.check.judging.stalls import Stalls, find_stalls, stalls_of
from npuscope.v1 import check_pb2 as api
from npuscope.wording import milliseconds

# One slow case may be a moment's disturbance.
_LEAST_SLOW_CASES = 2


def judge_times(
    cases: Sequence[api.CheckCase], device: api.DeviceResult, peers: Sequence[api.DeviceResult], paces: Sequence[Pace]
) -> Iterator[Finding]:
    unsuspected = [peer for peer in peers if not peer.suspect]
    if device.suspect and _is_timed(device) and not any(compare_speed(device, unsuspected)):
        sentence = "It is suspected of being slow, and could be timed against no idle device that is not; add one."
        yield Finding(api.DEVICE_VERDICT_INCONCLUSIVE, sentence)
    if not paces:
        yield from _explain_no_speed(device, peers)
        return
    needed = min(_LEAST_SLOW_CASES, len(cases))
    if stalls := find_stalls(device, peers, paces, needed):
        yield _judge_stalls(cases, stalls)
    for finding in _judge_speed(cases, paces, needed):
        if not (stalls and finding.verdict == api.DEVICE_VERDICT_HEALTHY):
            yield finding


def _judge_stalls(cases: Sequence[api.CheckCase], stalls: Stalls) -> Finding:
    worst = stalls.results[0]
    sentence = (
        f"In {name_cases(cases, worst.case_index, len(stalls.results))}, {len(stalls_of(worst))} of "
        f"{len(worst.durations_ns)} repeats stalled, taking up to {milliseconds(max(worst.durations_ns))} "
        f"against its usual {milliseconds(median(worst.durations_ns))}"
    )
    if stalls.is_firm:
        return Finding(api.DEVICE_VERDICT_UNSTABLE, f"{sentence}, far more often than on its peers.")
    return Finding(
        api.DEVICE_VERDICT_INCONCLUSIVE, f"{sentence}, but other load may explain that; check it again when idle."
    )


def _judge_speed(cases: Sequence[api.CheckCase], paces: Sequence[Pace], needed: int) -> Iterator[Finding]:
    slow, uneven = [pace for pace in paces if pace.is_slow], [pace for pace in paces if pace.is_uneven]
    doubtful, outpaced = [pace for pace in paces if pace.looks_slow], [pace for pace in paces if pace.is_outpaced]
    vague = [pace for pace in paces if pace.is_vague]
    cleared = [pace for pace in paces if not (pace.looks_slow or pace.is_outpaced or pace.is_vague)]
    if len(slow) >= needed:
        yield Finding(api.DEVICE_VERDICT_SLOW, f"{_describe_pace(cases, slow)}.")
    elif len(uneven) >= needed and len(uneven) > len(paces) / 2:
        times = uneven[0].result.durations_ns
        sentence = (
            f"In {name_cases(cases, uneven[0].result.case_index, len(uneven))}, its time varies from "
            f"{milliseconds(min(times))} to {milliseconds(max(times))}, while its peers' is even."
        )
        yield Finding(api.DEVICE_VERDICT_UNSTABLE, sentence)
    elif len(doubtful) >= needed or slow:
        sentence = f"{_describe_pace(cases, doubtful)}, but other load may explain that; check it again when idle."
        yield Finding(api.DEVICE_VERDICT_INCONCLUSIVE, sentence)
    elif len(outpaced) >= needed:
        yield Finding(api.DEVICE_VERDICT_INCONCLUSIVE, _describe_lead(cases, outpaced))
    elif len(vague) >= len(paces) / 2:
        where = name_cases(cases, vague[0].result.case_index, len(vague))
        sentence = f"In {where}, its peers' times scatter too much to judge its speed; check it again when idle."
        yield Finding(api.DEVICE_VERDICT_INCONCLUSIVE, sentence)
    elif cleared:
        margin = median(pace.margin for pace in cleared)
        sentence = f"No slower than its peers, to within {margin:.0%}, in {len(cleared)} of {len(cases)}."
        yield Finding(api.DEVICE_VERDICT_HEALTHY, sentence)
    else:
        yield Finding(
            api.DEVICE_VERDICT_INCONCLUSIVE, "It kept up with its peers in no case; check it with more cases."
        )


def _is_timed(device: api.DeviceResult) -> bool:
    return any(result.durations_ns for result in device.cases)


def _explain_no_speed(device: api.DeviceResult, peers: Sequence[api.DeviceResult]) -> Iterator[Finding]:
    if not _is_timed(device):
        return
    if any(result.durations_ns and not busy_reason(peer) for peer in peers for result in peer.cases):
        reason = "the cases that its peers ran are too short to time"
    else:
        reason = "no idle device of the same model and software ran with it and gave right outputs"
    yield Finding(api.DEVICE_VERDICT_HEALTHY, f"Its speed is not judged: {reason}.")


def _describe_pace(cases: Sequence[api.CheckCase], paces: Sequence[Pace]) -> str:
    worst = max(paces, key=lambda pace: pace.time_ratio)
    peers = "its one peer" if worst.peer_count == 1 else f"its {worst.peer_count} peers"
    if worst.quick_count < worst.peer_count:
        peers = f"the quickest {worst.quick_count} of {peers}"
    where = name_cases(cases, worst.result.case_index, len(paces))
    return (
        f"In {where}, it takes {worst.time_ratio:.2f} times as long as "
        f"{peers}: {milliseconds(median(worst.result.durations_ns))} against {milliseconds(worst.peer_ns)}"
    )


def _describe_lead(cases: Sequence[api.CheckCase], paces: Sequence[Pace]) -> str:
    worst = max(paces, key=lambda pace: median(pace.result.durations_ns) / pace.quickest_ns)
    return (
        f"In {name_cases(cases, worst.result.case_index, len(paces))}, it takes "
        f"{milliseconds(median(worst.result.durations_ns))} against its quickest peer's "
        f"{milliseconds(worst.quickest_ns)}, but too few peers are that quick to call it slow; check it with others."
    )
