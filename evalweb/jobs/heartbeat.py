"""Threads that do something small at an interval: renew leases, and sweep."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from django.db import connection

from evalweb.core import outages
from evalweb.core.faults import log_fault
from evalweb.jobs import clock, queue
from evalweb.jobs.models import Batch
from evalweb.jobs.processes import this_process

logger = logging.getLogger(__name__)

_RENEWED_BELOW_S = queue.LEASE_S * 5 / 6


@contextmanager
def every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            try:
                outages.if_possible(action)
            except Exception:
                # Were this thread to end, every lease would lapse and no dead run would be noticed.
                log_fault(logger, "A background check failed")
                connection.close()
        connection.close()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def heartbeat(batch_ids: Sequence[int], claims: set[queue.Claim]) -> Iterator[None]:
    """Keep the leases of these batches and of whatever is in `claims`, and tell the claims of a stop."""

    def beat() -> None:
        held = claims.copy()
        for claim in held:
            # Here too, since the job's own thread may not look while the disk is full for a moment.
            claim.spoiled()
        batches = Batch.objects.in_bulk({*batch_ids, *(claim.job.batch_id for claim in held)})
        for claim in held:
            claim.batch_state = batches[claim.job.batch_id].state
        for claim in held:
            # A lapsed lease stays lapsed: the agent's connections did not survive the gap either.
            now = time.time()
            left = claim.held_until - now
            # More than a lease is left when this machine's clock was set back.
            if 0 < left < _RENEWED_BELOW_S or left > queue.LEASE_S:
                kept = claim.row.update(lease_until=clock.now() + queue.LEASE_S)
                claim.held_until = now + queue.LEASE_S if kept else 0
        for batch in batches.values():
            if batch.owner == this_process() and batch.lease_until < clock.now() + _RENEWED_BELOW_S:
                mine = Batch.objects.filter(pk=batch.pk, owner=batch.owner)
                mine.update(lease_until=clock.now() + queue.LEASE_S)

    with every(0.25, beat):
        yield
