"""Adding, claiming and taking back jobs. Every change happens under the lock of the job's batch."""

import copy
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from django.conf import settings
from django.db import transaction
from django.db.models import F, Model, Q, QuerySet

from evalweb.core import outages
from evalweb.core.statements import Select, Update, save
from evalweb.jobs import clock
from evalweb.jobs.models import Batch, Job
from evalweb.jobs.processes import is_alive, this_process

LEASE_S: float = settings.EVALWEB_LEASE_S

T = TypeVar("T")


def _claimed(pk: int, claims: int) -> QuerySet[Job]:
    return Job.objects.filter(pk=pk, claims=claims, state=Job.State.RUNNING)


_LOCK = Select(lambda pk: Batch.objects.select_for_update(no_key=True).filter(pk=pk))
_CLAIMED, _CHANGE_CLAIMED = Select(_claimed), Update(_claimed)
_RUNNING = Select(lambda batch_id: Job.objects.filter(batch=batch_id, state=Job.State.RUNNING))
_NEXT = Select(lambda batch_id: _queued().filter(batch=batch_id)[:1])
_NEXT_WITHOUT_NEEDS = Select(lambda batch_id: _queued().filter(batch=batch_id, needs=None)[:1])


class Halted(Exception):
    """Someone has told the batch's running jobs to stop."""


class Lapsed(Exception):
    """The lease ran out unrenewed (the machine slept, or the process was frozen), or the disk is full."""


class Overtaken(Exception):
    """The job was taken back. Nothing more may be written for this claim."""


@contextmanager
def locked(batch_id: int) -> Iterator[Batch]:
    # Locking the jobs alone would let several claimers count the same free place.
    with transaction.atomic():
        outages.limit_idling()
        yield _LOCK.get(batch_id)


@dataclass(eq=False)
class Claim:
    job: Job
    batch_state: str = Batch.State.OPEN
    """Kept current by the heartbeat, as is `held_until`."""
    held_until: float = field(default_factory=lambda: time.time() + LEASE_S)
    """The lease's end by this machine's clock. `Job.lease_until` is by the shared one."""
    cut_off: str = ""
    """The outage that spoiled the job's work, if one did."""

    @property
    def row(self) -> QuerySet[Job]:
        """The job, for as long as it is this claim's."""
        return _claimed(self.job.pk, self.job.claims)

    @property
    def lapsed(self) -> bool:
        # The wall clock, because the monotonic one stands still while a machine sleeps.
        return time.time() > self.held_until or bool(self.cut_off)

    def spoiled(self, error: Exception | None = None) -> bool:
        """Whether an outage has spoiled the job's work. A failure on a full disk says nothing of a task."""
        try:
            outages.need_room(workspaces_only=error is None)
        except outages.Outage as full:
            error = full
        if error and not self.cut_off and outages.noted(error):
            self.cut_off = outages.outage_in(error)
        return bool(self.cut_off)

    def checkpoint(self) -> None:
        if self.spoiled() or self.lapsed:
            raise Lapsed
        if self.batch_state == Batch.State.HALTED:
            raise Halted

    def wait(self, seconds: float) -> None:
        """Sleep, but no longer than new work may start."""
        until = time.monotonic() + seconds
        while self.batch_state == Batch.State.OPEN and (left := until - time.monotonic()) > 0:
            time.sleep(min(left, 0.1))

    @contextmanager
    def guarded(self) -> Iterator[Batch]:
        """A transaction that happens only if the job is still this claim's."""
        with locked(self.job.batch_id) as batch:
            if not _CLAIMED.count(self.job.pk, self.job.claims):
                raise Overtaken
            yield batch

    def write(self, action: Callable[[Batch], T], *changed: Model) -> T:
        """A guarded transaction that outlasts an outage, and takes effect once.

        `changed` are the rows that `action` alters in memory. They are put back before it is repeated.
        """
        number = self.job.writes = self.job.writes + 1
        before, results = list(map(copy.copy, changed)), list[T]()

        def once() -> T:
            with locked(self.job.batch_id) as batch:
                if results and Job.objects.filter(pk=self.job.pk, claims=self.job.claims, writes=number):
                    return results[-1]
                if not _CHANGE_CLAIMED(self.job.pk, self.job.claims, writes=number):
                    raise Overtaken
                for row, saved in zip(changed, before, strict=True):
                    row.__dict__ = vars(copy.copy(saved))
                results.append(action(batch))
            return results[-1]

        return outages.patiently(once)

    def finish(self) -> None:
        _CHANGE_CLAIMED(self.job.pk, self.job.claims, state=Job.State.DONE)

    def release(self) -> None:
        self.row.update(state=Job.State.QUEUED)


def open_batch(batch: Batch) -> Batch:
    """Make it this process's to work on, or any Celery worker's, and forget what it had queued."""
    batch.state, batch.lease_until = Batch.State.OPEN, clock.now() + LEASE_S
    batch.owner = "" if settings.EVALWEB_REDIS_URL else this_process()
    batch.paused_until, batch.slowed_to = 0, None
    batch.save()
    batch.jobs.filter(state=Job.State.QUEUED).delete()
    return batch


def add(
    batch_id: int,
    kind: str,
    subjects: Iterable[tuple[str, int]],
    needs: Mapping[str, int | None] | None = None,
) -> None:
    """Each subject comes with a rank; lower ranks are claimed first. `needs` has its NeedSet's id."""
    jobs = (
        Job(batch_id=batch_id, kind=kind, subject=subject, rank=rank, needs_id=(needs or {}).get(subject))
        for subject, rank in subjects
    )
    Job.objects.bulk_create(jobs, batch_size=500)


def waiting(batch_ids: Iterable[int]) -> QuerySet[Job]:
    return _queued().filter(batch__in=batch_ids)


def _queued() -> QuerySet[Job]:
    return Job.objects.filter(batch__state=Batch.State.OPEN, state=Job.State.QUEUED).order_by("rank", "pk")


def running(batch_ids: Iterable[int]) -> QuerySet[Job]:
    return Job.objects.filter(batch__in=batch_ids, state=Job.State.RUNNING)


def is_running(batch_id: int) -> bool:
    return bool(_RUNNING.count(batch_id))


def has_work(batch_id: int) -> bool:
    return is_running(batch_id) or bool(_NEXT.count(batch_id))


def first_waiting(batch_ids: Iterable[int]) -> Job | None:
    firsts = filter(None, map(_NEXT.first, batch_ids))
    return min(firsts, key=lambda job: (job.rank, job.pk), default=None)


def claim_next(batch_id: int, met: Collection[int] = ()) -> Claim | None:
    """Its first job that has no needs, or whose NeedSet is among those `met`."""
    if not outages.if_possible(outages.need_room):
        return None
    with locked(batch_id) as batch:
        if batch.owner not in ("", this_process()) or batch.paused_until > clock.now():
            return None
        if _RUNNING.count(batch_id) >= batch.places:
            return None
        if met:
            job = waiting([batch_id]).filter(Q(needs=None) | Q(needs__in=met)).first()
        else:
            job = _NEXT_WITHOUT_NEEDS.first(batch_id)
        if not job:
            return None
        job.state, job.worker, job.lease_until = Job.State.RUNNING, this_process(), clock.now() + LEASE_S
        job.claims += 1
        save(job)
        return Claim(job)


def abandoned_jobs(batch: Batch) -> list[Job]:
    return [
        job for job in running([batch.pk]) if job.lease_until < clock.now() or is_alive(job.worker) is False
    ]


def take_back(job: Job, *, requeue: bool) -> None:
    state = Job.State.QUEUED if requeue else Job.State.DONE
    Job.objects.filter(pk=job.pk).update(state=state, claims=F("claims") + 1)


def is_orphaned(batch: Batch) -> bool:
    """Whether the only process that may work on it is gone. One that merely slept is not."""
    if not batch.owner:
        return False
    alive = is_alive(batch.owner)
    return batch.lease_until < clock.now() if alive is None else not alive
