"""Where the store is. What a caller does not give comes from the environment, and is read only here."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from npuscope.environment import read_setting, read_url
from npuscope.errors import InvalidInputError

_DEFAULT_CACHE_MIB = 8192
_S3_URL = re.compile(r"s3://(?P<bucket>[\w.-]+)(?:/+(?P<folder>.*?))?/*")
# Huawei Cloud's OBS refuses a bucket in the path. A private OBS, under another domain, may need it there.
_OBS_HOST = re.compile(r"obs(\..+)?\.myhuaweicloud\.[a-z]+\.?")


@dataclass(frozen=True)
class S3Settings:
    bucket: str
    # Empty, or ending in a slash.
    prefix: str
    access_key_id: str = field(repr=False)
    secret_access_key: str = field(repr=False)
    # Unset, it is Amazon's.
    endpoint: str | None
    region: str
    addressing: Literal["path", "virtual"]
    cache_bytes: int


def _database_url() -> str | None:
    return read_url("DATABASE_URL", "postgresql", "postgres", "postgresql+psycopg")


def _default_addressing(endpoint: str | None) -> str:
    """A self-hosted server seldom has a DNS name for each bucket."""
    return "path" if endpoint and not _OBS_HOST.fullmatch(urlsplit(endpoint).hostname or "") else "virtual"


def _s3_settings() -> S3Settings | None:
    endpoint = read_url("S3_ENDPOINT", "https", "http")
    if not (url := read_setting("S3_URL")) and not endpoint:
        return None
    if not (place := _S3_URL.fullmatch(url or "")):
        raise InvalidInputError("NPUSCOPE_S3_URL must be s3://BUCKET or s3://BUCKET/FOLDER")
    # Without keys of its own, the client would ask the cloud's metadata address for some.
    key_id, secret = read_setting("S3_ACCESS_KEY_ID"), read_setting("S3_SECRET_ACCESS_KEY")
    if not (key_id and secret):
        raise InvalidInputError("NPUSCOPE_S3_URL needs NPUSCOPE_S3_ACCESS_KEY_ID and NPUSCOPE_S3_SECRET_ACCESS_KEY")
    if endpoint and "@" in endpoint:
        raise InvalidInputError("NPUSCOPE_S3_ENDPOINT takes no user or password")
    addressing = (read_setting("S3_ADDRESSING") or _default_addressing(endpoint)).lower()
    if addressing not in ("path", "virtual"):
        raise InvalidInputError("NPUSCOPE_S3_ADDRESSING must be path or virtual")
    cache_mib = read_setting("CACHE_MIB") or str(_DEFAULT_CACHE_MIB)
    if not cache_mib.isdecimal():
        raise InvalidInputError(f"NPUSCOPE_CACHE_MIB must be a whole number of MiB, such as {_DEFAULT_CACHE_MIB}")
    return S3Settings(
        bucket=place["bucket"],
        prefix=f"{place['folder']}/" if place["folder"] else "",
        access_key_id=key_id,
        secret_access_key=secret,
        endpoint=endpoint,
        region=read_setting("S3_REGION") or "us-east-1",
        addressing="path" if addressing == "path" else "virtual",
        cache_bytes=int(cache_mib) << 20,
    )


@dataclass(frozen=True)
class StoreSettings:
    # The whole store; with PostgreSQL and S3, only scratch files and the cache.
    data_dir: Path
    # Whether a stored file survives a power cut. A server needs that, as the sender may delete its copy.
    durable: bool = field(default=False, kw_only=True)
    database_url: str | None = field(default_factory=_database_url, kw_only=True, repr=False)
    s3: S3Settings | None = field(default_factory=_s3_settings, kw_only=True)

    def __post_init__(self) -> None:
        try:
            str(self.data_dir.absolute()).encode()
        except UnicodeEncodeError:
            # Arrow and DuckDB open no such path.
            shown = os.fsencode(self.data_dir.absolute()).decode(errors="backslashreplace")
            raise InvalidInputError(f"the name of {shown} is not UTF-8; give another --data-dir") from None

    @property
    def sqlite_path(self) -> Path:
        return self.data_dir / "npuscope.db"

    @staticmethod
    def for_server(data_dir: Path | None = None) -> StoreSettings:
        """The settings of `serve`, and of a task in its worker."""
        folder = data_dir or Path(os.environ.get("NPUSCOPE_DATA_DIR") or default_data_dir())
        return StoreSettings(folder.absolute(), durable=True)

    def worker_environment(self) -> dict[str, str]:
        """What a child process needs, beside this one's environment, for `for_server()` to find this store."""
        return {"NPUSCOPE_DATA_DIR": str(self.data_dir)}


def default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "npuscope"
