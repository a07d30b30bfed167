"""Scores the diagnosis on simulated jobs with planted faults.

Each job is written as text captures, parsed and diagnosed. A verdict is right if it has exactly the planted causes,
each with exactly its ranks. A price is compared with the same job simulated without that fault.

With --awkward, the jobs are those that may have no right verdict, and only the harmful verdicts are counted.
"""

import argparse
import statistics
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks.awkward_jobs import awkward_job
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope.v1.diagnosis_pb2 import CauseKind
from npuscope_parser.local import ingest
from npuscope_simulator import FaultKind, random_job, simulate, write_text
from npuscope_tuner.diagnosis.diagnose import diagnose


@dataclass(frozen=True)
class Score:
    seed: int
    rank_count: int
    planted: dict[str, list[int]]
    found: list[tuple[str, list[int]]]
    # By kind of cause, as a share of the true gain.
    price_errors: dict[str, float]
    replay_error: float

    @property
    def is_right(self):
        return sorted(self.found) == sorted(self.planted.items())


def whole_diagnosis(run):
    diagnosis = diagnose(run)
    # A crash names no cause either, and must not pass for the verdict on a healthy job.
    assert not any("crashed" in each.reason for each in diagnosis.skipped), diagnosis.skipped
    return diagnosis


def score_run(job, run):
    diagnosis = whole_diagnosis(run)
    found = [(CauseKind.Name(cause.kind).removeprefix("CAUSE_KIND_"), cause) for cause in diagnosis.causes]
    gains = {kind: cause.recoverable_ns for kind, cause in found}
    step_ns = simulate(job).mean_step_ns
    # Without step markers, the whole capture counts as one step.
    steps_per_price = 1 if job.step_markers else job.steps
    errors = {}
    for fault in job.faults:
        mended = replace(job, faults=tuple(other for other in job.faults if other is not fault))
        true_gain = step_ns - simulate(mended).mean_step_ns
        # A fault that another one hides wins nothing, so its error is measured against 1% of the step.
        errors[fault.kind.name] = abs(gains.get(fault.kind.name, 0) / steps_per_price - true_gain) / max(
            true_gain, step_ns / 100
        )
    planted = {fault.kind.name: list(job.culprits(fault)) for fault in job.faults}
    verdict = [(kind, list(cause.ranks)) for kind, cause in found]
    return Score(job.seed, job.world_size, planted, verdict, errors, diagnosis.replay.error_ratio)


def name_outcome(job, run):
    diagnosis = whole_diagnosis(run)
    culprits = {rank for fault in job.faults for rank in job.culprits(fault)}
    wrongly_named = {rank for cause in diagnosis.causes for rank in cause.ranks} - culprits
    if not job.faults:
        return "healthy, and given a cause" if diagnosis.causes else "healthy, and given none"
    if wrongly_named:
        return f"names a healthy rank that was {'not ' * wrongly_named.isdisjoint(job.captured_ranks)}captured"
    if diagnosis.causes:
        return "names no rank but culprits"
    # At Level0 the verdict adds that links were not checked, which excuses only a slow link.
    is_excused = job.level == 0 and job.faults[0].kind is FaultKind.SLOW_LINK
    is_all_clear = diagnosis.summary.startswith("No rank holds the others up.") and not is_excused
    return "false all-clear" if is_all_clear else "finds no cause, and says what it could not check"


def judge(score, job):
    with tempfile.TemporaryDirectory() as name, closing(Store(StoreSettings(Path(name) / "store"))) as store:
        write_text(simulate(job), Path(name) / "job")
        return score(job, store.open_run(ingest(store, Path(name) / "job").run))


def print_scores(scores):
    for score in scores:
        if not score.is_right:
            print(
                f"wrong: seed {score.seed}, {score.rank_count} ranks: planted {score.planted}, found {score.found}"[
                    :300
                ]
            )
    healthy = [score for score in scores if not score.planted]
    errors = [error for score in scores for error in score.price_errors.values()]
    sizes = [score.rank_count for score in scores]
    two_faults = sum(len(score.planted) > 1 for score in scores)
    print(f"{len(scores)} jobs of {min(sizes)} to {max(sizes)} ranks, {two_faults} with two faults")
    print(f"exactly right: {sum(score.is_right for score in scores)}")
    print(f"healthy jobs with a cause: {sum(bool(score.found) for score in healthy)} of {len(healthy)}")
    deciles = statistics.quantiles(errors, n=10)
    print(f"price error: median {deciles[4]:.1%}, 90th percentile {deciles[8]:.1%}")
    print(f"replay error: median {statistics.median(score.replay_error for score in scores):.2%}")
    for kind, count in sorted(Counter(kind for score in scores for kind in score.planted).items()):
        own = [score for score in scores if kind in score.planted]
        median = statistics.median(score.price_errors[kind] for score in own)
        print(f"  {kind}: {sum(score.is_right for score in own)} of {count} right, median price error {median:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=300_000)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--max-ranks", type=int, default=256)
    parser.add_argument("--awkward", action="store_true")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.jobs)
    with ProcessPoolExecutor() as pool:
        if options.awkward:
            outcomes = Counter(pool.map(partial(judge, name_outcome), map(awkward_job, seeds)))
            for outcome, count in outcomes.most_common():
                print(f"{outcome}: {count}")
        else:
            jobs = (random_job(seed, options.max_ranks) for seed in seeds)
            print_scores(list(pool.map(partial(judge, score_run), jobs)))
