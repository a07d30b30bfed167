"""AdvisorService."""

from functools import partial

from npuscope.problems.messages import translate
from npuscope.rpc.service import Service
from npuscope.store.store import Store
from npuscope.translation import language_code
from npuscope.v1 import advisor_pb2
from npuscope.v1.advisor_pb2 import (
    AdviseRequest,
    AdviseResponse,
    ListRulesRequest,
    ListRulesResponse,
    RuleDescription,
    Threshold,
)
from npuscope_advisor.advice import advise
from npuscope_advisor.framework.catalog import Entry, catalog


def advisor_service(store: Store) -> Service:
    return Service(
        advisor_pb2.DESCRIPTOR.services_by_name["AdvisorService"],
        {"Advise": partial(_advise, store), "ListRules": list_rules},
    )


def _advise(store: Store, request: AdviseRequest) -> AdviseResponse:
    response = advise(store.open_run(request.run), request)
    translate(response.coverage.problems, request.language)
    return response


def list_rules(request: ListRulesRequest) -> ListRulesResponse:
    code = language_code(request.language)
    return ListRulesResponse(rules=[_describe(entry, code) for entry in catalog().choose(request.select).entries])


def _describe(entry: Entry, code: str) -> RuleDescription:
    text = entry.texts[code]
    return RuleDescription(
        name=entry.name,
        topic=entry.topic,
        title=text.title,
        explanation=text.explanation,
        needs=[entry.need_text(need, code)["what"] for need in entry.rule.needs],
        thresholds=[
            Threshold(name=name, default_value=value, description=text.thresholds.get(name, ""))
            for name, value in entry.thresholds.items()
        ],
        suggestions=text.suggestions.values(),
        ascend_only=entry.rule.ascend_only,
    )
