"""Small raw captures with planted records, and the tables that the parser makes of a capture."""

import shutil
from dataclasses import dataclass

from npuscope.captures.discovery import find_captures
from npuscope.problems.phrases import NOTE_KINDS, kind_of, message_of
from npuscope.tables import all_tables
from npuscope.tables.job import RANKS
from npuscope.translation import ENGLISH
from npuscope_parser.derive.pipeline import derive_all
from npuscope_parser.readers.assembly import CaptureData, read_captures
from npuscope_simulator.model.kernels import Core, Kernel
from npuscope_simulator.raw.capture import Recorder
from npuscope_simulator.raw.prof import SLICE_BYTES, ProfFolder
from npuscope_simulator.records import KernelRun, Span

START_NS = 1_767_268_800 * 10**9
EXPORTS = ("mindstudio_profiler_output", "ASCEND_PROFILER_OUTPUT", "analyze", "*.db")


@dataclass
class Decoded:
    data: CaptureData

    def rows(self, table, *columns):
        """Dictionaries, or tuples of the named columns."""
        rows = RANKS.of_rows([self.data.facts]) if table == RANKS.name else self.data.get(all_tables()[table])
        return list(zip(*(rows[name].to_pylist() for name in columns), strict=True)) if columns else rows.to_pylist()

    def has(self, table):
        return all_tables()[table] in self.data.tables

    @property
    def damage(self):
        return [str(what) for _, what in self.data.problems if kind_of(what) not in NOTE_KINDS]

    @property
    def notes(self):
        return [message_of(what, ENGLISH) for _, what in self.data.problems if kind_of(what) in NOTE_KINDS]


def decode(path):
    (capture,) = find_captures(path).captures
    (data,) = read_captures([capture], path.parent, threads=1)
    assert derive_all([data]) == [None]
    return Decoded(data)


def without_exports(source, target):
    """A writable copy."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns(*EXPORTS), copy_function=shutil.copyfile)
    for folder in (target, *(path for path in target.rglob("*") if path.is_dir())):
        folder.chmod(0o755)
    return target


def at(start_us, end_us):
    return Span(START_NS + start_us * 1000, START_NS + end_us * 1000)


def new_recorder(level=1, slice_bytes=SLICE_BYTES):
    return Recorder(ProfFolder(0, level, START_NS, slice_bytes), thread=7)


def kernel_run(name, launch_us, span, core=Core.VECTOR, inputs=((8, 16),)):
    """Its kernel is named aclnn_<name>_<name>."""
    return KernelRun(0, Kernel(name, "aclnn", "aten::x", core, inputs, ((4,),), 0), at(launch_us, launch_us), span)


def finish(recorder, parent):
    return recorder.folder.write(parent, START_NS + 100 * 10**9)


def kernel_times(decoded):
    """Each kernel's type, and its start and end in microseconds from the capture's start."""
    rows = decoded.rows("kernels", "name", "start_ns", "duration_ns")
    return [
        (name.rpartition("_")[2], (start - START_NS) // 1000, (start + duration - START_NS) // 1000)
        for name, start, duration in rows
    ]
