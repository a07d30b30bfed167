"""The folder that `export` writes, which holds one export at a time."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from npuscope.errors import InvalidInputError
from npuscope_cli.writing import DRAFT_PREFIX, whole_file, whole_files
from npuscope_report.export.paths import APPLICATION_ID, CLUSTER_DATABASE, CLUSTER_FOLDER, FOLDERS

_APPLICATION_ID_BYTES = slice(68, 72)
# The hash and name of each file that the export wrote, as sha256sum lists them.
_MANIFEST = ".npuscope-export"
# What MindStudio Insight would go on showing in place of a new export: its own database, and SQLite's side files.
_INSIGHT_CACHE = [
    Path(f"{database}{suffix}")
    for database in ("cluster.db", f"{CLUSTER_FOLDER}/cluster.db", CLUSTER_DATABASE)
    for suffix in ("", "-wal", "-shm", "-journal")
]


def check_folder(out: Path) -> None:
    """Captures, and the results of the vendor's own tools, have the same names and are never overwritten."""
    is_new = not (out / _MANIFEST).exists()
    if is_new and out.is_dir() and any(not entry.name.startswith(DRAFT_PREFIX) for entry in out.iterdir()):
        raise InvalidInputError(f"{out} holds files that no export wrote; give a new or empty folder")


def replace_files(out: Path, files: Mapping[str, bytes]) -> list[Path]:
    if stray := [name for name in files if name.rpartition("/")[0] not in FOLDERS]:
        raise InvalidInputError(f"the server sent {stray[0]}, which is no file of an export")
    earlier = _exported_files(out)
    if foreign := [name for name in files if name not in earlier and os.path.lexists(out / name)]:
        raise InvalidInputError(f"{out / foreign[0]} is not as an export wrote it; move it, or give another folder")
    entries = [_entry(name, content) for name, content in files.items()]
    with whole_files(out, files):
        # Listing both lets the next export clear up after one that is killed here.
        _write_manifest(out, [*earlier.values(), *entries])
        for outdated in (*map(Path, earlier), *_INSIGHT_CACHE):
            (out / outdated).unlink(missing_ok=True)
    _write_manifest(out, entries)
    return [out / name for name in files]


def _exported_files(out: Path) -> dict[str, str]:
    """The manifest's entries for the files that are still the export's own, by name."""
    if not (out / _MANIFEST).exists():
        return {}
    listed = set((out / _MANIFEST).read_text(errors="replace").splitlines())
    names = {entry.partition("  ")[2] for entry in listed}
    present = {f"{folder}/{path.name}" for folder in FOLDERS for path in (out / folder).glob("*") if path.is_file()}
    contents = ((name, (out / name).read_bytes()) for name in names & present)
    return {
        name: entry
        for name, content in contents
        if (entry := _entry(name, content)) in listed or _is_our_database(name, content)
    }


def _is_our_database(name: str, content: bytes) -> bool:
    return name == CLUSTER_DATABASE and content[_APPLICATION_ID_BYTES] == APPLICATION_ID


def _entry(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"


def _write_manifest(out: Path, entries: list[str]) -> None:
    with whole_file(out / _MANIFEST) as draft:
        draft.write_text("".join(f"{entry}\n" for entry in entries))
