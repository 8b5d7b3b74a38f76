"""Every change of state of an experiment and its trials. All of them run inside `changing`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import TypeVar

from django.db.models import Model
from django.utils import timezone

from evalweb.core import formats, statements, wake_ups
from evalweb.core.storable import storable
from evalweb.experiments import hooks
from evalweb.experiments.models import Experiment, Trial
from evalweb.jobs import queue
from evalweb.jobs.models import Batch
from runners.failures import Code, Failure, Outcome, Retry

CHECK_JOB, TRIAL_JOB, STEP_JOB = "experiment.check", "experiment.trial", "attempt.verify_step"

Reason = Experiment.StopReason
T = TypeVar("T")

_OF_BATCH = statements.Select(lambda batch_id: Experiment.objects.filter(batch=batch_id))


class Next(Enum):
    """What becomes of a trial after an attempt."""

    DONE = auto()
    RETRY = auto()
    WAIT_FOR_RESUME = auto()


@contextmanager
def changing(batch_id: int, claim: queue.Claim | None = None) -> Iterator[Experiment]:
    """The batch's experiment, fresh and locked. It is then saved, and ended if nothing is left to run."""
    with claim.guarded() if claim else queue.locked(batch_id) as batch, _revised(batch) as experiment:
        yield experiment


def change(claim: queue.Claim, action: Callable[[Experiment], T], *changed: Model) -> T:
    """`changing` for a job: it outlasts an outage, and takes effect once. See `Claim.write`."""

    def revise(batch: Batch) -> T:
        with _revised(batch) as experiment:
            return action(experiment)

    return claim.write(revise, *changed)


@contextmanager
def _revised(batch: Batch) -> Iterator[Experiment]:
    experiment = _OF_BATCH.get(batch.pk)
    experiment.batch = batch
    experiment.revision += 1
    yield experiment
    if experiment.active and not queue.has_work(batch.pk):
        _end(experiment)
    statements.save(experiment)
    wake_ups.send_on_commit()


def _end(experiment: Experiment) -> None:
    experiment.finished_at = timezone.now()
    if not experiment.trials.filter(outcome__in=("", Outcome.CANCELLED)).exists():
        # A stop that came too late to stop anything.
        experiment.status, experiment.stop_reason, experiment.stop_message = (
            Experiment.Status.FINISHED,
            "",
            "",
        )
    elif experiment.stop_reason == Reason.CANCELLED:
        experiment.status = Experiment.Status.CANCELLED
    else:
        experiment.status = Experiment.Status.STOPPED


def queue_work(experiment: Experiment, *, checked: bool) -> None:
    from evalweb.experiments import worker_needs

    for_workers = not experiment.batch.owner
    if not checked:
        needs = {experiment.pk: worker_needs.of_checks(experiment)} if for_workers else None
        queue.add(experiment.batch_id, CHECK_JOB, [(experiment.pk, 0)], needs)
        return
    # In rounds, so that a run which stops early has tried every task about equally often. The cells of a
    # matrix get the same ranks, so they take turns, and a provider's bad hour hits them all alike.
    waiting = experiment.trials.filter(status=Trial.Status.QUEUED).order_by("number", "pk")
    ranked = enumerate(waiting.values_list("pk", flat=True), 1)
    needs = worker_needs.of_trials(experiment) if for_workers else None
    queue.add(experiment.batch_id, TRIAL_JOB, ((trial, rank) for rank, trial in ranked), needs)


def stop(experiment: Experiment, reason: Reason, message: str, *, at_once: bool) -> None:
    """Start no more trials. Running ones are ended `at_once`, or else may finish."""
    if at_once or not experiment.stop_reason:
        if experiment.stop_reason != Reason.CANCELLED:
            experiment.stop_reason, experiment.stop_message = reason, storable(message)
        experiment.batch.state = Batch.State.HALTED if at_once else Batch.State.DRAINING
        experiment.batch.save(update_fields=["state"])


def save_trial(experiment: Experiment, trial: Trial) -> None:
    trial.revision = experiment.revision
    statements.save(trial)


def set_aside(experiment: Experiment, trial: Trial) -> Next:
    """The run is stopping, and this trial has no result."""
    if experiment.stop_reason == Reason.CANCELLED:
        trial.status, trial.outcome, trial.finished_at = (
            Trial.Status.FINISHED,
            Outcome.CANCELLED,
            timezone.now(),
        )
    else:
        trial.status = Trial.Status.QUEUED
    save_trial(experiment, trial)
    return Next.WAIT_FOR_RESUME


def conclude(
    experiment: Experiment, trial: Trial, failure: Failure | None, *, may_retry: bool = True
) -> Next:
    """Apply the outcome table to an attempt that passed (None) or did not."""
    if failure and failure.usage_limit:
        said = f"The subscription's usage limit is reached ({failure.message}). Resume once it has reset."
        stop(experiment, Reason.USAGE_LIMIT, said, at_once=False)
        return set_aside(experiment, trial)
    if failure and may_retry and _has_retry_left(experiment, trial, failure):
        trial.retried = [*trial.retried, failure.code]
        if experiment.stop_reason:
            return set_aside(experiment, trial)
        save_trial(experiment, trial)
        return Next.RETRY

    trial.status, trial.finished_at = Trial.Status.FINISHED, timezone.now()
    trial.outcome = failure.outcome if failure else Outcome.PASS
    trial.code, trial.message = (failure.code, storable(failure.message)) if failure else ("", "")
    save_trial(experiment, trial)
    hooks.trial_finished(trial, experiment)
    # A prompt that keeps the agent busy until its time is up says nothing of the infrastructure.
    # Nor does a probe that waits for a judge to be set.
    waits = trial.code == Code.JUDGE_FAILED and not experiment.judge
    broken = trial.outcome == Outcome.ERROR and trial.code != Code.SKILL_UNDECIDED and not waits
    experiment.errors_in_a_row = experiment.errors_in_a_row + 1 if broken else 0
    if 0 < experiment.stop_after_infra <= experiment.errors_in_a_row:
        errors = formats.count(experiment.errors_in_a_row, "trial")
        said = (
            f"Stopped after {errors} in a row ended in an error; the last was {trial.code}: {trial.message}"
        )
        stop(experiment, Reason.INFRASTRUCTURE, said, at_once=False)
    return Next.DONE


def _has_retry_left(experiment: Experiment, trial: Trial, failure: Failure) -> bool:
    setup_retries = trial.retried.count(Code.SETUP_FAILED)
    if failure.retry is Retry.ONCE:
        return not setup_retries
    return failure.retry is Retry.WITH_BACKOFF and len(trial.retried) - setup_retries < experiment.retries
