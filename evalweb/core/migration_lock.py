"""Lets one machine at a time migrate a PostgreSQL database. The others wait, and then find nothing to do."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from django.db import connection, connections

_KEY = int.from_bytes(b"evalweb1")


@contextmanager
def sole_migrator() -> Iterator[None]:
    if connection.vendor != "postgresql":
        yield
        return
    # Held by a transaction on a second connection: a session's lock would get lost behind PgBouncer.
    with closing(connections.create_connection("default")) as holder:
        holder.set_autocommit(False)
        with holder.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_KEY])
        yield
