"""Holds the rules' prices against planted faults.

Each job has one fault that a rule finds, on one rank, on a few or on all, and some jobs lack a quarter of their
captures. The true gain comes from simulating the job without the fault. Seeds from 100000 up are for reported figures.
"""

import argparse
import random
import statistics
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope.v1.advisor_pb2 import AdviseRequest
from npuscope_advisor.advice import advise
from npuscope_parser.local import ingest
from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text
from npuscope_simulator.job import GradientSync

# Each fault's kind, whether it slows every launch, and the rules that can find it.
FAULTS = {
    "garbage collection": (FaultKind.GC, False, ["gc-pauses"]),
    "data loading": (FaultKind.DATALOADER, False, ["slow-dataloader"]),
    "host stall": (FaultKind.HOST, False, ["host-stall", "late-first-kernel"]),
    "slow launches": (FaultKind.HOST, True, ["host-bound", "host-stall", "late-first-kernel"]),
}
SHAPES = [(4, 1, 1), (2, 2, 1), (4, 2, 1), (2, 1, 2), (2, 2, 2), (1, 2, 4), (2, 1, 4)]
# Slow launches leave gaps of every length. Each rule must price its part, however small.
THRESHOLDS = {f"{rule}.step_ratio": 0.001 for rule in ("host-bound", "host-stall", "late-first-kernel")}
PRICE_TOLERANCE = 0.25


def faulty_job(seed, name):
    draw = random.Random(seed)
    (dp, tp, pp), (kind, spread, _) = draw.choice(SHAPES), FAULTS[name]
    ranks = range(dp * tp * pp)
    faulty = tuple(sorted(draw.sample(ranks, draw.choice([1, 1, 2, len(ranks)]))))
    lost = draw.sample(ranks, len(ranks) // 4) if draw.random() < 0.25 else []
    return Job(
        dp=dp,
        tp=tp,
        pp=pp,
        steps=2,
        micro_batches=draw.choice([2, 4]),
        layers=1,
        seed=seed,
        gradient_sync=draw.choice(list(GradientSync)),
        counters_per_kernel=0,
        faults=(Fault(kind, faulty, draw.uniform(0.15, 0.4), spread=spread),),
        uncaptured=tuple(rank for rank in lost if rank not in faulty or len(faulty) == len(ranks)),
    )


def judge(job, rules, store, folder):
    """The rules' price over the true gain; None if they are silent. Each of them prices other gaps, so they add up."""
    (fault,), timeline = job.faults, simulate(job)
    write_text(timeline, folder)
    advice = advise(store.open_run(ingest(store, folder).run), AdviseRequest(select=rules, thresholds=THRESHOLDS))
    gains = [finding.recoverable_ns for finding in (*advice.findings, *advice.minor_findings)]
    return sum(gains) / timeline.gain_ns(fault) if gains else None


def print_table(ratios_by_fault):
    print("\n| Fault | Jobs | Found | Price within 25% | Over 25% too high | Median price error |\n" + "|---" * 6 + "|")
    everything = [ratio for ratios in ratios_by_fault.values() for ratio in ratios]
    for name, ratios in (ratios_by_fault | {"all": everything}).items():
        errors = [ratio - 1 for ratio in ratios if ratio is not None]
        cells = (
            name,
            len(ratios),
            len(errors),
            sum(abs(error) <= PRICE_TOLERANCE for error in errors),
            sum(error > PRICE_TOLERANCE for error in errors),
            f"{statistics.median(map(abs, errors)):.1%}" if errors else "",
        )
        print("|", " | ".join(map(str, cells)), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=60)
    options, ratios_by_fault = parser.parse_args(), defaultdict(list)
    for seed in range(options.first_seed, options.first_seed + options.jobs):
        name = list(FAULTS)[seed % len(FAULTS)]
        job = faulty_job(seed, name)
        with tempfile.TemporaryDirectory() as folder, closing(Store(StoreSettings(Path(folder, "store")))) as store:
            ratio = judge(job, FAULTS[name][2], store, Path(folder, "job"))
        ratios_by_fault[name].append(ratio)
        if ratio is None or abs(ratio - 1) > PRICE_TOLERANCE:
            verdict = "silent" if ratio is None else f"{ratio:.2f} of the true gain"
            shape = f"dp {job.dp}, tp {job.tp}, pp {job.pp}, ranks {job.faults[0].ranks}, uncaptured {job.uncaptured}"
            print(f"{seed} {name}: {verdict}: {shape}", flush=True)
    print_table(ratios_by_fault)


if __name__ == "__main__":
    main()
