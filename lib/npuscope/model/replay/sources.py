"""Where in a rank's step a saving comes from. A pause before the step costs more than one that a wait hides."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import Values
from npuscope.model.job import Job
from npuscope.model.timeline.events import FINISH, ISSUE

# As in the table `idle_gaps`.
_LONG_GAP_NS = 5_000_000


@dataclass(frozen=True)
class Source:
    """The times that a saving is taken from, in proportion. What the first cannot give comes from the next."""

    times: tuple[Callable[[Job], Values], ...]
    # Whether the times are per op and shorten its transfer. Otherwise they are per event of the timeline.
    is_transfer: bool = False
    # Whether the host gets quicker, so that its measured pace no longer limits the device.
    speeds_up_host: bool = True


def _idle(job: Job) -> Values:
    return job.timeline.local - job.timeline.compute


def _gaps(job: Job) -> Values:
    """The idle time that rules see: outside data fetches and collections, and while no op runs either."""
    timeline = job.timeline
    outside_ops = np.where(timeline.event_type == ISSUE, job.ops.idle_before[timeline.op], 0)
    return np.where(timeline.event_type == FINISH, timeline.other_idle, np.minimum(timeline.other_idle, outside_ops))


def _compute(job: Job) -> Values:
    """Where a rank's compute is unknown, it is somewhere in the time between its ops."""
    return np.where(job.members.has_compute[job.timeline.member], job.timeline.compute, job.timeline.local)


def _gaps_before_first_op(job: Job) -> Values:
    issues = np.flatnonzero(job.timeline.event_type == ISSUE)
    first_issues = issues[np.unique(job.cell[issues], return_index=True)[1]]
    idle = np.zeros(len(job.timeline))
    idle[first_issues] = _gaps(job)[first_issues]
    return idle


def _long_gaps(job: Job) -> Values:
    gaps = _gaps(job)
    return np.where(gaps >= _LONG_GAP_NS, gaps, 0)


def transfers_of(op_types: Collection[str], group_keys: Collection[str]) -> Source:
    """The transfers of these types in these groups, and in fused kernels: first those that no compute hides."""

    def transfers(job: Job) -> Values:
        others = {group.key for group in job.run.groups.values()} - {job.run.groups[key].key for key in group_keys}
        is_chosen = np.array([group.key not in others for group in job.ops.groups])[job.ops.group]
        return np.where(is_chosen & job.ops.has_type(*op_types), job.transfer, 0)

    def exposed(job: Job) -> Values:
        return np.asarray(transfers(job) * (1 - job.ops.compute.during / np.maximum(job.ops.duration, 1)).clip(0))

    return Source((exposed, transfers), is_transfer=True, speeds_up_host=False)


COMPUTE = Source((_compute,), speeds_up_host=False)
IDLE = Source((_gaps, _idle))
FETCHES = Source((lambda job: job.timeline.dataloader, _idle))
COLLECTIONS = Source((lambda job: job.timeline.gc, _idle))
LEAD_INS = Source((_gaps_before_first_op, _idle))
LONG_GAPS = Source((_long_gaps, _idle))
COMPUTE_AND_IDLE = Source((lambda job: job.timeline.local,))
