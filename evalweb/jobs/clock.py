"""One clock for all machines: PostgreSQL's. Times that another process will compare come from here."""

import time
from typing import NamedTuple

from django.db import connection

_GOOD_FOR_S = 5.0


class _Reading(NamedTuple):
    shared: float
    wall: float
    monotonic: float


_last = _Reading(0, 0, 0)


def now() -> float:
    global _last
    if connection.vendor != "postgresql":
        return time.time()
    last, wall, monotonic = _last, time.time(), time.monotonic()
    # The two clocks part when this machine has slept, or its time was set.
    if monotonic - last.monotonic < _GOOD_FOR_S and abs(wall - last.wall) < _GOOD_FOR_S:
        return last.shared + monotonic - last.monotonic
    connection.ensure_connection()
    # Past Django's cursor, so that a page's number of queries does not depend on the time.
    with connection.wrap_database_errors:
        [shared] = connection.connection.execute("SELECT extract(epoch FROM clock_timestamp())").fetchone()
    # Noted as of before the question: were this process frozen meanwhile, the reading would count as old.
    _last = _Reading(float(shared), wall, monotonic)
    return _last.shared
