"""Works through batches on threads of this process."""

import logging
import threading
import time
from collections.abc import Sequence

from django.db import connection

from evalweb.core import outages
from evalweb.core.faults import log_fault
from evalweb.jobs import queue, registry
from evalweb.jobs.heartbeat import every, heartbeat

logger = logging.getLogger(__name__)

_pools: set["Pool"] = set()


class Pool:
    """Its threads end when their batches have nothing left to run."""

    def __init__(self, batch_ids: Sequence[int], size: int) -> None:
        self._batch_ids, self._size = batch_ids, size
        self._claims: set[queue.Claim] = set()
        self._changed = threading.Condition()
        # Daemons, so that a second Ctrl-C leaves at once. The supervisors still end the agents.
        self._keeper = threading.Thread(target=self._keep, daemon=True)
        _pools.add(self)
        self._keeper.start()

    def _keep(self) -> None:
        workers = [threading.Thread(target=self._work, daemon=True) for _ in range(self._size)]
        with heartbeat(self._batch_ids, self._claims), every(5, registry.sweep):
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
        _pools.discard(self)

    def _work(self) -> None:
        more = True
        while more:
            try:
                more = self._take_a_turn()
            except Exception as error:
                if not outages.noted(error):
                    log_fault(logger, "No job could be taken")
                connection.close()
                time.sleep(1)
        connection.close()

    def _take_a_turn(self) -> bool:
        with self._changed:
            # Asked first: a job that is running now may queue another before it ends.
            busy = bool(self._claims) or any(map(queue.is_running, self._batch_ids))
            untried, claim = set(self._batch_ids), None
            # A batch that is slowed must not hold up the others.
            while not claim and (next_job := queue.first_waiting(untried)):
                untried.remove(next_job.batch_id)
                busy, claim = True, queue.claim_next(next_job.batch_id)
            if not claim:
                if busy:
                    self._changed.wait(0.5)
                return busy
            self._claims.add(claim)
        try:
            registry.handle(claim)
        finally:
            with self._changed:
                self._claims.discard(claim)
                self._changed.notify_all()
        return True


def wait_for_pools(timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    for pool in _pools.copy():
        pool._keeper.join(max(0, deadline - time.monotonic()))
