"""What a rule is, what it is given and what it reports."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from npuscope.model.replay.sources import COMPUTE_AND_IDLE, Source
from npuscope.model.steps.grids import Grid, Steps
from npuscope.store.run_data import RunData
from npuscope.v1.diagnosis_pb2 import CauseKind


@dataclass(frozen=True)
class Need:
    """Input without which a rule cannot check a rank."""

    # Its key under `needs` in phrases.yaml, or in the rule's own file.
    name: str
    ranks: Callable[[RunData], Collection[int]]


@dataclass(frozen=True)
class Context:
    run: RunData
    steps: Steps
    # The ranks that have all that the rule needs.
    ranks: Sequence[int]
    thresholds: Mapping[str, float]


@dataclass(frozen=True)
class Example:
    """One instance of a problem. Times and counts are per step."""

    name: str
    detail: str = ""
    duration_ns: float | None = None
    call_count: float | None = None
    rank: int | None = None
    # Either of these leads to the user's file and line: when the host call began, or when the kernel did.
    host_start_ns: int | None = None
    device_start_ns: int | None = None


@dataclass(frozen=True)
class Observation:
    """One problem, on all the ranks that have it. One without ranks is dropped."""

    ranks: Sequence[int]
    # Numbers for the summary, by names that end in their unit.
    figures: Mapping[str, float]
    # What the remedy would save each rank in each step, on its own. None where there is nothing to win.
    savings_ns: Grid | None = None
    # The key under `summaries` in the rule's file.
    variant: str = "default"
    # Keys under `suggestions`; by default, all of them.
    suggestions: Sequence[str] | None = None
    # Text for the summary.
    words: Mapping[str, str] = field(default_factory=dict)
    examples: Sequence[Example] = ()
    # It only reflects a wait for another rank.
    is_symptom: bool = False
    # It is shown even if it wins under 1% of a step.
    is_prominent: bool = False
    # Where in a rank's step the savings come from. None if they are already what the job's step would gain.
    source: Source | None = COMPUTE_AND_IDLE


@dataclass(frozen=True)
class Rule:
    """It is named for the module of `check`, which has a YAML file of the same name beside it."""

    check: Callable[[Context], Iterable[Observation]]
    needs: tuple[Need, ...] = ()
    ascend_only: bool = False
    # Without these it still runs, but can miss things.
    partly_needs: tuple[Need, ...] = ()
    # What the diagnosis calls the same fault. A finding on the ranks of such a cause becomes its evidence.
    cause_kinds: tuple[CauseKind.ValueType, ...] = ()
