"""Times `npuscope analyze` beside `msprof-analyze advisor all`, taking turns on the same inputs.

npuscope starts from an empty store each time, and msprof-analyze gets a fresh copy of the input.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.inputs import INPUTS, build_input, folder_megabytes
from benchmarks.measuring import NPUSCOPE, measure

PEER = "msprof-analyze==26.2.0"
PEER_PYTHON = "3.11"


def install_peer(folder):
    if not (folder / "bin" / "msprof-analyze").exists():
        uv = Path(sys.executable).with_name("uv")
        subprocess.run([uv, "venv", "--quiet", "--clear", "--no-project", "--python", PEER_PYTHON, folder], check=True)
        subprocess.run([uv, "pip", "install", "--quiet", "--python", folder, PEER], check=True)
    return folder / "bin" / "msprof-analyze"


def measure_ours(source):
    with tempfile.TemporaryDirectory() as scratch:
        return measure([NPUSCOPE, "analyze", source, "--data-dir", f"{scratch}/store", "--out", f"{scratch}/out"])


def measure_peer(peer, source):
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(source, Path(scratch) / "input")
        result = measure([peer, "advisor", "all", "-d", copy, "-o", f"{scratch}/out"], cwd=scratch)
        # It exits with 0 even when it fails.
        if not list(Path(scratch, "out").glob("*.html")):
            sys.exit(f"msprof-analyze wrote no report for {source}")
        return result


def summarise(results):
    return statistics.median(each.seconds for each in results), max(each.peak_megabytes for each in results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", default=["small", "deep", "wide"], help=f"of {', '.join(INPUTS)}")
    parser.add_argument("--work", type=Path, required=True, help="keeps the inputs and the peer's environment")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    peer = install_peer(options.work.absolute() / "peer")
    print("| Input | Size | npuscope | msprof-analyze | Faster by |\n|---|---|---|---|---|")
    for name in options.inputs:
        source = build_input(name, options.work.absolute())
        turns = [(measure_ours(source), measure_peer(peer, source)) for _ in range(options.repeats)]
        (our_s, our_mb), (peer_s, peer_mb) = map(summarise, zip(*turns, strict=True))
        times = f"{our_s:.2f} s, {our_mb:,.0f} MB | {peer_s:.1f} s, {peer_mb:,.0f} MB"
        print(f"| {name} | {folder_megabytes(source):,.0f} MB | {times} | {peer_s / our_s:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
