"""Changes in what the rules find."""

from npuscope.client import Client
from npuscope.runs.references import pinned
from npuscope.v1.advisor_pb2 import AdviseRequest, AdviseResponse, Finding
from npuscope.v1.compare_pb2 import Change
from npuscope.v1.run_pb2 import Language
from npuscope_report.compare.changes import change, largest_first
from npuscope_report.compare.side import Side


class _Advice:
    def __init__(self, side: Side, response: AdviseResponse) -> None:
        ranks = set(side.ranks)
        self._findings: dict[tuple[str, str], list[Finding]] = {}
        for finding in (*response.findings, *response.minor_findings):
            if ranks.intersection(finding.ranks):
                self._findings.setdefault((finding.rule, finding.variant), []).append(finding)
        self.titles = {key: findings[0].title for key, findings in self._findings.items()}
        self._unchecked = {check.name for check in response.skipped if not check.ranks or ranks & set(check.ranks)}

    def recoverable_ns(self, key: tuple[str, str]) -> int | None:
        """A rule that could not run has not found nothing."""
        if key in self._findings:
            return sum(finding.recoverable_ns for finding in self._findings[key])
        return None if key[0] in self._unchecked else 0


def finding_changes(client: Client, baseline: Side, candidate: Side, language: Language.ValueType) -> list[Change]:
    requests = {side.run: AdviseRequest(run=pinned(side.run), language=language) for side in (baseline, candidate)}
    responses = {run: client.advisor.Advise(request) for run, request in requests.items()}
    before, after = (_Advice(side, responses[side.run]) for side in (baseline, candidate))
    changes = (
        change("/".join(key).removesuffix("/default"), before.recoverable_ns(key), after.recoverable_ns(key), title)
        for key, title in (before.titles | after.titles).items()
    )
    return largest_first(item for item in changes if item.baseline_ns or item.candidate_ns)
