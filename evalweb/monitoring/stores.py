"""Whether the database, Redis and the blob store answer. Each check raises InputError with the fix."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Lock

from django.conf import settings
from django.db import Error, connection

from evalweb.blobs import store
from runners.failures import InputError

FRESH_FOR_S = 2.0
_ANSWER_WITHIN_S = 4


def check_database() -> None:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error as error:
        raise InputError(f"The database does not answer: {str(error).strip()}") from None


def check_redis() -> None:
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    url = (
        str(settings.EVALWEB_REDIS_URL).replace("redis+socket://", "unix://").replace("virtual_host=", "db=")
    )
    try:
        with redis.Redis.from_url(
            url, socket_connect_timeout=2, socket_timeout=2, retry=Retry(NoBackoff(), 0)
        ) as client:
            client.ping()
    except redis.AuthenticationError:
        raise InputError(
            "Redis refused the password. Write EVALWEB_REDIS_URL as redis://:PASSWORD@HOST."
        ) from None
    except redis.RedisError as error:
        raise InputError(
            f"Redis does not answer ({error}). Start it, or correct EVALWEB_REDIS_URL."
        ) from None
    except (TypeError, ValueError):
        raise InputError("EVALWEB_REDIS_URL cannot be read. Write redis://:PASSWORD@HOST:PORT.") from None


class _Shared:
    """One look at a time, on a thread: anyone may ask for /healthz, and a hung mount never answers."""

    def __init__(self, check: Callable[[], None]) -> None:
        self._check, self._lock, self._thread = check, Lock(), ThreadPoolExecutor(1)
        self._look: Future[None] | None = None
        self._begun_at = 0.0

    def look(self) -> Future[None]:
        with self._lock:
            if not self._look or (self._look.done() and time.monotonic() - self._begun_at >= FRESH_FOR_S):
                self._look, self._begun_at = self._thread.submit(self._check), time.monotonic()
            return self._look


_redis, _blobs = _Shared(check_redis), _Shared(store.check)


def answering() -> dict[str, bool]:
    """By name, for the stores that this server uses."""
    looks = {"blobs": _blobs.look()} | ({"redis": _redis.look()} if settings.EVALWEB_REDIS_URL else {})
    try:
        check_database()
        found = {"database": True}
    except InputError:
        found = {"database": False}
    wait(looks.values(), _ANSWER_WITHIN_S)
    return found | {name: look.done() and not look.exception() for name, look in looks.items()}
