"""Writes files whole or not at all."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from npuscope.errors import NpuscopeError

DRAFT_PREFIX = ".npuscope-draft-"


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """An error names this path. The system's own names a draft, or nothing."""
    try:
        yield
    except OSError as error:
        raise NpuscopeError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` once it is complete."""
    with writing_to(path), _draft_folder(path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(path)


@contextmanager
def whole_files(folder: Path, files: Mapping[str, bytes]) -> Iterator[None]:
    """Drafts every file, runs the block, and only then puts them in place. Names are paths from `folder`."""
    with writing_to(folder), _draft_folder(folder) as drafts:
        for number, (name, content) in enumerate(files.items()):
            with writing_to(folder / name):
                Path(drafts, str(number)).write_bytes(content)
        yield
        for number, name in enumerate(files):
            with writing_to(folder / name):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                Path(drafts, str(number)).replace(folder / name)


def _draft_folder(parent: Path) -> TemporaryDirectory[str]:
    parent.mkdir(parents=True, exist_ok=True)
    return TemporaryDirectory(dir=parent, prefix=DRAFT_PREFIX)
