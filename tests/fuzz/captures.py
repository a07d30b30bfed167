"""Damages a seed capture, parses it, and now and then reports on it beside a healthy rank."""

import gzip
import io
import json
import shutil
import tarfile
import zipfile
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path

from npuscope.captures.discovery import find_captures
from npuscope.errors import NpuscopeError
from npuscope.store.settings import StoreSettings
from npuscope_cli.mesh import open_mesh
from npuscope_cli.report import show_report
from npuscope_parser.parse import CaptureToParse, load_libraries, parse_captures
from npuscope_simulator import Job, simulate
from tests.fuzz.edits import damaged, renumbered, spliced

SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"
_MOST_EDITS = 8
_REPORT_ONE_IN = 4
_ARCHIVE_ONE_IN = 10
# Imported now, so that they are instrumented.
load_libraries()


@dataclass
class Seed:
    # Contents by path. The healthy rank's may be empty.
    files: dict
    healthy: dict
    healthy_report: dict | None = None


def files_of(folder, left_out=()):
    found = {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for capture in find_captures(folder).captures
        for path in (capture.folder / name for name in capture.files)
    }
    return {name: content for name, content in found.items() if not any(part in name for part in left_out)}


def simulated(write, folder, **options):
    job = Job(**{"dp": 2, "tp": 1, "pp": 1, "steps": 2, "micro_batches": 1, "layers": 1} | options)
    captures = write(simulate(job), folder, lambda: None)
    return Seed(files_of(captures[0]), files_of(captures[1]))


def write_files(files, folder):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def attempts(seeds, work):
    job, settings = work / "job", StoreSettings(work / "parsed")
    settings.data_dir.mkdir()

    def attempt(choose):
        seed, reports, archives = choose.of(seeds), choose.one_in(_REPORT_ONE_IN), choose.one_in(_ARCHIVE_ONE_IN)
        shutil.rmtree(job, ignore_errors=True)
        job.mkdir()
        files = _damage(seed.files, choose)
        write_files(_archived(files, choose) if archives else files, job / "damaged")
        if reports:
            write_files(seed.healthy, job / "healthy")
            _check_report(seed, job, work)
            return
        with suppress(NpuscopeError):
            for capture in find_captures(job).captures:
                json.dumps(parse_captures([CaptureToParse("0" * 64, capture, "captures/0")], settings)[0].database_rows)

    return attempt


def _damage(original, choose):
    files = dict(original)
    for _ in range(1 + choose.below(_MOST_EDITS)):
        if not (files and choose.remain()):
            break
        # The small files beside each raw slice would otherwise take most of the edits.
        name = choose.of([name for name in files if not name.endswith(".done")] * 6 + list(files))
        match choose.below(16):
            case 13:
                del files[name]
            case 14:
                files[renumbered(name, choose) if name[-1].isdigit() else f"{name}.gz"] = _packed(name, files.pop(name))
            case _:
                files[name] = damaged(name, files[name], choose)
    return files


def _packed(name, content):
    return content if name[-1].isdigit() else gzip.compress(content, 1, mtime=0)


def _archived(files, choose):
    """Damage goes to the first entry's header or to the end, where a zip has its directory."""
    suffix, buffer = choose.of(["zip", "tar", "tar.gz", "tar.xz"]), io.BytesIO()
    prefix = choose.of(["", "", "a/", "../", "a\\", "./", "卡/", "x" * 300, "a/" * 1500])
    if suffix == "zip":
        with zipfile.ZipFile(buffer, "w") as zipped:
            for name, content in files.items():
                zipped.writestr(zipfile.ZipInfo(prefix + name), content, zipfile.ZIP_DEFLATED, 1)
    else:
        with tarfile.open(fileobj=buffer, mode=f"w:{suffix[4:]}", **{"preset": 0} if "xz" in suffix else {}) as tar:
            for name, content in files.items():
                entry = tarfile.TarInfo(prefix + name)
                entry.size = len(content)
                if choose.one_in(8):
                    key = choose.of(["size", "path", "GNU.sparse.map", "GNU.sparse.size"])
                    entry.pax_headers = {key: choose.of(["-512", "-1536", "x", "0,1", "\0/a.csv", str(10**12)])}
                tar.addfile(entry, io.BytesIO(content))
    packed = bytearray(buffer.getvalue())
    for _ in range(choose.below(3)):
        packed[(choose.below(400) - 300) % len(packed)] = choose.below(256)
    return {f"rank0.{suffix}": spliced(bytes(packed), choose) if choose.one_in(8) else bytes(packed)}


def _check_report(seed, job, work):
    report = _report(job, work)
    # A capture that claims another time or the same rank makes a run of its own, and the report says so.
    if not seed.healthy or (report and any("another run" in problem["message"] for problem in report["problems"])):
        return
    assert report, "the healthy rank has no report"
    assert 1 in report["coverage"]["ranks"], "the healthy rank is lost"
    seed.healthy_report = seed.healthy_report or _report(job / "healthy", work)
    assert _step_times(report) == _step_times(seed.healthy_report), "the healthy rank's steps changed"


def _step_times(report):
    names = ("step", "computing_ns", "communication_ns", "free_ns")
    return [[step.get(name) for name in names] for step in report["steps"] if step["rank"] == 1]


def _report(job, work):
    """None if no capture can be read."""
    with open_mesh(work / "store") as mesh, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        try:
            ingested = mesh.ingest(job)
        except NpuscopeError:
            return None
        show_report(mesh.client, ingested.run, left_out=ingested.left_out, out=work / "report", full=True)
    return json.loads((work / "report" / "report.json").read_text())
