"""Who runs what, and what waits. The page and the API both show this."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Literal

from django.db.models import Count, Q
from pydantic import BaseModel, Field

from evalweb.core.faults import SECRET_NAME
from evalweb.experiments.models import Experiment, StepVerdict, Trial
from evalweb.experiments.transitions import CHECK_JOB, TRIAL_JOB
from evalweb.jobs import queue, roster
from evalweb.jobs.holdups import Holdup, holdups
from evalweb.jobs.models import Batch, Job, Worker
from evalweb.jobs.processes import host_and_pid
from evalweb.verifiers.kinds import OBSERVE_JOB
from evalweb.verifiers.models import Inspection, Observation


class Link(BaseModel):
    name: str
    url: str


class RunningJob(Link):
    kind: str
    run: Link = Field(description="The experiment or inspection that it is part of")


class WorkerDocument(BaseModel):
    host: str
    pid: int
    kind: Literal["worker", "launcher"] = Field(description="A launcher runs its own work on threads")
    state: Literal["working", "idle", "stopping", "lost"]
    version: str | None = None
    places: int
    agents: list[str] = []
    sandboxes: list[str] = []
    credentials: list[str] = Field([], description="Names of variables, never their values")
    seen_at: datetime
    jobs: list[RunningJob]


class WaitingWork(BaseModel):
    run: Link
    queued: int
    running: int
    limit: int
    holdups: list[Holdup] = Field(description="Empty when it only waits for its turn, under its own limit")


def all_workers() -> list[WorkerDocument]:
    """By host, the lost ones last."""
    running = list(Job.objects.filter(state=Job.State.RUNNING).select_related("batch").order_by("pk"))
    jobs, own = defaultdict(list), defaultdict[str, dict[int, Batch]](dict)
    for job, described in zip(running, _described(running), strict=True):
        jobs[job.worker].append(described)
        if job.batch.owner:
            own[job.batch.owner][job.batch_id] = job.batch
    found = [_worker(each, jobs[each.name]) for each in Worker.objects.all()]
    found += [_launcher(name, list(batches.values()), jobs[name]) for name, batches in own.items()]
    return sorted(found, key=lambda each: (each.state == "lost", each.host, each.pid))


def waiting_work() -> list[WaitingWork]:
    """First what waits for a person, then by age."""
    unfinished = Job.objects.filter(
        state__in=[Job.State.QUEUED, Job.State.RUNNING], batch__state=Batch.State.OPEN
    )
    counts = unfinished.values_list("batch").annotate(
        queued=Count("pk", filter=Q(state=Job.State.QUEUED)), unfinished=Count("pk")
    )
    waiting = {pk: (queued, total - queued) for pk, queued, total in counts if queued}
    batches = list(Batch.objects.filter(pk__in=waiting).order_by("pk"))
    runs, why = _runs(waiting), holdups(batches)
    found = [
        WaitingWork(
            run=runs[batch.pk],
            queued=waiting[batch.pk][0],
            running=waiting[batch.pk][1],
            limit=batch.limit,
            holdups=why[batch.pk],
        )
        for batch in batches
    ]
    return sorted(found, key=lambda each: not any(holdup.needs_a_person for holdup in each.holdups))


def _worker(worker: Worker, jobs: list[RunningJob]) -> WorkerDocument:
    state: Literal["working", "idle", "stopping"]
    state = "stopping" if worker.stopping else "working" if jobs else "idle"
    return WorkerDocument(
        host=worker.host,
        pid=host_and_pid(worker.name)[1],
        kind="worker",
        state=state if roster.is_present(worker) else "lost",
        version=worker.version,
        places=worker.places,
        agents=worker.has.get("agents", []),
        sandboxes=worker.has.get("sandboxes", []),
        credentials=[name for name in worker.has.get("variables", []) if SECRET_NAME.search(name)],
        seen_at=datetime.fromtimestamp(worker.seen_at, UTC),
        jobs=jobs,
    )


def _launcher(name: str, batches: list[Batch], jobs: list[RunningJob]) -> WorkerDocument:
    host, pid = host_and_pid(name)
    return WorkerDocument(
        host=host,
        pid=pid,
        kind="launcher",
        state="lost" if all(map(queue.is_orphaned, batches)) else "working",
        places=sum(batch.limit for batch in batches),
        seen_at=datetime.fromtimestamp(max(batch.lease_until for batch in batches) - queue.LEASE_S, UTC),
        jobs=jobs,
    )


def _described(jobs: Sequence[Job]) -> list[RunningJob]:
    def subjects(kind: str) -> list[str]:
        return [job.subject for job in jobs if job.kind == kind]

    runs = _runs({job.batch_id for job in jobs})
    trials = Trial.objects.only("task_name", "number").in_bulk(subjects(TRIAL_JOB))
    labels = dict(Observation.objects.filter(pk__in=subjects(OBSERVE_JOB)).values_list("pk", "label"))
    found = []
    for job in jobs:
        run = runs[job.batch_id]
        name, url = "setup and verifier checks" if job.kind == CHECK_JOB else "a step", run.url
        if job.kind == TRIAL_JOB and (trial := trials.get(job.subject)):
            name, url = str(trial), f"/trials/{trial.pk}/"
        elif job.kind == OBSERVE_JOB:
            name = labels.get(int(job.subject), "")
        found.append(RunningJob(name=name, url=url, kind=job.kind, run=run))
    return found


def _runs(batch_ids: Collection[int]) -> dict[int, Link]:
    found = {pk: Link(name=f"batch {pk}", url="/workers/") for pk in batch_ids}
    for experiment in Experiment.objects.filter(batch__in=batch_ids).select_related("suite", "harness"):
        found[experiment.batch_id] = Link(name=str(experiment), url=experiment.get_absolute_url())
    for each in Inspection.objects.filter(batch__in=batch_ids).select_related("task"):
        name = f"{each.kind} · {each.task or each.experiment_id}"
        found[each.batch_id] = Link(name=name, url=each.get_absolute_url())
    steps = StepVerdict.objects.filter(batch__in=batch_ids).order_by()
    for batch, trial, task in steps.values_list(
        "batch", "attempt__trial", "attempt__trial__task_name"
    ).distinct():
        found[batch] = Link(name=f"verify each step · {task}", url=f"/trials/{trial}/")
    return found
