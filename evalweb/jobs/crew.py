"""A worker's threads. They take any job whose needs this machine meets, from each batch in turn."""

import logging
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import connection
from django.db.models import Count

from evalweb.core import outages
from evalweb.core.faults import log_fault
from evalweb.core.version import __version__
from evalweb.jobs import clock, queue, registry, roster
from evalweb.jobs.heartbeat import every, heartbeat
from evalweb.jobs.models import Batch, NeedSet, Worker
from evalweb.jobs.needs import Need, key_of
from evalweb.jobs.processes import this_process

logger = logging.getLogger(__name__)

# Only a launch is announced. A place that has come free elsewhere, or a pause's end, is found by looking.
_LOOK_S = 1.0
_REPORT_S = min(5.0, queue.LEASE_S / 4)
# So that a CLI which is installed, or a key which is put into `.env`, counts without a restart.
_ASK_UNMET_AGAIN_S, _ASK_ALL_AGAIN_S = 3.0, 15.0
_FORGET_LOST_S = 24 * 3600

_current = threading.local()


class Crew:
    def __init__(
        self, places: int, *, lack_of: Callable[[Need], str], has: Callable[[], dict[str, list[str]]]
    ) -> None:
        """`lack_of` says why this machine does not meet a need, or nothing. `has` is for people to read."""
        self._places, self._lack_of, self._has = places, lack_of, has
        self._claims: set[queue.Claim] = set()
        self._awaited: dict[queue.Claim, int] = {}
        self._served: dict[int, float] = {}
        self._lacks: dict[int, list[list[str]]] = {}
        self._lacks_room: dict[int | None, list[list[str]]] = {}
        self._described: dict[str, list[str]] = {}
        self._started_at, self._asked_at, self._described_at = time.time(), 0.0, 0.0
        self._woken, self._reporting = threading.Event(), threading.Lock()
        self.stopping = False

    @property
    def running(self) -> int:
        return len(self._claims)

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        """Take no more jobs. `work` returns once the running ones have ended."""
        self.stopping = True
        self.wake()

    def give_up(self) -> None:
        """End the running jobs now, as if their leases had run out, so that other workers take them."""
        self.stop()
        for claim in self._claims.copy():
            claim.held_until = 0

    def work(self) -> None:
        with heartbeat([], self._claims), every(_REPORT_S, self._report), every(_REPORT_S, registry.sweep):
            while self._claims or not self.stopping:
                self._woken.clear()
                with _surviving():
                    self._fill_places()
                self._woken.wait(_LOOK_S)
        with _surviving():
            Worker.objects.filter(name=this_process()).delete()
        connection.close()

    def _fill_places(self) -> None:
        backlog = roster.backlog(roster.queued().filter(batch__owner=""))
        self._ask({needs for _, needs in backlog if needs})
        self._ask_for_room({needs for _, needs in backlog})
        met = [needs for needs, lacks in self._lacks.items() if not lacks]
        wanted = {batch for batch, needs in backlog if needs is None or needs in met}
        self._served = {batch: self._served.get(batch, 0) for batch in wanted}
        if not (wanted and self._has_room()):
            return
        running = Counter(dict(queue.running(wanted).values_list("batch").annotate(count=Count("*"))))
        # `claim_next` decides under the lock. This only spares it the batches that are plainly full.
        wanted = {pk for pk, batch in Batch.objects.in_bulk(wanted).items() if running[pk] < batch.places}
        while self._has_room():
            if self.stopping:
                wanted &= set(self._awaited.copy().values())
            if not wanted:
                return
            # The batch with the fewest jobs running anywhere, and of those the one that has waited longest.
            batch = min(wanted, key=lambda pk: (running[pk], self._served[pk], pk))
            if claim := queue.claim_next(batch, met):
                running[batch], self._served[batch] = running[batch] + 1, time.monotonic()
                self._claims.add(claim)
                threading.Thread(target=self._handle, args=[claim], daemon=True).start()
            else:
                wanted.remove(batch)

    def _has_room(self) -> bool:
        return len(self._claims) - len(self._awaited) < self._places

    def _ask(self, waiting: set[int]) -> None:
        """Finds out which of these NeedSets this machine meets, and tells the others."""
        kept = {needs: lacks for needs, lacks in self._lacks.items() if needs in waiting}
        now = time.monotonic()
        if stale := not self._described or now - self._described_at > _ASK_ALL_AGAIN_S:
            self._described, self._described_at, kept = self._has(), now, {}
        if now - self._asked_at > _ASK_UNMET_AGAIN_S:
            self._asked_at, kept = now, {needs: lacks for needs, lacks in kept.items() if not lacks}
        reasons: dict[str, str] = {}
        for row in NeedSet.objects.filter(pk__in=waiting - kept.keys()):
            for need in row.needs:
                if key_of(need) not in reasons:
                    reasons[key_of(need)] = self._lack_of(need)
            kept[row.pk] = [[need["label"], why] for need in row.needs if (why := reasons[key_of(need)])]
        before, self._lacks = self._lacks, kept
        if stale or self.stopping or any(lacks != before.get(needs, []) for needs, lacks in kept.items()):
            self._report()

    def _ask_for_room(self, waiting: set[int | None]) -> None:
        """`claim_next` takes nothing while the disk is full. This tells the others why."""
        before = self._lacks_room
        try:
            outages.need_room()
            self._lacks_room = {}
        except outages.Outage as full:
            self._lacks_room = {needs: [["room on its disk", f"{full} Free some."]] for needs in waiting}
        if self._lacks_room != before:
            self._report()

    def _report(self) -> None:
        with self._reporting:
            now, told = clock.now(), dict[str, list[list[str]]]()
            for needs, lacks in (*self._lacks_room.items(), *self._lacks.items()):
                if lacks:
                    told.setdefault(str(needs), []).extend(lacks)
            Worker.objects.update_or_create(
                name=this_process(),
                defaults={
                    "host": socket.gethostname()[:255],
                    "version": __version__,
                    "places": self._places,
                    "has": self._described,
                    "lacks": told,
                    "stopping": self.stopping,
                    "started_at": self._started_at,
                    "seen_at": now,
                },
            )
            Worker.objects.filter(seen_at__lt=now - _FORGET_LOST_S).delete()

    def _handle(self, claim: queue.Claim) -> None:
        _current.crew, _current.claim = self, claim
        try:
            with _surviving():
                registry.handle(claim)
        finally:
            connection.close()
            self._claims.discard(claim)
            self.wake()


def at_once(wanted: int) -> int:
    """How many things a job may do side by side. A run's limit is for all workers, not for this one."""
    crew: Crew | None = getattr(_current, "crew", None)
    return min(wanted, crew._places) if crew else wanted


@contextmanager
def waiting_for(batch_id: int) -> Iterator[None]:
    """A job that only waits for another batch gives up its place, which may be the only one there is."""
    if crew := getattr(_current, "crew", None):
        crew._awaited[_current.claim] = batch_id
        crew.wake()
    try:
        yield
    finally:
        if crew:
            del crew._awaited[_current.claim]


@contextmanager
def _surviving() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Were the worker to end, it would take its running trials with it.
        if not outages.noted(error):
            log_fault(logger, "The worker could not look for work")
            connection.close()
