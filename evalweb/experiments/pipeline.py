"""Sees one trial through: attempts, and the waits between them, until the outcome table is satisfied."""

import math
import random
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from django.utils import timezone

from evalweb.blobs import store
from evalweb.catalog.models import TaskVersion
from evalweb.core import outages, statements
from evalweb.core.storable import storable
from evalweb.core.version import __version__
from evalweb.experiments import budget, transitions
from evalweb.experiments.attempts import AttemptRun, Ending, out_of_time
from evalweb.experiments.boundaries import with_probe
from evalweb.experiments.commands import Surroundings
from evalweb.experiments.credentials import redactor_for
from evalweb.experiments.grading import grade
from evalweb.experiments.models import Attempt, Experiment, Trial, Verdict
from evalweb.experiments.rubrics import grade_rubric
from evalweb.experiments.transitions import Next
from evalweb.jobs import pacing, queue
from evalweb.jobs.models import Batch
from evalweb.traces.models import Trace
from evalweb.traces.writer import TraceWriter
from runners import config
from runners.actions_only import without_quotes
from runners.events import Ended
from runners.failures import Code, Failure, Outcome, Retry
from runners.sandboxes import get_sandbox
from runners.workspace.copies import Workspace

FIRST_BACKOFF_S = 2.0
LONGEST_BACKOFF_S = 60.0
LONGEST_RETRY_AFTER_S = 600.0

_WITH_TRIAL = ("experiment__harness", "experiment__rerun", "version__task")
_TRIAL = statements.Select(lambda pk: Trial.objects.select_related(*_WITH_TRIAL).filter(pk=pk))


def run_trial_job(claim: queue.Claim) -> None:
    trial = outages.patiently(lambda: _TRIAL.get(claim.job.subject))
    assert trial.version, "only trials of a stored task are ever queued"
    last = outages.patiently(trial.attempts.last) if trial.attempt_count else None
    if last and last.answered and (last.replayable or last.code == Code.JUDGE_FAILED):
        _grade_again(claim, trial, trial.version, last)
        return
    deadline = time.monotonic() + (trial.experiment.trial_timeout_s or math.inf)
    while failure := _attempt(claim, trial, trial.version, deadline):
        _wait(claim, _backoff_s(failure, len(trial.retried)), deadline)
        if time.monotonic() >= deadline:
            transitions.change(claim, partial(_end_late, claim, trial, failure), trial)
            return


def _wait(claim: queue.Claim, seconds: float, deadline: float) -> None:
    """That long, and then for as long as another trial's 429 has paused the experiment."""
    batches = Batch.objects.filter(pk=claim.job.batch_id)
    while True:
        claim.wait(min(seconds, deadline - time.monotonic()))
        seconds = outages.patiently(lambda: pacing.pause_left_s(batches.get()))
        if not seconds or time.monotonic() >= deadline or claim.batch_state != Batch.State.OPEN:
            return


def _set_pace(batch: Batch, trial: Trial, failure: Failure | None) -> None:
    if not failure or failure.outcome is not Outcome.ERROR:
        pacing.speed_up(batch)
    elif failure.kind is Code.RATE_LIMIT and not failure.usage_limit:
        pacing.slow_down(batch, _backoff_s(failure, len(trial.retried) + 1))


def _end_late(claim: queue.Claim, trial: Trial, last: Failure, experiment: Experiment) -> None:
    late = out_of_time(experiment.trial_timeout_s)
    said = f"{late.message} The last attempt ended in {last.code}."
    transitions.conclude(experiment, trial, replace(late, message=said))
    claim.finish()


def _backoff_s(failure: Failure, retry: int) -> float:
    if failure.retry is Retry.ONCE:
        return 0
    # Jitter keeps trials that failed together from coming back together.
    doubled = min(FIRST_BACKOFF_S * 2.0 ** (retry - 1), LONGEST_BACKOFF_S) * random.uniform(0.5, 1)
    return max(doubled, min(failure.retry_after_s or 0, LONGEST_RETRY_AFTER_S))


def _attempt(claim: queue.Claim, trial: Trial, version: TaskVersion, deadline: float) -> Failure | None:
    """Make one attempt. Returns its failure if this claim should go on to another."""
    workspace, attempt = Workspace.create(keep=trial.experiment.keep_workspaces), None
    try:
        if not (attempt := _begin(claim, trial, workspace)):
            return None
        run = AttemptRun(attempt, version, claim, deadline)
        ending = run.run()
        if ending.failure:
            said = run.redact(ending.failure.message)
            said = without_quotes(said) if trial.experiment.actions_only else said
            ending.failure = replace(ending.failure, message=said)
    finally:
        # Before the result is stored: whoever sees the run end may exit at once.
        if not (attempt and trial.experiment.keep_workspaces):
            workspace.discard()

    def end(experiment: Experiment) -> Failure | None:
        _set_pace(experiment.batch, trial, ending.failure)
        following = end_attempt(experiment, attempt, ending, run.writer, in_time=time.monotonic() < deadline)
        if following is not Next.RETRY:
            claim.finish()
        elif claim.lapsed:
            _hand_back(claim, experiment, trial)
        else:
            return ending.failure
        return None

    return transitions.change(claim, end, trial, attempt, *ending.verdicts)


def _begin(claim: queue.Claim, trial: Trial, workspace: Workspace) -> Attempt | None:
    def begin(experiment: Experiment) -> Attempt | None:
        budget.stop_if_spent(experiment)
        if experiment.stop_reason:
            transitions.set_aside(experiment, trial)
            claim.finish()
            return None
        if claim.lapsed:
            _hand_back(claim, experiment, trial)
            return None
        _mark_running(experiment, trial)
        trial.attempt_count += 1
        trial.trace = statements.create(Trace(agent=trial.experiment.harness.agent))
        transitions.save_trial(experiment, trial)
        attempt = Attempt(
            trial=trial,
            number=trial.attempt_count,
            trace=trial.trace,
            folder=str(workspace.folder),
            evalweb_version=__version__,
        )
        return statements.create(attempt)

    return transitions.change(claim, begin, trial)


def _hand_back(claim: queue.Claim, experiment: Experiment, trial: Trial) -> None:
    """It may wait long, and a cancel must find it among the queued."""
    transitions.set_aside(experiment, trial)
    claim.release()


def _mark_running(experiment: Experiment, trial: Trial) -> None:
    experiment.status, trial.status = Experiment.Status.RUNNING, Trial.Status.RUNNING
    experiment.started_at = experiment.started_at or timezone.now()


def end_attempt(
    experiment: Experiment, attempt: Attempt, ending: Ending, writer: TraceWriter, *, in_time: bool = True
) -> Next:
    """Close the attempt and its trace, and move its trial on. Call it inside `transitions.changing`."""
    trial, failure = attempt.trial, ending.failure
    if ending.halted:
        attempt.outcome, attempt.message = Outcome.CANCELLED, experiment.stop_message
    elif failure:
        attempt.outcome, attempt.code, attempt.message = (
            failure.outcome,
            failure.code,
            storable(failure.message),
        )
    else:
        attempt.outcome = Outcome.PASS
    attempt.finished_at = attempt.finished_at or timezone.now()
    if not Path(attempt.folder).exists():
        attempt.folder = ""
    statements.save(attempt)
    statements.insert(ending.verdicts)
    writer.end(Ended(outcome=attempt.outcome, code=attempt.code or None, text=attempt.message))

    trial.add_usage(attempt.usage)
    trial.denied_calls += attempt.denied_calls
    trial.changed_files = attempt.changed_files
    trial.findings = ending.verdicts[-1].findings if ending.verdicts else []
    trial.duration_s = (trial.duration_s or 0) + (attempt.finished_at - attempt.started_at).total_seconds()
    if ending.halted:
        return transitions.set_aside(experiment, trial)
    return transitions.conclude(experiment, trial, failure, may_retry=in_time)


def _grade_again(claim: queue.Claim, trial: Trial, version: TaskVersion, attempt: Attempt) -> None:
    """Only the grading went wrong or was cut off, so the stored patch gets a new verdict."""

    def begin(experiment: Experiment) -> Experiment:
        _mark_running(experiment, trial)
        transitions.save_trial(experiment, trial)
        return experiment

    experiment, host = transitions.change(claim, begin, trial), config.environment()
    around = Surroundings(get_sandbox(experiment.sandbox), host, lambda event: None, claim.checkpoint)
    redact = redactor_for(version, None, host)
    verdicts, failure, cut_off = list[Verdict](), None, False
    try:
        # The judge is asked only once the verifier has passed, and that stands.
        if attempt.code != Code.JUDGE_FAILED:
            patch = store.read(attempt.patch)
            verdicts, failure = grade(attempt, version, patch, around, redact, answer=attempt.answer)
            trial.findings = verdicts[-1].findings
        failure = with_probe(failure, attempt, version, around) or grade_rubric(attempt, version, around)
    except (queue.Halted, queue.Lapsed):
        cut_off = True
    except Exception as error:
        verdicts, failure = [], Failure(Code.WORKER_CRASHED, redact(f"evalweb itself failed: {error!r}"))
        claim.spoiled(error)
    if failure and claim.spoiled():
        verdicts, cut_off = [], True

    def end(experiment: Experiment) -> None:
        Verdict.objects.bulk_create(verdicts)
        if cut_off:
            _hand_back(claim, experiment, trial)
        else:
            transitions.conclude(experiment, trial, failure)
            claim.finish()

    transitions.change(claim, end, trial, *verdicts)
