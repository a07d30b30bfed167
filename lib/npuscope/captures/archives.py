"""Unpacks the profiles in a tar or zip archive into a temporary folder."""

import atexit
import errno
import lzma
import re
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from npuscope.captures.kinds import EXPORT_MARK, kind_of
from npuscope.errors import InvalidInputError, LimitError, UnavailableError
from npuscope.problems.phrases import phrase
from npuscope.scratch import scratch_folder

MOST_ARCHIVE_FILES = 200_000
MOST_ARCHIVE_LEVELS = 64
MOST_HEADER_BYTES = 64 * 2**10
MOST_EXPANDED_BYTES = 2**40
# Profiles shrink some 20 times. Any file may expand to the smaller size, whatever its ratio.
MOST_EXPANSION_RATIO = 200
ALWAYS_ALLOWED_BYTES = 256 * 2**20

_SUFFIX = re.compile(r"\.(zip|tgz|tar(\.(gz|bz2|xz))?)\Z", re.IGNORECASE)
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(EOFError, OSError, RuntimeError, ValueError, OverflowError, IndexError),
)
# An OSError with any other number comes from the disk, and may pass. A decompressor's own has none.
_DAMAGE_NUMBERS = (None, errno.EINVAL, errno.ENAMETOOLONG, errno.EILSEQ, errno.EEXIST, errno.EISDIR, errno.ENOTDIR)
_EXTENDED_HEADERS = (
    *(tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK),
    *(tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE),
)


class _TarEntry(tarfile.TarInfo):
    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        """tarfile's hook for subclasses. It would load a header of any size, and take a bad one for the tar's end."""
        if self.type in _EXTENDED_HEADERS and not 0 <= self.size <= MOST_HEADER_BYTES:
            raise LimitError(phrase("large_header", limit=MOST_HEADER_BYTES // 2**10))
        try:
            return super()._proc_member(tar)  # type: ignore[misc]
        except tarfile.HeaderError as error:
            raise InvalidInputError(phrase("damaged_header", name=self.name, reason=str(error))) from error


@dataclass(frozen=True)
class _Member:
    name: str
    size_bytes: int
    is_folder: bool
    is_file: bool
    open: Callable[[], IO[bytes] | None]

    @property
    def path(self) -> str:
        """Some Windows tools separate folders by backslashes."""
        return self.name.replace("\\", "/")


# By an archive's path, size and time of change.
_kept: dict[tuple[Path, int, int], Path] = {}


def archive_stem(name: str) -> str | None:
    """An archive's name without its suffix; None for any other file."""
    return name[: match.start()] if (match := _SUFFIX.search(name)) else None


def expansion_limit(packed_bytes: int) -> int:
    return min(max(packed_bytes * MOST_EXPANSION_RATIO, ALWAYS_ALLOWED_BYTES), MOST_EXPANDED_BYTES)


def expansion_error(limit_bytes: int) -> LimitError:
    return LimitError(phrase("expands_too_far", limit=limit_bytes // 2**20, times=MOST_EXPANSION_RATIO))


@contextmanager
def unpacked(archive: Path) -> Iterator[Path]:
    """A folder that holds the archive's profile files during the block.

    Raises an InvalidInputError if the archive is damaged or refused, and an UnavailableError if a disk is at fault.
    """
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(scratch_folder(Path(tempfile.gettempdir())))
            _extract(archive, folder)
        except _DAMAGE as error:
            reason = str(error).partition("\n")[0] or phrase("ends_too_soon")
            if isinstance(error, OSError) and error.errno not in _DAMAGE_NUMBERS:
                raise UnavailableError(phrase("no_room_to_unpack", reason=reason)) from error
            raise InvalidInputError(phrase("not_unpacked", reason=reason)) from error
        yield folder


def unpack_until_exit(archive: Path) -> Path:
    """As `unpacked`, for a command that reads its input once and ends."""
    status = archive.stat()
    version = archive, status.st_size, status.st_mtime_ns
    if version not in _kept:
        stack = ExitStack()
        _kept[version] = stack.enter_context(unpacked(archive))
        atexit.register(stack.close)
    return _kept[version]


def _extract(archive: Path, target: Path) -> None:
    limit_bytes = expansion_limit(archive.stat().st_size)
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            # A zip lists its entries apart from their data, so all are checked before any is written.
            _write(list(_checked(_zip_members(zipped), limit_bytes)), target)
    else:
        with tarfile.open(archive, tarinfo=_TarEntry) as tar:
            _write(_checked(_tar_members(tar), limit_bytes), target)


def _checked(members: Iterable[_Member], limit_bytes: int) -> Iterator[_Member]:
    total_bytes = 0
    for count, member in enumerate(members, start=1):
        total_bytes += member.size_bytes
        if member.path.startswith("/") or ".." in member.path.split("/"):
            raise InvalidInputError(phrase("entry_outside", name=member.name))
        if member.size_bytes < 0:
            raise InvalidInputError(phrase("entry_negative", name=member.name))
        if not (member.is_file or member.is_folder):
            raise InvalidInputError(phrase("entry_special", name=member.name))
        if member.path.count("/") > MOST_ARCHIVE_LEVELS:
            raise LimitError(phrase("deep_folders", limit=MOST_ARCHIVE_LEVELS))
        if count > MOST_ARCHIVE_FILES:
            raise LimitError(phrase("many_files", limit=MOST_ARCHIVE_FILES))
        if total_bytes > limit_bytes:
            raise expansion_error(limit_bytes)
        yield member


def _write(members: Iterable[_Member], target: Path) -> None:
    for member in members:
        if member.is_file and (archive_stem(Path(member.path).name) or member.path.endswith(EXPORT_MARK)):
            # Only the name counts, as an archive in an archive is refused.
            (target / member.path).parent.mkdir(parents=True, exist_ok=True)
            (target / member.path).touch()
        elif member.is_file and kind_of(member.path) and (packed := member.open()):
            (target / member.path).parent.mkdir(parents=True, exist_ok=True)
            with packed, (target / member.path).open("wb") as file:
                shutil.copyfileobj(packed, file)


def _tar_members(tar: tarfile.TarFile) -> Iterator[_Member]:
    for entry in tar:
        yield _Member(entry.name, entry.size, entry.isdir(), entry.isfile(), partial(tar.extractfile, entry))


def _zip_members(zipped: zipfile.ZipFile) -> Iterator[_Member]:
    for entry in zipped.infolist():
        is_file = not entry.is_dir() and not stat.S_ISLNK(entry.external_attr >> 16)
        yield _Member(entry.filename, entry.file_size, entry.is_dir(), is_file, partial(zipped.open, entry))
