"""What runners and Celery workers share through Valkey or Redis.

Celery delivers a task at most once, and keeps its state and result. Only the caller tries a task again. Each worker
has a heartbeat, so that a runner can tell a slow task from a lost one.
"""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

import redis
from celery import Celery
from celery.backends.redis import RedisBackend
from kombu.exceptions import KombuError
from redis.backoff import NoBackoff
from redis.retry import Retry

from npuscope.errors import InvalidInputError, UnavailableError

HEARTBEAT_S = 1
# A worker that has been silent this long counts as dead.
SILENCE_S = 10
_SOCKET_TIMEOUT_S = 10
# A result that its runner has not taken by then has no runner any more.
_RESULT_LIFE_S = 2 * 3600


@dataclass(frozen=True)
class LiveWorker:
    name: str
    queue: str
    capacity: int


class Broker:
    def __init__(self, url: str) -> None:
        try:
            self._redis = redis.Redis.from_url(
                url,
                decode_responses=True,
                socket_timeout=_SOCKET_TIMEOUT_S,
                socket_connect_timeout=_SOCKET_TIMEOUT_S,
                retry=Retry(NoBackoff(), 1),
            )
        except ValueError as error:
            raise InvalidInputError(f"NPUSCOPE_BROKER_URL cannot be used: {error}") from None

    def beat(self, worker: LiveWorker) -> None:
        with explaining_broker_errors():
            self._redis.set(_worker_key(worker.name), f"{worker.queue} {worker.capacity}", ex=SILENCE_S)

    def retire(self, worker: str) -> None:
        with explaining_broker_errors():
            self._redis.delete(_worker_key(worker))

    def live_workers(self) -> list[LiveWorker]:
        with explaining_broker_errors():
            keys = sorted(set(self._redis.scan_iter(_worker_key("*"), count=1000)))
            beats = cast(list[str | None], self._redis.mget(keys)) if keys else []
        found = (
            (key.removeprefix(_worker_key("")), beat.split()) for key, beat in zip(keys, beats, strict=True) if beat
        )
        return [LiveWorker(name, queue, int(capacity)) for name, (queue, capacity) in found]

    def close(self) -> None:
        self._redis.close()


class PolledResults(RedisBackend):
    def on_task_call(self, producer: object, task_id: str) -> None:
        """Celery would subscribe to the result, on a connection that only `AsyncResult.get` reads."""


def celery_app(url: str) -> Celery:
    app = Celery("npuscope", set_as_current=False, backend=f"{__name__}:PolledResults+{url}")
    # Celery's own default checks no certificate.
    tls = url.startswith("rediss:") and {"ssl_cert_reqs": ssl.CERT_REQUIRED}
    options: dict[str, Any] = {
        # CELERY_BROKER_URL would override a plain broker_url.
        "broker_read_url": url,
        "broker_write_url": url,
        "broker_use_ssl": tls,
        "broker_transport_options": {
            "global_keyprefix": "npuscope:celery:",
            "socket_timeout": _SOCKET_TIMEOUT_S,
            "socket_connect_timeout": _SOCKET_TIMEOUT_S,
            "socket_keepalive": True,
            "max_retries": 1,
            "interval_start": 0,
        },
        "broker_connection_max_retries": None,
        "broker_connection_retry_on_startup": True,
        "task_serializer": "json",
        "accept_content": ["json"],
        "task_publish_retry": False,
        "task_track_started": True,
        "result_expires": _RESULT_LIFE_S,
        "result_backend_transport_options": {"global_keyprefix": "npuscope:celery:"},
        "redis_backend_use_ssl": tls,
        "redis_socket_timeout": _SOCKET_TIMEOUT_S,
        "redis_socket_connect_timeout": _SOCKET_TIMEOUT_S,
        "worker_enable_remote_control": False,
        "worker_lost_wait": 1,
        "worker_proc_alive_timeout": 60,
    }
    app.conf.update(options)
    return app


def _worker_key(name: str) -> str:
    return f"npuscope:worker:{name}"


@contextmanager
def explaining_broker_errors() -> Iterator[None]:
    try:
        yield
    except (redis.RedisError, KombuError, OSError) as error:
        raise UnavailableError(f"the broker cannot be used: {error}") from None
