"""The store's files in an S3 bucket, read through a local cache."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO

import boto3
import botocore.exceptions
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config

from npuscope.errors import InvalidInputError, UnavailableError
from npuscope.store.bucket.cache import PARALLEL_DOWNLOADS, Cache
from npuscope.store.files import StoredFile
from npuscope.store.settings import S3Settings

_COPY_BYTES = 1 << 20
_TRANSFER = TransferConfig(multipart_threshold=256 << 20, multipart_chunksize=64 << 20, use_threads=False)


class S3Files:
    def __init__(self, settings: S3Settings, cache_folder: Path) -> None:
        self._bucket, self._prefix = settings.bucket, settings.prefix
        _empty_once(cache_folder)
        self._cache = Cache(cache_folder, settings.cache_bytes, f"{settings.endpoint} {self._bucket}/{self._prefix}")
        config = Config(
            connect_timeout=10,
            max_pool_connections=4 * PARALLEL_DOWNLOADS,
            retries={"mode": "standard", "total_max_attempts": 3},
            s3={"addressing_style": settings.addressing},
            # Many compatible stores refuse the checksums that the client would add.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        try:
            session = boto3.Session(settings.access_key_id, settings.secret_access_key, region_name=settings.region)
            self._client = session.client("s3", endpoint_url=settings.endpoint, config=config)
        except (botocore.exceptions.BotoCoreError, ValueError) as error:
            raise InvalidInputError(f"the S3 settings cannot be used: {error}") from error

    def put(self, sources: Mapping[str, Path]) -> None:
        for key, source in sources.items():
            with self._explaining(key), source.open("rb") as file:
                self._client.upload_fileobj(file, self._bucket, self._prefix + key, Config=_TRANSFER)
            self._cache.forget([key])
            source.unlink()

    def fetch(self, keys: Sequence[str]) -> list[Path]:
        return self._cache.fetch(keys, self._download)

    def holding(self) -> AbstractContextManager[None]:
        return self._cache.holding()

    def list_tree(self, prefix: str) -> list[StoredFile]:
        lister = self._client.get_paginator("list_objects_v2")
        with self._explaining(prefix):
            found = [
                StoredFile(item["Key"].removeprefix(self._prefix), item["Size"])
                for page in lister.paginate(Bucket=self._bucket, Prefix=f"{self._prefix}{prefix}/")
                for item in page.get("Contents", ())
            ]
        return sorted(found, key=lambda file: file.key)

    def delete_tree(self, prefix: str) -> None:
        keys = [file.key for file in self.list_tree(prefix)]
        # One by one: compatible stores disagree on which checksum a batch needs.
        with ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool:
            list(pool.map(self._delete, keys))
        self._cache.forget(keys)

    def _delete(self, key: str) -> None:
        with self._explaining(key):
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + key)

    def _download(self, key: str, file: BinaryIO) -> None:
        with self._explaining(key):
            response = self._client.get_object(Bucket=self._bucket, Key=self._prefix + key)
            with closing(response["Body"]) as body:
                shutil.copyfileobj(body, file, _COPY_BYTES)

    @contextmanager
    def _explaining(self, key: str) -> Iterator[None]:
        """Gives only the server's error code, since its message can quote the access key."""
        try:
            yield
        except botocore.exceptions.ClientError as error:
            code = error.response.get("Error", {}).get("Code")
            if code == "NoSuchKey":
                raise FileNotFoundError(f"the S3 bucket {self._bucket} has no {self._prefix}{key}") from None
            raise UnavailableError(f"the S3 bucket {self._bucket} refused {error.operation_name}: {code}") from None
        except (botocore.exceptions.BotoCoreError, Boto3Error) as error:
            raise UnavailableError(f"the S3 bucket {self._bucket} cannot be used: {error}") from None


def _empty_once(cache_folder: Path) -> None:
    """A cache from before the store was scrubbed can hold a job's secrets, in files that may never be evicted."""
    if not (marker := cache_folder / "scrubbed").exists():
        # A cache with no room evicts every file that is not in use.
        with Cache(cache_folder, limit_bytes=0, source="").holding():
            pass
        marker.mkdir(exist_ok=True)


@cache
def open_s3(settings: S3Settings, cache_folder: Path) -> S3Files:
    """One for each process, as a client is slow to make and keeps its connections."""
    return S3Files(settings, cache_folder)
