"""What is tried before any money is spent: each task's setup and its verifier."""

import logging
import threading
import traceback
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from evalweb.catalog.models import TaskVersion
from evalweb.experiments import transitions
from evalweb.experiments.abilities import lack_of
from evalweb.experiments.commands import Surroundings
from evalweb.experiments.credentials import redactor_for, redactor_of_machine
from evalweb.experiments.doubts import doubts
from evalweb.experiments.installing import install_for
from evalweb.experiments.models import Experiment, Trial
from evalweb.experiments.rubrics import check_judge
from evalweb.experiments.subject import check_agent
from evalweb.experiments.verify import Verification, probe
from evalweb.experiments.worker_needs import of_task, variables_on_workers
from evalweb.jobs import crew, queue
from runners import config
from runners.failures import Code, InfrastructureError, InputError
from runners.process import Checkpoint
from runners.sandboxes import get_sandbox

logger = logging.getLogger(__name__)


def check_tasks(
    versions: Mapping[str, TaskVersion],
    *,
    sandbox: str,
    concurrency: int,
    checkpoint: Checkpoint = lambda: None,
) -> list[str]:
    """Raises InfrastructureError naming every task that could not be graded; else returns warnings."""
    host, abandoned = config.environment(), threading.Event()
    # The rows of a file of cases differ in nothing that is tried here.
    alike = [name for name, each in versions.items() if each.spec.is_case and not each.task.own_files][1:]
    versions = {name: versions[name] for name in sorted(versions.keys() - alike)} if alike else versions

    def stop_if_unwanted() -> None:
        checkpoint()
        if abandoned.is_set():
            raise queue.Halted

    def try_task(version: TaskVersion) -> Verification:
        try:
            first = probe(version, around)
            return first if first.started else probe(version, around)
        finally:
            connection.close()

    around = Surroundings(get_sandbox(sandbox), host, lambda event: None, stop_if_unwanted)
    with ThreadPoolExecutor(concurrency) as pool:
        try:
            probes = dict(zip(versions, pool.map(try_task, versions.values()), strict=True))
        finally:
            abandoned.set()

    problems, warnings = [], []
    for name, found in probes.items():
        redact = redactor_for(versions[name], None, host)
        if found.failure is None or found.started:
            warnings += [f"{name}: {redact(doubt)}" for doubt in doubts(versions[name], found, host)]
        else:
            what = "setup fails" if found.failure.kind is Code.SETUP_FAILED else "the verifier cannot start"
            said = redact(found.failure.message).replace("\n", "\n    ")
            problems.append(f"{name}: {what} ({found.failure.code}). {said}")
    if problems:
        fix = "No trial was started. Fix the command in task.json, or install what it needs."
        raise InfrastructureError("\n".join([*problems, fix]))
    return warnings


def run_check_job(claim: queue.Claim) -> None:
    """The same checks, for a run that nobody waits at a terminal for, or that a worker will do."""
    experiment = Experiment.objects.select_related("harness", "batch").get(pk=claim.job.subject)
    waiting = experiment.trials.filter(status=Trial.Status.QUEUED)
    versions = list(TaskVersion.objects.filter(pk__in=waiting.values("version")).select_related("task"))
    if not experiment.batch.owner:
        # A task that this worker lacks something for is no broken task. Its trials go to another.
        offered = variables_on_workers()
        versions = [v for v in versions if not any(map(lack_of, of_task(v, experiment.sandbox, offered)))]
    problem = ""
    try:
        check_agent(experiment.harness, experiment.route_choice, experiment.sandbox)
        check_judge(experiment)
        check_tasks(
            {version.task.name: version for version in versions},
            sandbox=experiment.sandbox,
            concurrency=crew.at_once(experiment.batch.limit),
            checkpoint=claim.checkpoint,
        )
        install_for(experiment, versions, claim.checkpoint)
    except (queue.Halted, queue.Lapsed):
        transitions.change(claim, lambda _: claim.release())
        return
    except InputError as error:
        if claim.spoiled(error):
            raise
        problem = str(error)
    except Exception as error:
        if claim.spoiled(error):
            raise
        redact = redactor_of_machine()
        logger.error("The checks of %s broke off\n%s", experiment.pk, redact(traceback.format_exc()))
        problem = redact(f"evalweb itself failed while checking the tasks: {error!r}")

    def end(experiment: Experiment) -> None:
        claim.finish()
        if problem:
            transitions.stop(experiment, transitions.Reason.CHECKS, problem, at_once=False)
        else:
            transitions.queue_work(experiment, checked=True)

    transitions.change(claim, end)
