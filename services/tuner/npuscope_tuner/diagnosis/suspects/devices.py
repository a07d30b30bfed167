"""Devices that take longer than their peers over the same work."""

import numpy as np

from npuscope.model.arrays import Values, group_ids, group_max, group_median, group_sum, ratio, row_means
from npuscope.model.collectives.fused import COMPUTING_TYPES
from npuscope.model.job import Job
from npuscope.model.replay.balance import mean_compute_per_step
from npuscope.model.replay.replayer import Saving
from npuscope.model.topology.hosts import runs_on_cpus
from npuscope.v1 import diagnosis_pb2 as api
from npuscope_tuner.diagnosis.evidence.device_speeds import DeviceSpeeds
from npuscope_tuner.diagnosis.evidence.kernel_gaps import kernel_gaps
from npuscope_tuner.diagnosis.prose import sentence
from npuscope_tuner.diagnosis.suspects.suspect import Suspect

# A device that is proven to be this much slower is reported even while it costs little.
_FAULTY_EXCESS = 0.15
# The share of a fused kernel that is taken for compute, where no group without a slow device shows it.
_FUSED_COMPUTE_RATIO = 0.6


def healthy_compute(job: Job, speeds: DeviceSpeeds) -> Values:
    """Per event: its segment's compute if no device were slow."""
    timeline, stage = job.timeline, job.peers.stage
    slowness = speeds.slowness.ravel()[job.cell]
    # A fault can spare attention, whose kernels were not compared.
    attention = group_sum(timeline.member, timeline.attention)
    attention_excess = (
        ratio(attention, group_median(stage, np.where(speeds.is_slow, np.nan, attention))[stage], np.inf) - 1
    )
    is_spared = (attention_excess < (row_means(speeds.slowness) - 1) / 4) & ~speeds.like.has_other_work
    spared = np.where(is_spared[timeline.member], timeline.attention, 0)
    return np.asarray((timeline.compute - spared) / slowness + spared)


def device_suspects(job: Job, speeds: DeviceSpeeds) -> list[Suspect]:
    is_slow = speeds.is_slow
    if not is_slow.any():
        return []
    mended = healthy_compute(job, speeds)
    observed, expected = (mean_compute_per_step(job, each, is_slow) for each in (job.timeline.compute, mended))
    ranks, slowness = job.members.ranks[is_slow].tolist(), speeds.slowness[is_slow]
    excess = float(slowness.mean()) - 1
    has_shapes = not np.isnan(speeds.like.slowness[is_slow]).all()
    is_proven = bool(speeds.is_proven[is_slow].all())
    evidence = [sentence("same_shapes" if has_shapes else "same_samples" if is_proven else "no_shapes")]
    if (slow_count := int((slowness.max(axis=0) - 1 > excess / 2).sum())) < slowness.shape[1]:
        evidence.append(sentence("passing", count=slow_count, total=slowness.shape[1], excess=slowness.max() - 1))
    in_same_stage = np.isin(job.peers.stage, job.peers.stage[is_slow]) & ~is_slow
    suspect = Suspect(
        api.CAUSE_KIND_SLOW_COMPUTE,
        ranks,
        Saving(local=job.timeline.compute - mended, transfer=_saving_in_fused_kernels(job, speeds)),
        sentence("slow_compute", ranks=ranks, excess=excess, observed_ns=observed, expected_ns=expected),
        observed,
        expected,
        kernel_gaps(job, is_slow, in_same_stage if in_same_stage.any() else ~is_slow).largest,
        evidence,
        is_faulty=is_proven and not runs_on_cpus(job.run) and bool((row_means(slowness) > 1 + _FAULTY_EXCESS).all()),
    )
    return [suspect]


def _saving_in_fused_kernels(job: Job, speeds: DeviceSpeeds) -> Values:
    """Per op. A matrix product that is fused with a collective lasts as long on all members as on the slowest."""
    ops, peers, instance = job.ops, job.peers, job.instances.instance
    computes = ops.has_type(*COMPUTING_TYPES)
    if not computes.any():
        return np.zeros(len(ops))
    slowness = group_max(instance, speeds.slowness[ops.member, peers.iteration])[instance]
    same_op = group_ids(peers.position, peers.iteration)
    usual = group_median(same_op, np.where(slowness == 1, job.transfer, np.nan))[same_op]
    guess = job.transfer / (1 + _FUSED_COMPUTE_RATIO * (slowness - 1))
    mended = np.clip(np.where(np.isnan(usual), guess, usual), job.transfer / slowness, job.transfer)
    return np.asarray(np.where(computes, job.transfer - mended, 0))
