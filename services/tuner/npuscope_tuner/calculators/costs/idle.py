"""Why a device idles."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.intervals import Intervals, Times
from npuscope.model.views import query_model
from npuscope.store.run_data import RunData
from npuscope.v1 import hotspots_pb2 as api
from npuscope.v1.run_pb2 import Skipped
from npuscope_tuner.calculator import Calculator
from npuscope_tuner.comparison import IN_COMPARISON, compare
from npuscope_tuner.device_events import DeviceEvents, ranks_with_timeline
from npuscope_tuner.phrases import say
from npuscope_tuner.selection import IN_STEPS, selected_rank, selected_steps, skipped_where_null, top_count

_Reasons = Mapping[api.IdleReason.ValueType, Intervals]
_DEFAULT_TOP_COUNT = 10

# A capture that shows no fetch or collection at all may not have recorded them, so their time is then unknown.
_RANKS = f"""
WITH stalled AS (
    SELECT rank, (sum(idle_ns * in_steps) FILTER (kind = 'dataloader'))::BIGINT AS dataloader_ns,
        (sum(idle_ns * in_steps) FILTER (kind = 'gc'))::BIGINT AS gc_ns
    FROM (SELECT *, if({IN_STEPS}, 1, 0) AS in_steps FROM stalls) GROUP BY rank
), summed AS (
    SELECT rank, sum(idle_ns - coalesce(lead_in_ns, 0))::BIGINT AS free_ns,
        if(count(lead_in_ns) = count(idle_ns), sum(lead_in_ns), NULL)::BIGINT AS lead_in_ns
    FROM step_times WHERE {IN_COMPARISON} GROUP BY rank
)
SELECT rank, free_ns + lead_in_ns AS idle_ns, lead_in_ns, free_ns, dataloader_ns, gc_ns
FROM summed LEFT JOIN stalled USING (rank) ORDER BY rank
"""
_STRETCHES = f"""
SELECT 'step' AS kind, start_ns, end_ns FROM step_times WHERE rank = $rank AND {IN_STEPS} AND end_ns IS NOT NULL
UNION ALL SELECT kind, start_ns, start_ns + duration_ns FROM stalls WHERE rank = $rank
UNION ALL SELECT 'copy', start_ns, start_ns + duration_ns FROM device_tasks
WHERE regexp_matches(concat(name, ' ', task_type), '(?i)memcpy|dma') AND duration_ns IS NOT NULL
"""
# On a thread without the framework's spans, a launch is only the runtime's, and the framework may have asked earlier.
_LAUNCHES = """
SELECT device_start_ns, min(host_ns) AS host_ns FROM launches
SEMI JOIN (SELECT DISTINCT thread FROM host_spans WHERE kind IN ('op', 'python', 'enqueue')) framework
    ON launches.thread IS NOT DISTINCT FROM framework.thread
GROUP BY ALL
"""
_HOST_CALLS = """
SELECT gap.start_ns, first(name ORDER BY duration_ns, name) AS name
FROM (SELECT unnest($starts::BIGINT[]) AS start_ns, unnest($ends::BIGINT[]) AS end_ns) gap
JOIN host_spans span ON span.start_ns < gap.end_ns AND span.start_ns + duration_ns > gap.start_ns
WHERE name NOT LIKE 'ProfilerStep#%' AND 2 * duration_ns >= $shortest
    AND 2 * (least(span.start_ns + duration_ns, gap.end_ns) - greatest(span.start_ns, gap.start_ns))
        >= gap.end_ns - gap.start_ns
GROUP BY ALL
"""


def explain_idle(run: RunData, request: api.ExplainIdleRequest) -> api.ExplainIdleResponse:
    compared, count = compare(run, request), top_count(request, _DEFAULT_TOP_COUNT)
    able, rank = ranks_with_timeline(run), selected_rank(run, request)
    sums = query_model(run, _RANKS, compared.parameters)
    ranks = [api.RankIdle(**row) for row in sums.to_pylist()]
    if rank is None:
        known = {row.rank: row.lead_in_ns + row.free_ns for row in ranks}
        rank = max(able, key=lambda candidate: known.get(candidate, -1), default=None)
    skipped = compared.skipped + skipped_where_null(
        sums, "free_ns", run.ranks, "idle-time", say("no_timeline", request.language)
    )
    response = api.ExplainIdleResponse(rank=rank, ranks=ranks, skipped=skipped)
    if rank in able:
        steps = compared.steps if rank in compared.ranks else selected_steps(run, request)
        _explain(run, rank, steps, count, response, request.language)
    else:
        response.skipped.append(Skipped(name="idle-gaps", reason=say("no_timeline", request.language)))
    return response


def _explain(
    run: RunData, rank: int, steps: Sequence[int], count: int, response: api.ExplainIdleResponse, language: int
) -> None:
    timeline = DeviceEvents.of(run, rank)
    stretches = query_model(run, _STRETCHES, {"rank": rank, "steps": steps}, ranks=[rank])
    idle = _of_kind(stretches, "step") - timeline.busy
    launches = run.query(_LAUNCHES, ranks=[rank])
    asked = _asked_times(launches, idle)
    is_known = asked >= 0
    reasons = _apportion(
        idle,
        {
            api.IDLE_REASON_GC: _of_kind(stretches, "gc"),
            api.IDLE_REASON_DATALOADER: _of_kind(stretches, "dataloader"),
            api.IDLE_REASON_COPY: _of_kind(stretches, "copy"),
            api.IDLE_REASON_FRAMEWORK: Intervals.union_of(idle.starts[is_known], asked[is_known]),
            api.IDLE_REASON_LAUNCH: Intervals.union_of(asked[is_known], idle.ends[is_known]),
            api.IDLE_REASON_UNSPECIFIED: idle,
        },
    )
    for reason, part in sorted(reasons.items(), key=lambda item: -item[1].total):
        if part.total:
            response.shares.add(reason=reason, duration_ns=part.total, share_ratio=part.total / idle.total)
    if idle:
        longest = np.argsort(idle.starts - idle.ends, kind="stable")[:count]
        response.gaps.extend(_gaps(run, rank, timeline, idle.starts[longest], idle.ends[longest], reasons))
    if not len(launches):
        response.skipped.append(Skipped(name="idle-reasons", reason=say("no_framework", language)))


def _of_kind(stretches: pa.Table, kind: str) -> Intervals:
    rows = stretches.filter(pc.equal(stretches["kind"], kind))
    return Intervals.union_of(rows["start_ns"], rows["end_ns"])


def _asked_times(launches: pa.Table, idle: Intervals) -> Times:
    """When the framework asked for the event that ends each gap, kept within the gap; -1 where unknown."""
    row = pc.index_in(pa.array(idle.ends), launches["device_start_ns"])
    asked = np.asarray(launches["host_ns"].take(row).fill_null(-1), np.int64)
    return np.where(asked < 0, -1, np.clip(asked, idle.starts, idle.ends))


def _apportion(idle: Intervals, claims: _Reasons) -> _Reasons:
    """Each moment goes to the first reason that claims it."""
    parts = {}
    for reason, claim in claims.items():
        parts[reason], idle = idle & claim, idle - claim
    return parts


def _gaps(
    run: RunData, rank: int, timeline: DeviceEvents, starts: Times, ends: Times, reasons: _Reasons
) -> list[api.IdleGap]:
    main_reasons = np.argmax([part.covered(starts, ends) for part in reasons.values()], axis=0)
    parameters = {"starts": starts.tolist(), "ends": ends.tolist(), "shortest": int((ends - starts).min())}
    host_calls = dict(run.rows(_HOST_CALLS, parameters, ranks=[rank]))
    next_names = timeline.events["name"].take(pc.index_in(pa.array(ends), timeline.events["start_ns"])).to_pylist()
    return [
        api.IdleGap(
            start_ns=start,
            duration_ns=end - start,
            reason=list(reasons)[reason],
            host_call=host_calls.get(start, ""),
            next_name=next_name,
        )
        for start, end, reason, next_name in zip(starts.tolist(), ends.tolist(), main_reasons, next_names, strict=True)
    ]


CALCULATOR = Calculator("ExplainIdle", explain_idle)
