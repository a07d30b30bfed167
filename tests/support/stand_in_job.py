"""A job that behaves as torch_npu's dynamic profile does, by the source in torch_npu/profiler, at a quicker pace.

The first job on a /dev/shm makes the shared memory and the default config, and starts a monitor. The monitor copies
the config there whenever its time of change differs. After each optimizer step, a rank takes it if that time is later
than any it has seen. Each keeps a log open. Here ranks and monitor take turns in one thread.
"""

import json
import os
import socket
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from shutil import move

from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text

JOB = Job(dp=2, tp=2, pp=1, micro_batches=1, faults=(Fault(FaultKind.SLOW_COMPUTE, (2,)),))
DEFAULT_CONFIG = {"prof_dir": "./", "analyse": False, "active": 1, "start_step": 0}
STEP_S = 0.05
EXPORT_S = 0.6
DATABASES = "PROF_000001_20260101000000000_A/host/sqlite"


@dataclass
class SharedMemory:
    """One /dev/shm."""

    is_made: bool = False
    changed_s: int = 0
    config: dict | None = None


@dataclass
class StandInJob:
    folder: Path
    ranks: tuple = (0, 1, 2, 3)
    version: tuple = (7, 2, 0)
    # False for a job that has no torch.optim optimizer, or is stuck.
    is_stepping: bool = True
    is_daemon: bool = False
    memory: SharedMemory = field(default_factory=SharedMemory)
    step: int = 0
    # The config of each capture that it has begun.
    captured: list = field(default_factory=list)

    @property
    def config_file(self):
        return self.folder / "profiler_config.json"

    @contextmanager
    def running(self, *, is_killed=False):
        """A job that `is_killed` logs nothing at its end."""
        stopping = threading.Event()
        with ExitStack() as stack:
            self._launch(stack)
            thread = threading.Thread(target=self._train, args=(stopping,))
            thread.start()
            try:
                yield self
            finally:
                stopping.set()
                thread.join()
                if not is_killed:
                    log(self._monitor_logs, "Dynamic profiler process done")

    def _launch(self, stack):
        def open_log(prefix, rank):
            name = f"{prefix}dp_{socket.gethostname()}_{os.getpid()}_rank_{rank}.log"
            return stack.enter_context((self.folder / "log" / name).open("a", buffering=1))

        (self.folder / "log").mkdir(parents=True, exist_ok=True)
        self._rank_logs, self._monitor_logs = [open_log("", rank) for rank in self.ranks], []
        self._seen_s, self._pending = int(time.time()), None
        if not self.memory.is_made:
            self.memory.is_made, self._monitor_logs = True, [open_log("monitor_", self.ranks[0])]
            if not self.config_file.exists():
                self.config_file.write_text(json.dumps(DEFAULT_CONFIG))
            self._polled_s = int(self.config_file.stat().st_mtime)
        log(self._rank_logs, "Rank shared memory is connected.")

    def _train(self, stopping):
        while not stopping.wait(STEP_S):
            if self._monitor_logs:
                self._poll()
            if self.is_stepping:
                self._step()

    def _poll(self):
        if (changed_s := int(self.config_file.stat().st_mtime)) != self._polled_s:
            self._polled_s = self.memory.changed_s = changed_s
            self.memory.config = json.loads(self.config_file.read_text())
            log(self._monitor_logs, "Dynamic profiler process load json success")

    def _step(self):
        self.step += 1
        if self.memory.changed_s > self._seen_s:
            self._seen_s, self._pending = self.memory.changed_s, dict(self.memory.config)
            if self._pending["start_step"] == -1 and self.version < (7, 2, 0):
                self._pending["start_step"] = 0
                log(self._rank_logs, "Start step is not valid, will be reset to 0.")
            log(self._rank_logs, f"Start step will be set to {self._pending['start_step']}.")
        if self.step == 11:
            log(self._rank_logs, "Dynamic profiling monitor process poll interval time change to 1s")
        if self._pending and self._pending["start_step"] in (-1, self.step):
            config, self._pending = self._pending, None
            self.captured.append(config)
            self._record(config)

    def _record(self, config):
        log(self._rank_logs, f"Start Dynamic Profiler at {self.step} step.")
        self.step += config["active"]
        level = int(config["experimental_config"]["profiler_level"][-1])
        # Each order's window is another, and the same on every node.
        seed = sum(json.dumps(config.get("metadata")).encode())
        with tempfile.TemporaryDirectory() as scratch:
            made = write_text(simulate(replace(JOB, steps=config["active"], level=level, seed=seed)), Path(scratch))
            stamp = datetime.now(UTC).strftime("%Y%m%d%H%M%S%f")[:-3]
            folders = {made[rank]: Path(config["prof_dir"], f"node_{rank}_{stamp}_ascend_pt") for rank in self.ranks}
            for source, folder in folders.items():
                (folder / "FRAMEWORK").mkdir(parents=True)
                move(next(source.glob("profiler_info*")), folder)
                metadata = json.loads((source / "profiler_metadata.json").read_text()) | config.get("metadata", {})
                (folder / "profiler_metadata.json").write_text(json.dumps(metadata))
            log(self._rank_logs, f"Stop Dynamic Profiler at {self.step} step.")
            if config["analyse"] and not self.is_daemon:
                self._export(folders)

    def _export(self, folders):
        """As in 7.x, which marks its end only by removing msprof's databases."""
        for folder in folders.values():
            (folder / "ASCEND_PROFILER_OUTPUT").mkdir()
            (folder / DATABASES).mkdir(parents=True)
        time.sleep(EXPORT_S)
        for source, folder in folders.items():
            for file in (source / "ASCEND_PROFILER_OUTPUT").iterdir():
                move(file, folder / "ASCEND_PROFILER_OUTPUT")
            (folder / DATABASES).rmdir()


def log(files, message):
    """In another time zone than the collector's."""
    now = (datetime.now(UTC) + timedelta(hours=8)).strftime("%Y-%m-%d %H:%M:%S,%f")[:-3]
    for file in files:
        print(f"{now} [INFO] [{os.getpid()}] _dynamic_profiler_utils.py: {message}", file=file)


if __name__ == "__main__":
    with StandInJob(Path(sys.argv[1]), tuple(map(int, sys.argv[2:]))).running():
        threading.Event().wait()
