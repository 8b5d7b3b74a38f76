"""Tells a store that is away or full from a fault of ours, and waits for it to come back."""

import errno
import logging
import os
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection, transaction
from django.db.models import Model

from evalweb.core.faults import redactor_of_machine

T = TypeVar("T")

LONGEST_OUTAGE_S = 600.0
RETRY_EVERY_S = 0.25
LEAST_ROOM_BYTES = 2_000_000
_SAY_AGAIN_AFTER_S = 60.0

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.ESTALE)
_SQLITE_ERRORS = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
# A lost connection, a deadlock, no disk or no connection left, a shutdown, and a standby after a failover.
_POSTGRESQL_STATES = ("08", "40", "53", "57", "25006")
_IDLE_TOO_LONG = "25P03"

logger = logging.getLogger(__name__)
_patience_s: ContextVar[float | None] = ContextVar("patience_s", default=None)
_said_at: dict[str, float] = {}


class Outage(OSError):
    """A store cannot be used just now. The message says which, and why."""


def outage_in(error: BaseException | None) -> str:
    """What is away or full, in a sentence. Empty if the same thing tried later would fail again."""
    if isinstance(error, Outage):
        return str(error)
    if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
        return f"A file cannot be written ({error.strerror})."
    if error is None or not _database_is_away(error):
        return ""
    why = str(error).strip().partition("\n")[0].rstrip(".")
    return f"The database cannot be used ({redactor_of_machine()(why)})."


def _database_is_away(error: BaseException) -> bool:
    state = getattr(error.__cause__, "sqlstate", None)
    if not isinstance(error, OperationalError | InterfaceError):
        return state == _IDLE_TOO_LONG
    if isinstance(error.__cause__, sqlite3.Error):
        return getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF in _SQLITE_ERRORS
    return state is None or state.startswith(_POSTGRESQL_STATES)


def need_room(*, workspaces_only: bool = False) -> None:
    """Raises Outage if the disk of the workspaces, or of the data folder, is as good as full."""
    folders = [tempfile.gettempdir(), str(settings.EVALWEB_HOME)]
    for folder in folders[:1] if workspaces_only else folders:
        try:
            disk = os.statvfs(folder)
        except OSError:
            continue
        free = (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize
        # Some network file systems give no sizes at all.
        if disk.f_blocks and free < LEAST_ROOM_BYTES:
            raise Outage(f"The disk that holds {folder} is full.")


def noted(error: BaseException) -> bool:
    """If it is an outage: says so, unless that was just said, and drops this thread's connection."""
    if not (said := outage_in(error)):
        return False
    if time.monotonic() - _said_at.get(said, -_SAY_AGAIN_AFTER_S) >= _SAY_AGAIN_AFTER_S:
        _said_at[said] = time.monotonic()
        logger.warning("warning: %s Work goes on once that is over.", said)
    if not isinstance(error, OSError) and not connection.in_atomic_block:
        connection.close()
    return True


@contextmanager
def patience(seconds: float = LONGEST_OUTAGE_S) -> Iterator[None]:
    """Sets how long `patiently` waits on this thread. Elsewhere, as in a web request, it fails at once."""
    token = _patience_s.set(seconds)
    try:
        yield
    finally:
        _patience_s.reset(token)


def patience_s(*, unless_set: float) -> float:
    seconds = _patience_s.get()
    return unless_set if seconds is None else seconds


def patiently(action: Callable[[], T]) -> T:
    """Do it again until the stores allow it. It must be safe to repeat, even after it took effect."""
    # A transaction that broke can only be repeated whole, and must not hold its locks while it waits.
    if not (seconds := _patience_s.get()) or connection.in_atomic_block:
        return action()
    deadline = time.monotonic() + seconds
    with patience(0):
        while True:
            try:
                return action()
            except Exception as error:
                if time.monotonic() >= deadline or not noted(error):
                    raise
            time.sleep(RETRY_EVERY_S)


def insert_once(row: Model) -> None:
    """Patiently, for a row that nothing but its id and its `created_at` tell from another."""

    def insert() -> None:
        # A database that crashed may have given the id to another row.
        mine = {name: getattr(row, name) for name in ("pk", "created_at")}
        if not (row.pk and type(row)._default_manager.filter(**mine).exists()):
            row.pk = None
            with transaction.atomic():
                row.save(force_insert=True)

    patiently(insert)


def if_possible(action: Callable[[], object]) -> bool:
    """For what can as well be done later, so that nothing waits. Says whether it was done."""
    try:
        with patience(0):
            action()
    except Exception as error:
        if not noted(error):
            raise
        return False
    return True


@contextmanager
def interruptible() -> Iterator[None]:
    """For who uses the database after Ctrl-C, which can leave the connection in the middle of a query."""
    try:
        yield
    except KeyboardInterrupt:
        if not connection.in_atomic_block:
            connection.close()
        raise


def limit_idling() -> None:
    """Call it in a transaction that takes locks. A frozen or vanished process then keeps them one lease."""
    if connection.vendor == "postgresql":
        # Past Django's cursor, as BEGIN and COMMIT go.
        with connection.wrap_database_errors:
            lease_ms = round(settings.EVALWEB_LEASE_S * 1000)
            connection.connection.execute(f"SET LOCAL idle_in_transaction_session_timeout = {lease_ms}")
