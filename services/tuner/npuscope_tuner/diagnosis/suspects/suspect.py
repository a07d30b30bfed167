"""What a suspect is."""

from collections.abc import Sequence
from dataclasses import dataclass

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
