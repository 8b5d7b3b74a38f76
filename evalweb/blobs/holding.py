"""Keeps whatever removes blobs apart from whatever counts on them staying. Both wait, across machines too.

Take either before a transaction, never inside one or inside the other.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from django.db import DatabaseError, connection

from evalweb.core.occupancy import file_lock

_KEY = int.from_bytes(b"ew-blobs")


def kept() -> AbstractContextManager[None]:
    """No blob is removed meanwhile. For a backup, or from finding blobs to storing rows that name them."""
    return _locked(shared=True)


def removing() -> AbstractContextManager[None]:
    """From seeing that no row names a blob, to removing it."""
    return _locked(shared=False)


@contextmanager
def _locked(*, shared: bool) -> Iterator[None]:
    if connection.vendor == "sqlite":
        with file_lock("blobs.lock", shared=shared):
            yield
        return
    kind = "_shared" if shared else ""
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_advisory_lock{kind}(%s)", [_KEY])
    try:
        yield
    finally:
        # A connection that broke has taken its lock along.
        with suppress(DatabaseError), connection.cursor() as cursor:
            cursor.execute(f"SELECT pg_advisory_unlock{kind}(%s)", [_KEY])
