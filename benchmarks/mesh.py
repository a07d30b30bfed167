"""The mesh's benchmarks: python -m benchmarks.mesh [speed] [crowd] [footprint] [faults] [--work DIR]"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.inputs import build_input, folder_megabytes
from benchmarks.measuring import NPUSCOPE, measure
from npuscope.client import Client
from npuscope.v1.nodes_pb2 import HeartbeatRequest, NodeStatus
from npuscope_collector.once import collect_once
from npuscope_collector.settings import CollectorSettings
from npuscope_simulator import Job, simulate, write_text
from tests.support.faults import ship_under_faults
from tests.support.mesh import Command
from tests.support.waiting import wait_for

CROWD = 200
WORKERS_START_S = 3
IDLE_S = 20


@contextmanager
def fresh_server(work):
    with tempfile.TemporaryDirectory(dir=work) as name:
        options = ["--listen", "127.0.0.1:0", "--data-dir", Path(name, "store")]
        with closing(Command(Path(name, "server.log"), "serve", "all", *options)) as server:
            assert server.address
            time.sleep(WORKERS_START_S)
            yield server


def speed(work, arguments):
    """Shipping, parsing and the report through a running mesh, against a local analysis. Both stores start empty."""
    for name in arguments.inputs:
        folder, local, remote = build_input(name, work), [], []
        for _ in range(arguments.repeats):
            with tempfile.TemporaryDirectory(dir=work) as store:
                local.append(measure([NPUSCOPE, "analyze", folder, "--json", "--data-dir", store]).seconds)
            with fresh_server(work) as server:
                remote.append(measure([NPUSCOPE, "analyze", folder, "--json", "--server", server.address]).seconds)
        local_s, remote_s = statistics.median(local), statistics.median(remote)
        print(f"{name}: local {local_s:.2f} s, mesh {remote_s:.2f} s, ratio {remote_s / local_s:.2f}")


def crowd(work, _):
    """Collectors are threads here, each with a connection of its own. All ship one rank at the same moment."""
    with fresh_server(work) as server, tempfile.TemporaryDirectory(dir=work) as name:
        captures = write_text(simulate(Job(dp=CROWD // 2, tp=2, pp=1, steps=2, micro_batches=1)), Path(name))
        address, connected = server.address, threading.Barrier(CROWD)

        def collector(rank):
            node = f"node{rank}"
            with Client.connect(address) as client:
                client.agent.Heartbeat(HeartbeatRequest(status=NodeStatus(name=node)))
                connected.wait(120)
                collect_once(client, captures[rank], CollectorSettings([], node, run="crowd"), lambda *_: None)

        started = time.perf_counter()
        with ThreadPoolExecutor(CROWD) as pool:
            list(pool.map(collector, captures))
        seconds = time.perf_counter() - started
        calls = {key[1:]: count for key, count in server.metrics().items() if key[0] == "npuscope_rpcs_total"}
        failed = sum(count for (code, _), count in calls.items() if code != "OK")
        with Client.connect(address) as client:
            ranks, nodes = [run.rank_count for run in client.runs()], len(client.collectors())
    print(f"crowd: {nodes} collectors, runs of {ranks} ranks, {seconds:.1f} s, {failed:.0f} failed calls")
    if failed or ranks != [CROWD]:
        sys.exit("the crowd caused errors")


def footprint(work, _):
    """A watching collector ships a 1 GB capture that does not compress, then idles beside 64 shipped ones."""
    with fresh_server(work) as server, tempfile.TemporaryDirectory(dir=work) as name:
        watched = Path(name, "watched")
        captures = write_text(simulate(Job(dp=32, tp=2, pp=1, steps=2, micro_batches=1)), watched)
        with (captures[0] / "ASCEND_PROFILER_OUTPUT" / "memory_record.csv").open("wb") as file:
            file.writelines([random.Random(0).randbytes(10**7)] * 100)
        options = ["--server", server.address, "--data-dir", Path(name, "state")]
        with closing(Command(Path(name, "collector.log"), "collect", watched, *options)) as collector:
            wait_for(lambda: len(collector.events("shipped")) == len(captures), timeout_s=600)
            process = Path(f"/proc/{collector.popen.pid}")
            before_s = _cpu_seconds(process)
            time.sleep(IDLE_S)
            idle_share = (_cpu_seconds(process) - before_s) / IDLE_S
            peak_mb = int((process / "status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
        print(
            f"footprint: {folder_megabytes(watched):.0f} MB shipped, peak {peak_mb:.0f} MB, idle {idle_share:.2%} CPU"
        )


def _cpu_seconds(process):
    user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def faults(work, arguments):
    with tempfile.TemporaryDirectory(dir=work) as name:
        ordeal = ship_under_faults(Path(name), collector_count=8, fault_count=56, seed=arguments.seed)
    is_once, is_same = ordeal.stored == ordeal.made, ordeal.report == ordeal.undisturbed_report
    print(f"faults: {dict(ordeal.faults)}; {len(ordeal.made)} captures, each once: {is_once}; same report: {is_same}")
    if not (is_once and is_same):
        sys.exit("the faults changed the outcome")


def main():
    benchmarks = {benchmark.__name__: benchmark for benchmark in (speed, crowd, footprint, faults)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(benchmarks), help="all by default")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "npuscope-benchmarks"))
    parser.add_argument("--inputs", nargs="+", default=["small", "deep", "wide"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for name in arguments.names:
        benchmarks[name](arguments.work.absolute(), arguments)


if __name__ == "__main__":
    main()
