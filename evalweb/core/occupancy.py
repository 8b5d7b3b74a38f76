"""Who uses the store. Each process holds a shared lock, which the system frees however the process ends."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from django.conf import settings
from django.db import connection

from runners.failures import InputError


@contextmanager
def file_lock(name: str, *, shared: bool = False) -> Iterator[None]:
    """Among the processes and threads of one data folder. It waits."""
    with Path(settings.EVALWEB_HOME, name).open("a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


@contextmanager
def entering() -> Iterator[None]:
    """One process at a time. From here to its end, this one counts as using the store."""
    with file_lock("start.lock"):
        if not _take(fcntl.LOCK_SH):
            raise InputError(
                f"A backup is being restored into {settings.EVALWEB_HOME}. Try again afterwards."
            )
        yield


def is_alone() -> bool:
    """Whether no other process uses the store just now."""
    with entering():
        alone = _take(fcntl.LOCK_EX)
        _take(fcntl.LOCK_SH)
    return alone and not _other_connections()


@contextmanager
def alone() -> Iterator[None]:
    """Refuses unless this is the store's only user, and lets no other start on this data folder."""
    with file_lock("start.lock"):
        taken = _take(fcntl.LOCK_EX)
    try:
        if not taken:
            raise InputError(
                f"A server, a worker or a run is using {settings.EVALWEB_HOME}. Stop it, and try again."
            )
        if _other_connections():
            raise InputError(
                "Something else is connected to the database. Stop every server, worker, run and psql that "
                "uses it, and try again."
            )
        yield
    finally:
        _take(fcntl.LOCK_SH)


def _take(mode: int) -> bool:
    try:
        fcntl.flock(_descriptor(settings.EVALWEB_HOME), mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@cache
def _descriptor(home: Path) -> int:
    return os.open(Path(home, "in-use.lock"), os.O_RDWR | os.O_CREAT, 0o600)


def _other_connections() -> bool:
    if connection.vendor == "sqlite":
        return False
    with connection.cursor() as cursor:
        # A session without a user is the server's own, such as its vacuum.
        cursor.execute(
            "SELECT 1 FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid() AND usename IS NOT NULL"
        )
        return cursor.fetchone() is not None
