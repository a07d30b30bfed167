"""The benchmarks' inputs. Each is built once, in another process, so that the measuring one stays small."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.measuring import NPUSCOPE

SHARED = Path(__file__).parents[2] / "shared"
_WIDE_JOB = "--dp 32 --tp 2 --pp 4 --counters-per-kernel 13 --fault slow-compute:77"
_NINE_RANKS_IN_TEN = ",".join(str(rank) for rank in range(256) if rank % 10)


def _copied(name, target):
    shutil.copytree(SHARED / "data" / name, target, copy_function=shutil.copyfile)
    for path in [target, *target.rglob("*")]:
        path.chmod(0o750 if path.is_dir() else 0o640)


def _tiled(steps, target):
    source = SHARED / "data" / "text-level2" / "rank0_ascend_pt"
    subprocess.run([sys.executable, SHARED / "tools" / "tile.py", source, target / source.name, str(steps)], check=True)


def _simulated(options, target):
    subprocess.run([NPUSCOPE, "simulate", target, *options.split()], check=True, capture_output=True)


INPUTS = {
    "small": partial(_copied, "text-level2"),
    "deep": partial(_tiled, 100),
    "deep-x10": partial(_tiled, 1000),
    "wide": partial(_simulated, f"{_WIDE_JOB} --steps 2"),
    "long": partial(_simulated, f"{_WIDE_JOB} --steps 20 --uncaptured {_NINE_RANKS_IN_TEN}"),
}


def build_input(name, work):
    target, unfinished = work / name, work / f"{name}.unfinished"
    if not target.exists():
        shutil.rmtree(unfinished, ignore_errors=True)
        INPUTS[name](unfinished)
        unfinished.rename(target)
    return target


def folder_megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
