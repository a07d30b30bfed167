"""From accuracy and speed to a verdict. A device is blamed only where nothing else explains the result."""

from collections.abc import Iterator, Mapping, Sequence
from math import isinf
from statistics import median

from npuscope.check.accuracy import Accuracy
from npuscope.check.cases import tolerance_of
from npuscope.check.judging.findings import Finding, name_cases
from npuscope.check.judging.speed import Pace, busy_reason, compare_speed, peers_of
from npuscope.check.judging.speed_findings import judge_times
from npuscope.v1 import check_pb2 as api

# By node and device, then by the case's index. A case that ran on other inputs than the reference's has none.
Accuracies = Mapping[tuple[str, str], Mapping[int, Accuracy]]

_GRAVEST_FIRST = (
    api.DEVICE_VERDICT_WRONG,
    api.DEVICE_VERDICT_UNSTABLE,
    api.DEVICE_VERDICT_UNREACHABLE,
    api.DEVICE_VERDICT_SLOW,
    api.DEVICE_VERDICT_INCONCLUSIVE,
    api.DEVICE_VERDICT_HEALTHY,
)
# Two right outputs can lie on either side of the reference.
_DRIFT_MULTIPLE = 2


def judge(check: api.Check, accuracies: Accuracies) -> None:
    """Fills in each device's verdict."""
    devices, cases = list(check.devices), check.plan.cases
    for device in devices:
        peers = peers_of(device, devices)
        own = accuracies[device.node, device.device]
        rivals = [peer for peer in peers if _does_the_work(cases, peer, accuracies[peer.node, peer.device], own)]
        paces = list(compare_speed(device, rivals))
        findings = [
            *_judge_completeness(device, own),
            *_judge_skips(cases, device, peers, has_outputs=bool(own)),
            *_judge_accuracy(cases, own, [accuracies[peer.node, peer.device] for peer in peers]),
            *_judge_drift(cases, device),
            *judge_times(cases, device, rivals, paces),
        ]
        if (reason := busy_reason(device)) and reason not in device.stop.reason:
            findings.append(Finding(api.DEVICE_VERDICT_HEALTHY, f"It was busy: {reason}."))
        findings.sort(key=lambda finding: _GRAVEST_FIRST.index(finding.verdict))
        device.verdict = findings[0].verdict
        device.summary = " ".join(finding.sentence for finding in findings)
        _record_figures(device, own, paces)


def _does_the_work(
    cases: Sequence[api.CheckCase], peer: api.DeviceResult, its: Mapping[int, Accuracy], own: Mapping[int, Accuracy]
) -> bool:
    """A device that computes something else may be quick for that reason. An error that both make is fair to both."""
    ran = [result.case_index for result in peer.cases if not result.skip_reason]
    return not _drifting(cases, peer) and all(
        index in its and (not its[index].wrong_count or _is_same(its[index], own.get(index))) for index in ran
    )


def _is_same(one: Accuracy, other: Accuracy | None) -> bool:
    """As text, a NaN equals a NaN."""
    return repr(one) == repr(other)


def _record_figures(device: api.DeviceResult, own: Mapping[int, Accuracy], paces: Sequence[Pace]) -> None:
    for result in device.cases:
        if result.case_index in own:
            result.error_ratio = own[result.case_index].error_ratio
    for pace in paces:
        pace.result.time_ratio = pace.time_ratio
    if device.verdict == api.DEVICE_VERDICT_SLOW:
        device.time_ratio = max(pace.time_ratio for pace in paces if pace.is_slow)
    elif paces:
        device.time_ratio = median(pace.time_ratio for pace in paces)


def _judge_completeness(device: api.DeviceResult, own: Mapping[int, Accuracy]) -> Iterator[Finding]:
    if device.HasField("stop"):
        verdict = api.DEVICE_VERDICT_UNREACHABLE if device.stop.unreachable else api.DEVICE_VERDICT_INCONCLUSIVE
        yield Finding(verdict, f"{device.stop.reason.rstrip('.')}.")
    if any(not result.skip_reason and result.case_index not in own for result in device.cases):
        sentence = "Its inputs differ from the reference's: run one version of npuscope on the node and the workers."
        yield Finding(api.DEVICE_VERDICT_INCONCLUSIVE, sentence)


def _judge_skips(
    cases: Sequence[api.CheckCase], device: api.DeviceResult, peers: Sequence[api.DeviceResult], *, has_outputs: bool
) -> Iterator[Finding]:
    run_by_peers = {result.case_index for peer in peers for result in peer.cases if not result.skip_reason}
    groups: dict[tuple[str, bool], list[api.CaseResult]] = {}
    for result in device.cases:
        if result.skip_reason:
            should_run = result.unsupported and result.case_index in run_by_peers
            groups.setdefault((result.skip_reason, should_run), []).append(result)
    for (reason, should_run), skipped in groups.items():
        sentence = f"It did not run {name_cases(cases, skipped[0].case_index, len(skipped))}: {reason}."
        if should_run:
            sentence += " A device of the same model and software ran it, so compare their drivers and firmware."
        is_excused = has_outputs and skipped[0].unsupported and not should_run
        yield Finding(api.DEVICE_VERDICT_HEALTHY if is_excused else api.DEVICE_VERDICT_INCONCLUSIVE, sentence)


def _judge_accuracy(
    cases: Sequence[api.CheckCase], own: Mapping[int, Accuracy], peers: Sequence[Mapping[int, Accuracy]]
) -> Iterator[Finding]:
    off = sorted((index for index in own if own[index].wrong_count), key=lambda index: -own[index].error_ratio)
    if own and not off:
        yield Finding(api.DEVICE_VERDICT_HEALTHY, f"Right in {len(own)} of {len(cases)} cases.")
    by_excuse: dict[str, list[int]] = {}
    for index in off:
        by_excuse.setdefault(_excuse(own[index], [peer[index] for peer in peers if index in peer]), []).append(index)
    for excuse, (index, *others) in by_excuse.items():
        worst = own[index]
        sentence = (
            f"In {name_cases(cases, index, 1 + len(others))}, {worst.wrong_count:,} of {worst.value_count:,} values "
            f"{'is' if worst.wrong_count == 1 else 'are'} off, at worst {worst.found:.6g} for {worst.expected:.6g}: "
            f"an error of {_size(worst.error_ratio)}, where {tolerance_of(cases[index]):.2g} passes.{excuse}"
        )
        yield Finding(api.DEVICE_VERDICT_INCONCLUSIVE if excuse else api.DEVICE_VERDICT_WRONG, sentence)


def _excuse(accuracy: Accuracy, peers: Sequence[Accuracy]) -> str:
    if peers and all(_is_same(peer, accuracy) for peer in peers):
        return " Its peers have the very same error, so suspect the software or the tolerance."
    if accuracy.looks_like_rounding and not (peers and all(peer.wrong_count == 0 for peer in peers)):
        return " That may be rounding in a shorter dtype; check a peer with it."
    return ""


def _drifting(cases: Sequence[api.CheckCase], device: api.DeviceResult) -> list[api.CaseResult]:
    return [each for each in device.cases if each.drift_ratio > _DRIFT_MULTIPLE * tolerance_of(cases[each.case_index])]


def _judge_drift(cases: Sequence[api.CheckCase], device: api.DeviceResult) -> Iterator[Finding]:
    if drifting := _drifting(cases, device):
        worst = max(drifting, key=lambda result: result.drift_ratio)
        where = name_cases(cases, worst.case_index, len(drifting))
        sentence = f"In {where}, repeats on the same input differ by an error of {_size(worst.drift_ratio)}."
        yield Finding(api.DEVICE_VERDICT_UNSTABLE, sentence)


def _size(error_ratio: float) -> str:
    return "no finite size" if isinf(error_ratio) else f"{error_ratio:.2g}"
