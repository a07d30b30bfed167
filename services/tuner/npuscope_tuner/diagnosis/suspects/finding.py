"""The order in which suspects are looked for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from npuscope.model.arrays import Flags, group_max
from npuscope.model.job import Job
from npuscope.model.links import SlowLink
from npuscope.model.replay.replayer import Saving
from npuscope_tuner.diagnosis.evidence.device_speeds import measure_devices
from npuscope_tuner.diagnosis.suspects.devices import device_suspects, healthy_compute
from npuscope_tuner.diagnosis.suspects.experts import evenly_routed, expert_suspects, measure_experts
from npuscope_tuner.diagnosis.suspects.idle import idle_suspects
from npuscope_tuner.diagnosis.suspects.links import link_suspects
from npuscope_tuner.diagnosis.suspects.suspect import Suspect
from npuscope_tuner.diagnosis.suspects.unlogged_links import Channels, unlogged_link_suspects
from npuscope_tuner.diagnosis.suspects.unprofiled import with_unprofiled_suspects
from npuscope_tuner.diagnosis.suspects.work import stage_suspects, uneven_work_suspects

# Another suspect explains an op's length if it would take this share off it.
_EXPLAINED_RATIO = 0.1


def find_suspects(job: Job, slow_links: Sequence[SlowLink], channels: Channels) -> list[Suspect]:
    of_compute = _compute_suspects(job)
    unlogged = unlogged_link_suspects(job, channels, _is_explained(job, of_compute))
    of_links = _with_unlogged(link_suspects(job, slow_links), unlogged)
    return with_unprofiled_suspects(job, of_compute + idle_suspects(job) + of_links)


def _compute_suspects(job: Job) -> list[Suspect]:
    """Each kind is measured on the compute that would be left if those before it were mended."""
    speeds = measure_devices(job)
    with_healthy_devices = healthy_compute(job, speeds)
    experts = measure_experts(job, with_healthy_devices)
    with_even_routing = evenly_routed(job, experts, with_healthy_devices)
    return [
        *device_suspects(job, speeds),
        *expert_suspects(job, experts, with_healthy_devices),
        *uneven_work_suspects(job, speeds, experts, with_even_routing),
        *stage_suspects(job, with_even_routing),
    ]


def _with_unlogged(logged: list[Suspect], unlogged: list[Suspect]) -> list[Suspect]:
    """A slow link that was measured also stretches the fused kernels that use it, whose transfers are not recorded."""
    if logged and unlogged and set(unlogged[0].ranks) <= set(logged[0].ranks):
        return [replace(logged[0], saving=logged[0].saving + unlogged[0].saving), *logged[1:]]
    return logged + unlogged


def _is_explained(job: Job, suspects: list[Suspect]) -> Flags:
    """Per op."""
    saved = sum((suspect.saving for suspect in suspects), Saving()).transfer
    instance = job.instances.instance
    return np.asarray(group_max(instance, saved - _EXPLAINED_RATIO * job.transfer)[instance] > 0)
