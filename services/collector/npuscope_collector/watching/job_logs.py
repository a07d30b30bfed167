"""What torch_npu's dynamic profile logs about a job, in PROF_CONFIG_PATH/log.

Each process of the job keeps a log open, dp_HOST_PID_rank_N.log. The first on a node also starts a monitor, which logs
to monitor_dp_HOST_PID_rank_N.log. The monitor polls the config and copies it to shared memory, where each rank reads
it after its next optimizer step. Logs of earlier launches stay in the folder.
"""

import fcntl
import os
import re
import signal
import socket
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from npuscope.errors import InvalidInputError
from npuscope_collector.parts import open_within

_NAME = re.compile(r"(monitor_)?dp_(.+)_[0-9]+_rank_-?[0-9]+\.log")
_LINE = re.compile(r"^([0-9-]{10} [0-9:]{8},[0-9]{3}) (.*)", re.MULTILINE)
_LAUNCHED = re.compile(r"shared memory is (created|connected)")
_MONITOR_DONE = "Dynamic profiler process done"
# torch_npu starts a new file at 200 KiB.
_LARGEST_BYTES = 256 << 10
# On other file systems, such as NFS and Lustre, a process of another machine may hold a file open unseen.
_LOCAL_FILE_SYSTEMS = {"ext3", "ext4", "xfs", "btrfs", "zfs", "tmpfs", "overlay"}


@dataclass(frozen=True)
class Log:
    path: Path
    host: str
    is_monitors: bool

    def text(self, since_ns: int = 0) -> str:
        """Its messages from a time of the file system's clock on. Empty if it cannot be read."""
        try:
            with open_within(self.path, self.path.parent) as file:
                changed_ns = os.fstat(file.fileno()).st_mtime_ns
                content = file.read(_LARGEST_BYTES) if changed_ns >= since_ns else b""
            lines = [(datetime.fromisoformat(at), said) for at, said in _LINE.findall(content.decode(errors="replace"))]
        except OSError, InvalidInputError, ValueError:
            return ""
        # The job's time zone is unknown, but its last line is as old as the file.
        longest_age_s = (changed_ns - since_ns) / 1e9
        return "\n".join(said for at, said in lines if (lines[-1][0] - at).total_seconds() <= longest_age_s)

    def is_open(self) -> bool | None:
        """Whether a process of this machine, in any container, has it open for writing; None if that cannot be told.

        The kernel refuses a read lease on such a file. Asking needs the file's owner or CAP_LEASE.
        """
        with suppress(OSError, InvalidInputError), open_within(self.path, self.path.parent) as file:
            # A writer that opens the file meanwhile makes the kernel signal us, by default with the fatal SIGIO.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            try:
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return True
            return False
        return None


@dataclass(frozen=True)
class JobLogs:
    """The logs of the processes that may still run."""

    ranks: list[Log]
    monitors: list[Log]
    # Neither is true where the collector cannot tell.
    has_ended: bool
    surely_runs: bool

    @property
    def lacks_monitor(self) -> bool:
        """The job found shared memory that it had not made, so nothing polls its config."""
        return bool(self.ranks) and not self.monitors

    @property
    def hosts(self) -> set[str]:
        return {log.host for log in self.ranks}


def read_job_logs(config_folder: Path) -> JobLogs:
    openness = _find_logs(config_folder.resolve() / "log")
    alive = [log for log, is_open in openness.items() if is_open is not False]
    monitors, ranks = [log for log in alive if log.is_monitors], [log for log in alive if not log.is_monitors]
    surely_runs = any(openness.values())
    has_ended = bool(openness) and not surely_runs and (not alive or _has_said_done(monitors, ranks))
    return JobLogs(ranks, monitors, has_ended, surely_runs)


def _find_logs(folder: Path) -> dict[Log, bool | None]:
    """Each log, and whether it is open."""
    try:
        names = [] if folder.is_symlink() else [path.name for path in folder.iterdir()]
        is_local = _is_local(folder.stat().st_dev)
    except OSError:
        return {}
    logs = [Log(folder / found[0], found[2], bool(found[1])) for found in map(_NAME.fullmatch, names) if found]
    if is_local:
        return {log: log.is_open() for log in logs}
    # Other nodes may log here too. A container has a host name of its own, so where none is this host's, all count.
    own_host = socket.gethostname()
    return dict.fromkeys([log for log in logs if log.host == own_host] or logs)


def _has_said_done(monitors: list[Log], ranks: list[Log]) -> bool:
    """A job that is killed does not say so. A container's next launch may have the same ids, and so the same logs."""
    with suppress(OSError):
        if monitors and _MONITOR_DONE in (newest := max(monitors, key=_changed_ns)).text().rpartition("\n")[2]:
            return not any(_LAUNCHED.search(log.text(_changed_ns(newest))) for log in ranks)
    return False


def _changed_ns(log: Log) -> int:
    return log.path.lstat().st_mtime_ns


@lru_cache(maxsize=16)
def _is_local(device: int) -> bool:
    mounts = Path("/proc/self/mountinfo").read_text(errors="replace")
    found = re.search(rf"^\S+ \S+ {os.major(device)}:{os.minor(device)} .*? - (\S+)", mounts, re.MULTILINE)
    return found is not None and found[1] in _LOCAL_FILE_SYSTEMS
