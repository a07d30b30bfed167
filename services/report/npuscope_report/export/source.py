"""The answers that an export is made of."""

from typing import Any

from npuscope.client import Client
from npuscope.rpc.fields import field_or_none
from npuscope.v1.report_pb2 import ExportRunRequest
from npuscope_report.calculators import call_for_all, limits
from npuscope_report.words import Words

_RATED = ("ListCommunication", "ListLinks", "FindSlowLinks")


class Source:
    def __init__(self, client: Client, run: str, request: ExportRunRequest) -> None:
        self.step: int | None = field_or_none(request, "step")
        self.path_rank: int | None = field_or_none(request, "path_rank")
        # What the files leave out, each once and in order.
        self.notes: dict[str, None] = {}
        self._client = client
        self._hardware = request.hardware
        self._run = run
        self._answers: dict[str, Any] = {}

    def ask(self, rpc: str, **fields: Any) -> Any:
        """The whole answer, fetched once."""
        key = f"{rpc} {sorted((name, value) for name, value in fields.items() if value is not None)}"
        if key not in self._answers:
            shared = {"run": self._run, "step": self.step} | ({"hardware": self._hardware} if rpc in _RATED else {})
            self._answers[key] = call_for_all(self._client, rpc, **(shared | fields))
        return self._answers[key]

    def ask_and_note(self, rpc: str, **fields: Any) -> Any:
        """For an answer whose gaps become gaps in the files."""
        answer = self.ask(rpc, **fields)
        self.notes |= dict.fromkeys(limits(answer, Words()))
        return answer
