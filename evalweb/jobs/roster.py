"""Which workers there are, and how much work waits for them."""

from collections import Counter
from dataclasses import dataclass

from django.db.models import Count, QuerySet

from evalweb.jobs import clock, queue
from evalweb.jobs.models import Batch, Job, Worker
from evalweb.jobs.processes import is_alive


def is_present(worker: Worker) -> bool:
    return clock.now() - worker.seen_at < queue.LEASE_S and is_alive(worker.name) is not False


def present_workers() -> list[Worker]:
    return list(filter(is_present, Worker.objects.order_by("host", "pk")))


def queued() -> QuerySet[Job]:
    return Job.objects.filter(state=Job.State.QUEUED, batch__state=Batch.State.OPEN)


def backlog(jobs: QuerySet[Job]) -> Counter[tuple[int, int | None]]:
    """How many there are, by the ids of their batch and of their needs."""
    rows = jobs.order_by().values_list("batch", "needs").annotate(count=Count("*"))
    return Counter({(batch, needs): count for batch, needs, count in rows})


@dataclass(frozen=True)
class Load:
    queued: int
    running: int
    stranded: int
    """Of the queued jobs, those that no present worker can take."""
    workers: int
    lost_workers: int
    """They went silent within the last day, without signing off."""
    places: int
    """The jobs that the present workers can run at once."""


def load() -> Load:
    """The figures for monitoring, of the whole store. Jobs on a launcher's own threads count too."""
    known = list(Worker.objects.all())
    present = list(filter(is_present, known))
    taking = [worker for worker in present if not worker.stopping]
    return Load(
        queued=queued().count(),
        running=Job.objects.filter(state=Job.State.RUNNING).count(),
        stranded=sum(
            count
            for (_, needs), count in backlog(queued().filter(batch__owner="")).items()
            if all(worker.lacks_for(needs) for worker in taking)
        ),
        workers=len(present),
        lost_workers=len(known) - len(present),
        places=sum(worker.places for worker in taking),
    )
