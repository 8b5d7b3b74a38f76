"""Background work that looks at tasks and stored trials, a job for each observation.

A kind registers itself in its app's `ready`:

    register_kind("audit", observe="….auditing.observe", conclude="….auditing.conclude", page="….views.audit")

    def observe(observation: Observation, around: Surroundings, redact: Redactor) -> Result:
        return result_of(verify(observation.version, patch, around, redact=redact), redact)

    def conclude(inspection: Inspection, observations: list[Observation]) -> Result | list[Observation]:
        return {"refuted": sum(each.state == "fail" for each in observations)}

    inspection = start("audit", [Observation(label="#1", attempt=attempt, params={…})], task=task)
    wait([inspection])  # Or `cli.inspecting.follow`, or the template verifiers/parts/progress.html.

`observe` runs outside any transaction and writes no rows; long work calls `around.checkpoint`. If it raises,
or its worker dies twice, the observation's status is `error`. `conclude` runs once all have ended, errors
included, in the transaction that ends the inspection: it must be quick, and may write rows. It returns the
summary, or unsaved observations for a further round, after which it is called again with all of them.
It is not called for an inspection that is cancelled or whose process dies.
"""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.module_loading import import_string

from evalweb.blobs import store
from evalweb.catalog.models import Task, TaskVersion
from evalweb.core import ids, outages
from evalweb.core.faults import log_fault
from evalweb.core.people import local_user
from evalweb.core.storable import storable
from evalweb.experiments import worker_needs
from evalweb.experiments.containment import check_sandbox, choose_sandbox
from evalweb.experiments.credentials import redactor_of_machine
from evalweb.experiments.models import Experiment
from evalweb.experiments.verify import Verification
from evalweb.jobs import queue
from evalweb.jobs.dispatch import check_dispatch, dispatch
from evalweb.jobs.models import Batch, Job
from evalweb.jobs.needs import stored
from evalweb.jobs.processes import this_process
from evalweb.jobs.threads import wait_for_pools
from evalweb.verifiers.kinds import KINDS, OBSERVE_JOB
from evalweb.verifiers.models import Inspection, Observation
from runners import config
from runners.failures import Code, Failure, InputError, Outcome
from runners.judges.settings import JudgeSettings
from runners.redaction import Redactor
from runners.workspace.temporary import clear_abandoned

logger = logging.getLogger(__name__)

Result = dict[str, Any]

AT_ONCE = 2
_TRIES = 2
_POLL_S, _POLLS_BETWEEN_SWEEPS = 0.1, 20
_LOST = Failure(Code.WORKER_LOST, "The process that was working on it died, or the machine slept.")


def start(
    kind: str,
    observations: Sequence[Observation],
    *,
    task: Task | None = None,
    version: TaskVersion | None = None,
    experiment: Experiment | None = None,
    options: Result | None = None,
    sandbox: str | None = None,
    by: str | None = None,
    at_once: int = AT_ONCE,
    runs_commands: bool = True,
    judge: JudgeSettings | None = None,
) -> Inspection:
    """`version` is by default the task's current one, and an observation's the inspection's.

    `judge` is the one that the observations will ask, so that only a worker which has it takes them.
    Raises InputError if the broker is down or, with `runs_commands`, if the sandbox cannot serve.
    """
    version = version or (task.current if task else None)
    versions = {each for each in (version, *(row.version for row in observations)) if each}
    sandbox = choose_sandbox(sandbox, versions, config.environment())
    if runs_commands:
        check_sandbox(sandbox, {each.task.name: each for each in versions})
    check_dispatch()
    with transaction.atomic():
        batch = queue.open_batch(Batch(limit=at_once))
        inspection = Inspection.objects.create(
            kind=kind,
            task=task,
            version=version,
            experiment=experiment,
            options=storable(options or {}),
            sandbox=sandbox,
            by=storable(by or local_user())[:200],
            batch=batch,
        )
        _queue(inspection, observations, judge, runs_commands)
        _conclude_if_due(inspection)
        transaction.on_commit(lambda: dispatch([batch]))
    return inspection


def find_inspection(reference: str) -> Inspection:
    return ids.find(all_inspections(), reference)


def all_inspections() -> QuerySet[Inspection]:
    """Newest first, and as they really stand: one whose process has died no longer counts as running."""
    recover()
    return Inspection.objects.select_related("task", "version", "experiment").order_by("-pk")


def wait(inspections: Sequence[Inspection], on_poll: Callable[[], None] = lambda: None) -> None:
    """Refreshes them once they have ended. Ctrl-C cancels them, and is raised again."""
    active = Inspection.objects.filter(
        pk__in=[each.pk for each in inspections], status=Inspection.Status.RUNNING
    )
    polls = 0
    try:
        with outages.interruptible(), outages.patience():
            while outages.patiently(active.exists):
                outages.if_possible(on_poll)
                time.sleep(_POLL_S)
                if (polls := polls + 1) % _POLLS_BETWEEN_SWEEPS == 0:
                    outages.if_possible(recover)
    except BaseException:
        for inspection in inspections:
            cancel(inspection)
        wait_for_pools(15)
        raise
    on_poll()
    for inspection in inspections:
        inspection.refresh_from_db()
    wait_for_pools(1)


def cancel(inspection: Inspection, by: str | None = None) -> None:
    """What is running ends within a second or two. An inspection that has ended stays as it is."""
    with queue.locked(inspection.batch_id):
        inspection.refresh_from_db()
        if inspection.active:
            _end(inspection, Inspection.Status.CANCELLED, f"Cancelled by {by}." if by else "Cancelled.")


def cancel_own() -> None:
    """This process is about to exit, and nobody else can finish what its threads are running."""
    for each in Inspection.objects.filter(status=Inspection.Status.RUNNING, batch__owner=this_process()):
        cancel(each, by="stopping the server")


def result_of(verification: Verification, redact: Redactor) -> Result:
    """{"outcome", "code", "message", "exit_code", "output": a blob of UTF-8 text, "tests", "findings"}"""
    return failure_result(verification.failure) | {
        "exit_code": verification.exit_code,
        "output": store.put(storable(redact(verification.output)).encode()),
        "tests": verification.tests,
        "findings": [asdict(finding) for finding in verification.findings],
    }


def failure_result(failure: Failure | None) -> Result:
    if failure is None:
        return {"outcome": Outcome.PASS.value, "code": "", "message": ""}
    return {"outcome": failure.outcome.value, "code": str(failure.code), "message": failure.message}


def output_of(observation: Observation) -> str:
    """What the verifier printed, for a result from `result_of`."""
    blob = observation.result.get("output")
    return store.read(blob).decode() if isinstance(blob, str) and blob and store.exists(blob) else ""


def settle(job: Job, status: Observation.Status, result: Result, duration_s: float | None = None) -> None:
    """Under the batch's lock."""
    Observation.objects.filter(pk=job.subject).update(status=status, result=result, duration_s=duration_s)
    _conclude_if_due(Inspection.objects.get(batch=job.batch_id))


def lose(job: Job) -> None:
    """Under the batch's lock. The tries are counted, or a job that kills its worker would never end."""
    # Being claimed and being taken back each count one.
    again = job.claims < 2 * _TRIES - 1
    queue.take_back(job, requeue=again)
    if again:
        Observation.objects.filter(pk=job.subject).update(status=Observation.Status.QUEUED)
    else:
        settle(job, Observation.Status.ERROR, failure_result(_LOST))


def recover() -> None:
    for seen in Inspection.objects.filter(status=Inspection.Status.RUNNING).select_related("batch"):
        if not (queue.is_orphaned(seen.batch) or queue.abandoned_jobs(seen.batch)):
            continue
        clear_abandoned()
        with queue.locked(seen.batch_id) as batch:
            seen.refresh_from_db()
            if seen.active and queue.is_orphaned(batch):
                _end(
                    seen,
                    Inspection.Status.FAILED,
                    "The process that was running it has died. Start it again.",
                )
            for job in queue.abandoned_jobs(batch):
                lose(job)


def _queue(
    inspection: Inspection,
    observations: Sequence[Observation],
    judge: JudgeSettings | None = None,
    runs_commands: bool = True,
) -> None:
    for each in observations:
        each.inspection, each.version = inspection, each.version or inspection.version
        each.label, each.params = storable(each.label), storable(each.params)
    rows = Observation.objects.bulk_create(observations, batch_size=500)
    needs = None if inspection.batch.owner else _needs(inspection, rows, judge, runs_commands)
    queue.add(inspection.batch_id, OBSERVE_JOB, ((str(row.pk), 0) for row in rows), needs)


def _needs(
    inspection: Inspection, rows: Sequence[Observation], judge: JudgeSettings | None, runs_commands: bool
) -> dict[str, int | None]:
    of_judge, versions = worker_needs.of_judge(judge), {row.version for row in rows if row.version}
    if not runs_commands:
        needs = stored([*of_judge, *worker_needs.of_blobs(versions)])
        return dict.fromkeys((str(row.pk) for row in rows), needs)
    sets = worker_needs.of_versions(versions, inspection.sandbox, of_judge)
    return {str(row.pk): sets[row.version.pk] for row in rows if row.version}


def _conclude_if_due(inspection: Inspection) -> None:
    if inspection.observations.filter(status__in=Observation.OPEN).exists():
        return
    try:
        with transaction.atomic():
            conclude = import_string(KINDS[inspection.kind].conclude)
            concluded = conclude(inspection, list(inspection.observations.all()))
    except InputError as error:
        _end(inspection, Inspection.Status.FAILED, str(error))
    except Exception as error:
        if outages.outage_in(error):
            raise
        log_fault(logger, f"{inspection.pk} could not be concluded")
        _end(inspection, Inspection.Status.FAILED, redactor_of_machine()(f"evalweb itself failed: {error!r}"))
    else:
        if concluded and isinstance(concluded, list):
            _queue(inspection, concluded)
        else:
            inspection.summary = storable(concluded or {})
            _end(inspection, Inspection.Status.FINISHED)


def _end(inspection: Inspection, status: Inspection.Status, message: str = "") -> None:
    if status != Inspection.Status.FINISHED:
        Batch.objects.filter(pk=inspection.batch_id).update(state=Batch.State.HALTED)
        Job.objects.filter(batch=inspection.batch_id).update(state=Job.State.DONE)
        inspection.observations.filter(status__in=Observation.OPEN).update(
            status=Observation.Status.CANCELLED
        )
    inspection.status, inspection.message, inspection.finished_at = status, storable(message), timezone.now()
    inspection.save()
