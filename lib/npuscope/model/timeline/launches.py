"""The pace at which each rank's host launches its ops.

While a device waits for a straggler, its host runs ahead, and the device then shows no idle time. Once the straggler
is mended, that host may set the pace. So the replay follows each host too, where launches were recorded.
"""

from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import Flags, Ids, Values, group_min
from npuscope.model.collectives.ops import Ops
from npuscope.model.timeline.events import ISSUE, Timeline

# An op on an idle device starts at most this long after its launch.
_LAUNCH_LATENCY_NS = 100_000


@dataclass(frozen=True, eq=False)
class Launches:
    """One value per issue whose launch is known, by member and time."""

    event: Ids
    # The host's work since the launch before it; 0 for a member's first.
    work: Values
    # How long the op was queued before it started.
    queued: Values
    # Whether the device had reached the event before by then. The host may have been waiting for the device.
    is_in_step: Flags


def find_launches(ops: Ops, timeline: Timeline) -> Launches:
    event = np.flatnonzero((timeline.event_type == ISSUE) & ~np.isnan(ops.queued[timeline.op]))
    op, member = timeline.op[event], timeline.member[event]
    apart = member * (np.nanmax(ops.launching, initial=0) + 1)
    # Ops of different streams can start in another order than they were launched in.
    work = np.diff(np.maximum.accumulate(ops.launching[op] + apart), prepend=0)
    latency = np.minimum(group_min(member, ops.queued[op]), _LAUNCH_LATENCY_NS)
    queued = ops.queued[op] - latency[member]
    is_in_step = timeline.time[event] - queued >= timeline.time[event - 1]
    return Launches(event, np.where(np.diff(member, prepend=-1) == 0, work, 0), queued, is_in_step)
