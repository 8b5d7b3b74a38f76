"""Runs the verifier on an attempt's snapshots, a job for each distinct one. No trial changes."""

import logging

from django.db import transaction
from django.db.models import QuerySet

from evalweb.blobs import store
from evalweb.core.faults import log_fault, redactor_of_machine
from evalweb.core.storable import storable
from evalweb.experiments import worker_needs
from evalweb.experiments.commands import Surroundings
from evalweb.experiments.containment import check_sandbox
from evalweb.experiments.credentials import redactor_for
from evalweb.experiments.models import Attempt, StepVerdict
from evalweb.experiments.time_travel import flaw_of, why_not_rebuilt
from evalweb.experiments.transitions import STEP_JOB
from evalweb.experiments.verify import verify
from evalweb.jobs import queue
from evalweb.jobs.dispatch import check_dispatch, dispatch
from evalweb.jobs.models import Batch, Job
from runners import config
from runners.failures import Code, Failure, InputError, Outcome
from runners.sandboxes import get_sandbox

logger = logging.getLogger(__name__)

_AT_ONCE = 2
_LOST = Failure(Code.WORKER_LOST, "The process that was verifying died, or the machine slept. Verify again.")


def why_not(attempt: Attempt) -> str:
    if (version := attempt.trial.version) and not version.spec.verifier:
        how = "on its answer" if version.spec.has_check else "by a rubric alone"
        how = "as a boundary check" if version.spec.probe else how
        how = "by whether a skill loads" if version.spec.trigger else how
        return f"Its task is graded {how}, so there is no verifier to run."
    return why_not_rebuilt(attempt) or ("" if attempt.outcome else "The attempt has not ended yet.")


def verify_steps(attempt: Attempt) -> None:
    """In the background. Asking again while that goes on adds nothing; asking later observes afresh."""
    if refusal := why_not(attempt):
        raise InputError(refusal)
    trial = attempt.trial
    assert trial.version
    check_dispatch()
    check_sandbox(trial.experiment.sandbox, {trial.task_name: trial.version})
    recover()
    patches = dict.fromkeys(each.patch for each in attempt.snapshots.defer("files") if not flaw_of(each))
    with queue.locked(trial.experiment.batch_id):
        if attempt.step_verdicts.filter(outcome="").exists():
            return
        batch = queue.open_batch(Batch(limit=_AT_ONCE))
        rows = [attempt.step_verdicts.create(batch=batch, patch=patch) for patch in patches]
        sets = {} if batch.owner else worker_needs.of_versions([trial.version], trial.experiment.sandbox)
        needs = {str(row.pk): sets.get(trial.version.pk) for row in rows}
        queue.add(batch.pk, STEP_JOB, ((str(row.pk), 0) for row in rows), needs)
        transaction.on_commit(lambda: dispatch([batch]))


def latest_verdicts(attempt: Attempt) -> dict[str, StepVerdict]:
    """By patch, of the latest request."""
    if attempt.step_verdicts.filter(outcome="").exists():
        recover()
    rows = attempt.step_verdicts.all()
    return {row.patch: row for row in rows.filter(batch__in=rows.order_by("-pk").values("batch")[:1])}


def run_step_job(claim: queue.Claim) -> None:
    row = StepVerdict.objects.select_related("attempt__trial__experiment").get(pk=claim.job.subject)
    trial, host = row.attempt.trial, config.environment()
    assert trial.version
    redact = redactor_for(trial.version, None, host)
    try:
        around = Surroundings(
            get_sandbox(trial.experiment.sandbox), host, lambda event: None, claim.checkpoint
        )
        failure = verify(trial.version, store.read(row.patch), around, redact=redact).failure
    except (queue.Halted, queue.Lapsed):
        failure = _LOST
    except Exception as error:
        if not claim.spoiled(error):
            log_fault(logger, f"{claim.job} broke off")
        failure = Failure(Code.WORKER_CRASHED, redactor_of_machine()(f"evalweb itself failed: {error!r}"))
    failure = _LOST if failure and claim.spoiled() else failure

    def end(_: Batch) -> None:
        said = storable(redact(failure.message)) if failure else ""
        _settle(StepVerdict.objects.filter(pk=row.pk), failure, said)
        claim.finish()

    claim.write(end)


def recover() -> None:
    for seen in Batch.objects.filter(pk__in=StepVerdict.objects.filter(outcome="").values("batch")):
        if not (queue.is_orphaned(seen) or queue.abandoned_jobs(seen)):
            continue
        with queue.locked(seen.pk) as batch:
            unfinished = batch.jobs.exclude(state=Job.State.DONE)
            for job in list(unfinished) if queue.is_orphaned(batch) else queue.abandoned_jobs(batch):
                queue.take_back(job, requeue=False)
                _settle(StepVerdict.objects.filter(pk=job.subject), _LOST, _LOST.message)


def _settle(rows: QuerySet[StepVerdict], failure: Failure | None, message: str) -> None:
    outcome, code = (failure.outcome, failure.code) if failure else (Outcome.PASS, "")
    rows.update(outcome=outcome, code=code, message=message)
