"""Fuzzes the raw decoder. harness.py says how to run it."""

from tests.fuzz import harness

with harness.instrumented():
    from npuscope_simulator import write_raw
    from tests.fuzz.captures import SHARED_DATA, Seed, attempts, files_of, simulated
    from tests.support.raw_captures import without_exports


def prepare(work):
    seeds = [
        simulated(write_raw, work / "level1"),
        simulated(write_raw, work / "level0", level=0),
        simulated(write_raw, work / "pipeline", dp=1, pp=2),
        simulated(write_raw, work / "unmarked", step_markers=False),
    ]
    if SHARED_DATA.is_dir():
        for name in ("raw-310b", "raw-level1", "raw-synthetic-hccl"):
            seeds.append(Seed(files_of(without_exports(SHARED_DATA / name, work / name)), {}))
    return attempts(seeds, work)


if __name__ == "__main__":
    harness.fuzz(prepare)
