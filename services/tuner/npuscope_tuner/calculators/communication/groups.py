"""The communication groups that ran an op."""

from npuscope.rpc.paging import select_page
from npuscope.store.run_data import RunData
from npuscope.tables.communication import COMM_OPS
from npuscope.v1.communication_pb2 import CommunicationGroup, ListGroupsRequest, ListGroupsResponse
from npuscope_tuner.calculator import Calculator
from npuscope_tuner.comparison import IN_COMPARISON, compare
from npuscope_tuner.phrases import say
from npuscope_tuner.selection import skipped_unless

_OP_COUNTS = f"""
SELECT group_key, count(*) FILTER (is_p2p IS NOT TRUE) AS collective_count, count(*) FILTER (is_p2p) AS p2p_count
FROM comm_ops WHERE {IN_COMPARISON} AND group_key IS NOT NULL GROUP BY group_key
"""


def list_groups(run: RunData, request: ListGroupsRequest) -> ListGroupsResponse:
    compared = compare(run, request)
    counts = run.rows(_OP_COUNTS, compared.parameters)
    counts.sort(key=lambda row: (sorted(run.groups[row.group_key].members), row.group_key))
    page, token = select_page(request, len(counts), run.revision)
    groups = [
        CommunicationGroup(
            group_key=key,
            role=run.groups[key].role or "",
            ranks=sorted(run.groups[key].members),
            declared=run.groups[key].declared,
            collective_count=collective_count,
            point_to_point_count=p2p_count,
        )
        for key, collective_count, p2p_count in counts[page]
    ]
    skipped = compared.skipped + skipped_unless(
        run.ranks_with(COMM_OPS), run.ranks, "groups", say("no_ops", request.language)
    )
    return ListGroupsResponse(groups=groups, next_page_token=token, skipped=skipped)


CALCULATOR = Calculator("ListGroups", list_groups)
