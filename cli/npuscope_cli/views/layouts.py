"""The tables that each view prints. labels.toml has their titles and headers in Chinese."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Section:
    title: str
    # The repeated field that holds the rows; `a.b` gives each b within each a. Empty for the response itself.
    rows: str
    # From header to field, which `a.b` finds within a message. A column without any value is left out.
    columns: Mapping[str, str]


_RANK_STEP = {"Rank": "rank", "Step": "step"}
_RECORD = {**_RANK_STEP, "Group": "group_key", "Op": "op_name"}
_TIME_SPLIT = {
    "Elapsed": "elapsed_ns",
    "Transit": "times.transit_ns",
    "Wait": "times.wait_ns",
    "Of it, sync": "times.synchronization_ns",
    "Idle": "times.idle_ns",
}
_TRAFFIC = {
    "Transport": "transport",
    "Size": "size_bytes",
    "Time": "duration_ns",
    "GB/s": "gigabytes_per_second",
    "Of nominal": "utilization_ratio",
    "Large packets": "large_packet_ratio",
}
_EVENT = {"Step": "step", "Name": "name", "Duration": "duration_ns", "Serial": "serial_ns"}
_STEP_TIMES = {"Compute": "computing_ns", "Communication": "communication_ns", "Exposed": "exposed_communication_ns"}

SECTIONS = {
    "ListSteps": [
        Section(
            "Steps",
            "steps",
            {**_RANK_STEP, "Length": "length_ns", **_STEP_TIMES, "Idle": "idle_ns", "Of it, lead-in": "lead_in_ns"},
        )
    ],
    "ListCommunication": [
        Section("Communication time", "records", {**_RECORD, "Ops": "op_count", **_TIME_SPLIT}),
        Section("Traffic", "records.traffic", _RECORD | _TRAFFIC),
    ],
    "ListLinks": [
        Section(
            "Links",
            "links",
            {"Rank": "rank", "Peer": "peer_rank", "Unmapped peer": "unmapped_peer", "Type": "op_type"}
            | _RECORD
            | _TRAFFIC,
        )
    ],
    "ListGroups": [
        Section(
            "Groups",
            "groups",
            {"Group": "group_key", "Role": "role", "Ranks": "ranks", "Declared": "declared"}
            | {"Collectives": "collective_count", "Point-to-point": "point_to_point_count"},
        )
    ],
    "FindSlowRanks": [
        Section("Ranks", "ranks", {"Rank": "rank", "Causes": "causes", "Waits for": "waits_for_ranks", **_TIME_SPLIT})
    ],
    "FindSlowLinks": [
        Section(
            "Slow links",
            "slow_links",
            {"Ranks": "ranks", "Transport": "transport", "GB/s": "gigabytes_per_second"}
            | {"Like links": "expected_gigabytes_per_second", "Suggestion": "suggestion"},
        ),
        Section(
            "Transports",
            "transports",
            {**_TRAFFIC, "Links": "link_count", "Of all time": "time_ratio", "Suggestions": "suggestions"},
        ),
    ],
    "GetCriticalPath": [
        Section(
            "Critical path",
            "",
            {"Rank": "rank", "Compute": "compute_ns", "Communication": "communication_ns", "Gaps": "gap_ns"},
        ),
        Section("Its top communication ops", "top_ops", _EVENT),
    ],
    "GetParallelStrategy": [
        Section("Parallel strategy", "", {"Mode": "mode"}),
        Section("Stages", "stages", {"Stage": "stage", "Ranks": "ranks"}),
        Section("Places", "places", {"Rank": "rank"} | {axis: axis for axis in ("dp", "tp", "pp", "cp", "ep")}),
        Section(
            "Checks", "checks", {"Measure": "description", "Value": "value", "Limit": "limit", "Exceeded": "exceeded"}
        ),
    ],
    "ListParallelTimes": [
        Section(
            "Parallel times",
            "times",
            {**_RANK_STEP, **_STEP_TIMES, "Of it, bubble": "bubble_ns", "Intervals": "interval_ns"}
            | {"Stage": "stage_ns", "Ops": "op_count"},
        )
    ],
    "ListIterations": [
        Section(
            "Iterations",
            "iterations",
            {"Rank": "rank", "Model": "model_id", "Iteration": "iteration", "Length": "duration_ns"}
            | {"Compute": "compute_ns", "Communication": "communication_ns", "Stage": "stage_ns", "Tail": "tail_ns"},
        ),
        Section("Communication ratio", "ratios", {"Rank": "rank", "Model": "model_id", "Ratio": "communication_ratio"}),
    ],
    "ListHotspots": [
        Section(
            "Hotspots",
            "hotspots",
            {"Name": "name", "Detail": "detail", "Calls": "call_count", "Total": "total_ns", "Share": "share_ratio"}
            | {"Mean": "mean_ns", "Least": "least_rank_ns", "On rank": "least_rank", "Median": "median_rank_ns"}
            | {"Most": "most_rank_ns", "On rank ": "most_rank"},
        )
    ],
    "ExplainIdle": [
        Section(
            "Idle time",
            "ranks",
            {"Rank": "rank", "Idle": "idle_ns", "Before first kernel": "lead_in_ns", "Free": "free_ns"}
            | {"During fetches": "dataloader_ns", "During GC": "gc_ns"},
        ),
        Section("Why rank {rank} idles", "shares", {"Reason": "reason", "Time": "duration_ns", "Share": "share_ratio"}),
        Section(
            "Its longest gaps",
            "gaps",
            {"Duration": "duration_ns", "Reason": "reason", "Host call": "host_call", "Next on device": "next_name"},
        ),
    ],
    "ListOverlaps": [
        Section(
            "Overlap per rank and step",
            "overlaps",
            {"Role": "role", "Ranks": "rank_count", "Communication": "communication_ns", "Exposed": "exposed_ns"}
            | {"Hidden": "hidden_ratio", "Exposed, of step": "exposed_step_ratio", "Most on rank": "most_exposed_rank"},
        )
    ],
    "ListExpertLoads": [
        Section(
            "Expert groups",
            "groups",
            {"Group": "group_key", "Spread": "spread_count", "Most over mean": "imbalance", "Busiest": "busiest_rank"},
        ),
        Section(
            "Loads",
            "groups.loads",
            {"Group": "group_key", "Rank": "rank", "Tokens": "token_count", "Time": "duration_ns"},
        ),
    ],
    "GetClockOffsets": [
        Section("Clocks", "offsets", {"Rank": "rank", "Ahead by": "offset_ns", "Of rank": "reference_rank"})
    ],
}
