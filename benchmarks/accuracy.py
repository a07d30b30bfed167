"""Scores the diagnosis on simulated jobs with planted faults, for each kind of job.

Each job is written as text captures, parsed and diagnosed. A fault's true gain comes from simulating the job without
it. A verdict is exactly right if it has every fault that costs 5% of a step or more, each with exactly its ranks, and
nothing else but lesser faults. Seeds from 100000 up are for reported figures: do not tune on them.

Awkward and one-per-host jobs may have no right verdict, so what counts there is that none is harmful.
"""

import argparse
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.awkward_jobs import awkward_job, one_rank_per_host_job
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope.v1.diagnosis_pb2 import CauseKind
from npuscope_parser.local import ingest
from npuscope_simulator import FaultKind, JobKind, random_job, realistic_job, simulate, write_text
from npuscope_tuner.diagnosis.diagnose import diagnose

JOBS = {kind.value: partial(realistic_job, kind) for kind in JobKind} | {
    "plain-megatron": partial(random_job, max_ranks=32),
    "wide-megatron": partial(random_job, max_ranks=256),
    "one-per-host": one_rank_per_host_job,
    "awkward": awkward_job,
}
# The cause that a fault should be given, where that has another name.
CAUSES = {
    FaultKind.SLOW_CPU: "HOST",
    FaultKind.SLOW_NETWORK: "SLOW_LINK",
    FaultKind.HOT_EXPERT: "WORKLOAD_IMBALANCE",
}
ALL_CLEAR = "No rank holds the others up."
COSTLY_SHARE = 0.05
PRICE_TOLERANCE = 0.25


class Cause(NamedTuple):
    kind: str
    ranks: tuple[int, ...]


@dataclass(frozen=True)
class Score:
    seed: int
    # Each cause's gain, as a share of the step.
    planted: dict[Cause, float]
    found: dict[Cause, float]
    total_cost: float
    is_all_clear: bool

    @property
    def costly(self):
        return {cause: gain for cause, gain in self.planted.items() if gain >= COSTLY_SHARE}

    @property
    def is_right(self):
        return self.costly.keys() <= self.found.keys() <= self.planted.keys()

    @property
    def blames_healthy_rank(self):
        culprits = {rank for cause in self.planted for rank in cause.ranks}
        return any(rank not in culprits for cause in self.found for rank in cause.ranks)

    @property
    def is_false_all_clear(self):
        return self.is_all_clear and self.total_cost >= COSTLY_SHARE

    @property
    def price_errors(self):
        return [abs(self.found[cause] / gain - 1) for cause, gain in self.costly.items() if cause in self.found]

    @property
    def failures(self):
        checks = {
            "wrong": not self.is_right,
            "blames a healthy rank": self.blames_healthy_rank,
            "false all-clear": self.is_false_all_clear,
            "mispriced": any(error > PRICE_TOLERANCE for error in self.price_errors),
        }
        return [name for name, has_failed in checks.items() if has_failed]


def planted_causes(timeline):
    job, gains = timeline.job, {}
    for fault in job.faults:
        ranks = job.culprits(fault)
        is_unseen = set(ranks).isdisjoint(job.captured_ranks) and fault.kind is not FaultKind.SLOW_LINK
        kind = "UNPROFILED_RANK" if is_unseen else CAUSES.get(fault.kind, fault.kind.name)
        gains[Cause(kind, ranks)] = timeline.gain_ns(fault) / timeline.mean_step_ns
    return gains


def found_causes(timeline, diagnosis):
    job, step_ns = timeline.job, timeline.mean_step_ns
    # Without step markers, the diagnosis may count the whole capture as one step.
    steps_per_price = 1 if job.step_markers else max(round(diagnosis.replay.measured_step_ns / step_ns), 1)
    gains = {}
    for cause in diagnosis.causes:
        kind = CauseKind.Name(cause.kind).removeprefix("CAUSE_KIND_")
        gains[Cause(kind, tuple(cause.ranks))] = cause.recoverable_ns / steps_per_price / step_ns
    return gains


def has_uneven_tokens(timeline):
    """Whether the everyday spread of sequence lengths costs enough that a verdict may name it."""
    job = timeline.job
    return job.token_spread and simulate(replace(job, token_spread=0)).mean_step_ns < 0.99 * timeline.mean_step_ns


def whole_diagnosis(run):
    diagnosis = diagnose(run)
    # A crash names no cause either, and must not pass for the verdict on a healthy job.
    assert not any("crashed" in each.reason for each in diagnosis.skipped), diagnosis.skipped
    return diagnosis


def diagnose_captures(timeline, folder):
    write_text(timeline, folder / "job")
    with closing(Store(StoreSettings(folder / "store"))) as store:
        return whole_diagnosis(store.open_run(ingest(store, folder / "job").run))


def score(seed, timeline, diagnosis):
    planted, found = planted_causes(timeline), found_causes(timeline, diagnosis)
    uneven_work = [cause for cause in found if cause.kind == "WORKLOAD_IMBALANCE"]
    is_planted = any(cause.kind == "WORKLOAD_IMBALANCE" for cause in planted)
    if uneven_work and not is_planted and has_uneven_tokens(timeline):
        found = {cause: gain for cause, gain in found.items() if cause not in uneven_work}
    total_cost = 1 - timeline.healthy_step_ns / timeline.mean_step_ns
    is_all_clear = not diagnosis.causes and diagnosis.summary.startswith(ALL_CLEAR)
    return Score(seed, planted, found, total_cost, is_all_clear)


def judge(kind, seed):
    timeline = simulate(JOBS[kind](seed))
    with tempfile.TemporaryDirectory() as folder:
        return score(seed, timeline, diagnose_captures(timeline, Path(folder)))


def describe(causes):
    def ranks_of(cause):
        is_run = len(cause.ranks) > 2 and cause.ranks[-1] - cause.ranks[0] + 1 == len(cause.ranks)
        return f"{cause.ranks[0]}-{cause.ranks[-1]}" if is_run else ",".join(map(str, cause.ranks))

    return "; ".join(f"{cause.kind} {ranks_of(cause)} {gain:.0%}" for cause, gain in causes.items()) or "nothing"


def print_failure(kind, each):
    verdict = f"planted {describe(each.planted)}, found {describe(each.found)}"
    print(f"{kind} {each.seed}: {', '.join(each.failures)}: {verdict}"[:300], flush=True)


def print_table(scores_by_kind):
    print("\n| Kind | Jobs | Exactly right | Healthy rank blamed | False all-clear | Healthy and cleared ", end="")
    print("| Price within 25% | Median price error |\n" + "|---" * 8 + "|")
    everything = [each for scores in scores_by_kind.values() for each in scores]
    for kind, scores in (scores_by_kind | {"all": everything}).items():
        errors = [error for each in scores for error in each.price_errors]
        cells = (
            kind,
            len(scores),
            tally([each.is_right for each in scores if each.costly]),
            sum(each.blames_healthy_rank for each in scores),
            sum(each.is_false_all_clear for each in scores),
            tally([each.is_all_clear for each in scores if not each.planted]),
            tally([error <= PRICE_TOLERANCE for error in errors]),
            f"{statistics.median(errors):.1%}" if errors else "",
        )
        print("|", " | ".join(map(str, cells)), "|")


def tally(outcomes):
    return f"{sum(outcomes)} of {len(outcomes)}"


def explain(kind, seed, folder):
    """Keeps one job's captures and store, and prints the job with its whole diagnosis."""
    timeline = simulate(JOBS[kind](seed))
    diagnosis = diagnose_captures(timeline, folder)
    print(timeline.job, f"A step takes {timeline.mean_step_ns} ns.", diagnosis, sep="\n\n")
    print_failure(kind, score(seed, timeline, diagnosis))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kinds", nargs="+", choices=list(JOBS), default=[kind.value for kind in JobKind])
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=50, help="of each kind")
    parser.add_argument("--workers", type=int, help="one for each core by default")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="run only the first job, here, and explain it")
    options = parser.parse_args()
    if options.keep:
        explain(options.kinds[0], options.first_seed, options.keep)
        return
    seeds = range(options.first_seed, options.first_seed + options.jobs)
    scores_by_kind = {kind: [] for kind in options.kinds}
    with ProcessPoolExecutor(options.workers) as pool:
        for kind, scores in scores_by_kind.items():
            for each in pool.map(partial(judge, kind), seeds):
                scores.append(each)
                if each.failures:
                    print_failure(kind, each)
    print_table(scores_by_kind)
    print("\nTo look into one job: python -m benchmarks.accuracy --kinds KIND --first-seed SEED --keep FOLDER")


if __name__ == "__main__":
    main()
