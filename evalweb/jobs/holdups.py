"""Why a batch's jobs wait, in words for pages, the API and the terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from django.db.models import Count
from pydantic import BaseModel, Field

from evalweb.core import formats
from evalweb.jobs import pacing, roster
from evalweb.jobs.models import Batch, Job, Worker


class Lack(BaseModel):
    need: str
    why: str = Field(description="As the workers say it, with the fix")
    hosts: list[str]

    def __str__(self) -> str:
        return f"Needs {self.need}. On {formats.some_of(self.hosts)}: {self.why}"


class Holdup(BaseModel):
    kind: Literal["no_worker", "unmet_needs", "rate_limit", "workers_busy"]
    title: str
    text: str
    lacks: list[Lack] = []

    @property
    def needs_a_person(self) -> bool:
        return self.kind in ("no_worker", "unmet_needs")


def holdups(batches: Sequence[Batch]) -> dict[int, list[Holdup]]:
    """By the batch's id. Waiting for a place under the batch's own limit is none."""
    batches = [batch for batch in batches if batch.state == Batch.State.OPEN]
    found = defaultdict[int, list[Holdup]](list, {batch.pk: list(_slowed(batch)) for batch in batches})
    shared = {batch.pk: batch for batch in batches if not batch.owner}
    if not (backlog := roster.backlog(roster.queued().filter(batch__in=shared))):
        return found
    workers = [worker for worker in roster.present_workers() if not worker.stopping]
    on_worker, of_batch = Counter[str](), Counter[int]()
    running = Job.objects.filter(state=Job.State.RUNNING).values_list("worker", "batch")
    for name, batch_id, count in running.annotate(count=Count("*")):
        on_worker[name] += count
        of_batch[batch_id] += count
    for pk, batch in shared.items():
        waiting = {needs: count for (batch_id, needs), count in backlog.items() if batch_id == pk}
        able = [each for each in workers if not all(map(each.lacks_for, waiting))]
        if waiting and not workers:
            found[pk].append(_NO_WORKER)
        elif stranded := [needs for needs in waiting if all(each.lacks_for(needs) for each in workers)]:
            found[pk].append(_unmet(stranded, workers, only_some=len(stranded) < len(waiting)))
        if able and of_batch[pk] < batch.places and all(on_worker[each.name] >= each.places for each in able):
            found[pk].append(_BUSY)
    return found


_NO_WORKER = Holdup(
    kind="no_worker",
    title="No worker is running.",
    text="Start one with `evalweb worker`, with the same `EVALWEB_DATABASE_URL`, `EVALWEB_REDIS_URL` and "
    "`EVALWEB_BLOB_URL` as here. The work then starts by itself.",
)
_BUSY = Holdup(
    kind="workers_busy",
    title="The workers are busy.",
    text="Each place that comes free goes to the run that has the fewest.",
)


def _unmet(stranded: list[int | None], workers: list[Worker], *, only_some: bool) -> Holdup:
    hosts = defaultdict[tuple[str, str], dict[str, None]](dict)
    for needs in sorted(stranded, key=str):
        for worker in workers:
            for need, why in worker.lacks_for(needs):
                hosts[need, why][worker.host] = None
    return Holdup(
        kind="unmet_needs",
        title=f"No worker can take {'some of this work' if only_some else 'the work that is left'}.",
        text="Give one worker all that it lacks, or start one that has it. The work then starts by itself.",
        lacks=[Lack(need=need, why=why, hosts=list(names)) for (need, why), names in hosts.items()],
    )


def _slowed(batch: Batch) -> Iterator[Holdup]:
    said = []
    if batch.paused_until and (left := pacing.pause_left_s(batch)):
        said.append(f"No trial starts for {formats.duration(left)}.")
    if batch.places < batch.limit:
        said.append(f"Trials now start {batch.places} at a time, in place of {batch.limit}.")
        said.append("Each that gets through adds a place back.")
    if said:
        yield Holdup(kind="rate_limit", title="Slowed by a rate limit (429).", text=" ".join(said))
