"""The diagnosis and a rule can see the same fault. The finding is then the cause's evidence, not a second gain."""

from npuscope.v1.advisor_pb2 import Finding
from npuscope.v1.diagnosis_pb2 import Cause
from npuscope.v1.report_pb2 import Report

# A finding that also names other ranks repeats a cause if neither wins less than this share of the other.
_ALIKE_RATIO = 0.75


def attach_findings(report: Report) -> None:
    """Such a finding stays in its list, with `cause_index` set, so that a script still finds it by its rule."""
    for finding in (*report.findings, *report.minor_findings):
        index = next((index for index, cause in enumerate(report.causes) if _repeats(finding, cause)), None)
        if index is not None:
            cause = report.causes[index]
            finding.cause_index = index
            finding.recoverable_ns = min(finding.recoverable_ns, cause.recoverable_ns)
            cause.evidence.append(finding.summary)
            cause.suggestions.extend([text for text in finding.suggestions if text not in cause.suggestions])
    report.findings.sort(key=lambda finding: -finding.recoverable_ns)


def _repeats(finding: Finding, cause: Cause) -> bool:
    if cause.kind not in finding.cause_kinds or set(finding.ranks).isdisjoint(cause.ranks):
        return False
    least, most = sorted((finding.recoverable_ns, cause.recoverable_ns))
    return set(finding.ranks) <= set(cause.ranks) or least >= _ALIKE_RATIO * most > 0
