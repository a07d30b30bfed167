"""What a suspect is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import group_sum
from npuscope.model.job import Job
from npuscope.model.replay.replayer import Saving
from npuscope.v1.diagnosis_pb2 import CauseKind, KernelGap
from npuscope_tuner.diagnosis.prose import Sentence

# A difference below this share of the job's time is not worth a replay.
LEAST_EXCESS_RATIO = 0.02
# The quickest ranks of a stage set its norm only if they are more than this share of it.
QUICK_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Suspect:
    kind: CauseKind.ValueType
    ranks: Sequence[int]
    # What it would take off the measured durations to behave like its peers.
    saving: Saving
    summary: Sentence
    # Per step.
    observed_ns: int | None = None
    expected_ns: int | None = None
    kernels: Sequence[KernelGap] = ()
    evidence: Sequence[Sentence] = ()
    # Whether it is a fault of the hardware, to be reported even while it costs little.
    is_faulty: bool = False
    # Whether everyday noise looks like it too, so that it must cost more to count.
    is_like_noise: bool = False


def most_saved_on_a_rank(job: Job, saving: Saving) -> float:
    """An upper bound on what a saving can win, without a replay."""
    local = group_sum(job.timeline.member, saving.local + np.zeros(len(job.timeline)))
    return float((local + group_sum(job.ops.member, saving.transfer + np.zeros(len(job.ops)))).max())
