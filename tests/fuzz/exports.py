"""Fuzzes the readers of exports, and archives. harness.py says how to run it."""

import json
import sqlite3
from contextlib import closing

from tests.fuzz import harness

with harness.instrumented():
    from npuscope_simulator import write_text
    from tests.fuzz.captures import SHARED_DATA, Seed, attempts, files_of, simulated

_KEPT_ROWS = 60
_EVENT_TABLES = ("CANN_API", "PYTORCH_API", "TASK", "COMMUNICATION_TASK_INFO", "CONNECTION_IDS")


def kineto(rank):
    def event(category, name, start_us, duration_us, **arguments):
        times = {"ts": 1_750_000_000_000_000 + start_us, "dur": duration_us}
        return {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1, "args": arguments} | times

    group = {"Process Group Name": "0", "Process Group Ranks": "[0, 1]", "Group size": 2, "dtype": "Float"}
    collective = group | {"Collective name": "allreduce", "In msg nelems": 8, "Out msg nelems": 8, "Seq": 1}
    events = [
        event("user_annotation", "ProfilerStep#3", 0, 900),
        event("cpu_op", "aten::mm", 5, 20),
        event("cuda_runtime", "cudaLaunchKernel", 10, 5, correlation=1),
        event("cuda_runtime", "cudaLaunchKernel", 30, 5, correlation=2),
        event("kernel", "gemm", 50, 300, device=rank, stream=7, correlation=1),
        event("kernel", "ncclDevKernel_AllReduce(x)", 400, 300, device=rank, stream=20, correlation=2, **collective),
    ]
    job = {"rank": rank, "world_size": 2, "pg_config": [{"pg_name": "0", "pg_desc": "default_pg", "ranks": [0, 1]}]}
    trace = {"schemaVersion": 1, "deviceProperties": [], "distributedInfo": job, "traceEvents": events}
    return {"worker.pt.trace.json": json.dumps(trace).encode()}


def shortened(files):
    return {name: _shortened(name, content) for name, content in files.items()}


def _shortened(name, content):
    if name.endswith(".csv"):
        return b"".join(content.splitlines(keepends=True)[:_KEPT_ROWS])
    if not name.endswith(".db"):
        return content
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.deserialize(content)
        for (table,) in database.execute("SELECT name FROM sqlite_master").fetchall():
            if table in _EVENT_TABLES:
                database.execute(f"DELETE FROM {table} WHERE rowid % 8")
        database.execute("VACUUM")
        return database.serialize()


def without(seed, *names):
    return Seed({path: content for path, content in seed.files.items() if not path.endswith(names)}, seed.healthy)


def real_seeds():
    def read(name, *left_out):
        return shortened(files_of(SHARED_DATA / name, left_out))

    return [
        Seed(read("db-level2/rank0_ascend_pt"), read("db-level2/rank1_ascend_pt")),
        Seed(read("db-level0/rank0_ascend_pt"), read("db-level0/rank1_ascend_pt")),
        Seed(read("rdma-2023/test_rank_0"), read("rdma-2023/test_rank_1")),
        Seed(read("mindspore-pipeline", "_1", "_2", "_3"), read("mindspore-pipeline", "_0", "_2", "_3")),
        Seed(read("mindspore-strategy", "_1"), read("mindspore-strategy", "_0")),
        Seed(read("msprof-export"), {}),
        Seed(read("raw-synthetic-hccl", ".slice_"), {}),
    ]


def prepare(work):
    text = simulated(write_text, work / "level1")
    seeds = [
        text,
        without(text, "trace_view.json", "profiler_metadata.json"),
        without(text, ".csv", "communication.json", "profiler_metadata.json"),
        simulated(write_text, work / "level0", level=0, step_markers=False),
        simulated(write_text, work / "pipeline", dp=1, pp=2),
        Seed(kineto(0), kineto(1)),
    ]
    return attempts(seeds + (real_seeds() if SHARED_DATA.is_dir() else []), work)


if __name__ == "__main__":
    harness.fuzz(prepare)
