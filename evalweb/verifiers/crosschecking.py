"""Has a judge review stored solutions, blind to the verifier's verdicts."""

import secrets
import time
from dataclasses import dataclass

from django.db import transaction

from evalweb.catalog.editing import reread
from evalweb.catalog.models import Task
from evalweb.core import outages
from evalweb.core.people import local_user
from evalweb.experiments import control, judging
from evalweb.experiments.commands import Surroundings
from evalweb.experiments.launch import launch
from evalweb.experiments.models import Attempt, Experiment, Judgement
from evalweb.experiments.options import RunOptions
from evalweb.experiments.planning import Plan, plan
from evalweb.jobs import queue
from evalweb.jobs.crew import waiting_for
from evalweb.stats.agreement import agreement, cross_table, kappa
from evalweb.verifiers import inspections
from evalweb.verifiers.crosscheck_question import question_about
from evalweb.verifiers.crosscheck_sampling import LABELS, sample, solutions
from evalweb.verifiers.models import Inspection, Observation
from runners.failures import Code, Failure, InputError
from runners.judges import get_judge
from runners.judges.settings import JudgeSettings
from runners.process import Checkpoint
from runners.redaction import Redactor

KIND = "crosscheck"
DEFAULT_MOST, MOST = 5, 200
_POLL_S = 0.2


@dataclass(frozen=True)
class CrosscheckPlan:
    task: Task
    experiment: Experiment | None
    judge: JudgeSettings
    judge_description: str
    most: int
    seed: int
    chosen: list[tuple[int, str]]
    solver: Plan | None

    @property
    def calls(self) -> int:
        return len(self.chosen) + bool(self.solver)


def plan_crosscheck(
    task: Task,
    judge: JudgeSettings,
    *,
    experiment: Experiment | None = None,
    most: int = DEFAULT_MOST,
    solver: str | None = None,
    sandbox: str | None = None,
) -> CrosscheckPlan:
    """`solver` names a stored harness. Raises InputError for whatever would stop it; starts nothing."""
    if not 1 <= most <= MOST:
        raise InputError(f"A crosscheck reviews from 1 to {MOST} solutions, not {most}.")
    described = judging.describe_judge(judge)
    task = reread(task) if solver else task
    if not (task.current and task.current.spec.has_check):
        raise InputError(f"{task} has no verifier, so there is nothing to check the judge against.")
    seed = secrets.randbelow(10**6)
    if not (chosen := sample(task, experiment, most, seed)) and not solver:
        if task.suite.spec.record == "actions":
            raise InputError(f"The suite {task.suite} keeps actions only, so no patch was stored to review.")
        raise InputError(
            f"{task} has no stored solution with a verdict{f' in {experiment.pk}' if experiment else ''}. "
            "Run it first, or have a solver make one (--solver HARNESS)."
        )
    solving = _solving(task, solver, sandbox) if solver else None
    return CrosscheckPlan(task, experiment, judge, described, most, seed, chosen, solving)


def _solving(task: Task, harness: str, sandbox: str | None) -> Plan:
    note = f"Solver for a crosscheck of {task}"
    options = RunOptions.checked(
        trials=1, tasks=[task.pk], harness=harness, sandbox=sandbox, note=note, rubrics=False
    )
    if task.suite.spec.record == "actions":
        raise InputError(f"The suite {task.suite} keeps actions only, so a solver's patch would not be kept.")
    return plan([task.suite], options)[0]


@transaction.atomic
def start_crosscheck(planned: CrosscheckPlan, *, by: str | None = None) -> Inspection:
    attempts = Attempt.objects.select_related("trial").in_bulk([pk for pk, _ in planned.chosen])
    rows = [
        Observation(
            label=f"trial {attempts[pk].trial.number} of {attempts[pk].trial.experiment_id}",
            attempt=attempts[pk],
            version_id=attempts[pk].trial.version_id,
            params={"verifier": verdict},
        )
        for pk, verdict in planned.chosen
    ]
    if planned.solver:
        [solving] = launch([planned.solver], launcher=by or local_user())
        # First, so that cancelling the crosscheck finds it waiting, and stops the solver too.
        rows.insert(0, Observation(label="the solver's trial", params={"solver": solving.pk}))
    options = {"judge": planned.judge.stored(), "max": planned.most, "seed": planned.seed}
    return inspections.start(
        KIND,
        rows,
        task=planned.task,
        experiment=planned.experiment,
        options=options,
        sandbox="local",
        by=by,
        runs_commands=False,
        judge=planned.judge,
    )


def judge_of(inspection: Inspection) -> JudgeSettings:
    return JudgeSettings.model_validate(inspection.options["judge"])


def observe(observation: Observation, around: Surroundings, redact: Redactor) -> inspections.Result:
    assert observation.version
    judge = get_judge(judge_of(observation.inspection), around.host)
    attempt, verifier = observation.attempt, observation.params.get("verifier")
    if not attempt:
        attempt, verifier = _solved(observation, around.checkpoint)
    question = question_about(attempt, observation.version, redact, scripted=judge.settings.scripted)
    ruling = judge.ask(question, around.checkpoint)
    outcome = ruling.value.verdict if ruling.value else ""
    judgement = judging.keep(ruling, attempt, observation.version, Judgement.Purpose.CROSSCHECK, outcome)
    said = (
        {"outcome": outcome}
        if outcome
        else inspections.failure_result(Failure(Code.JUDGE_FAILED, ruling.problem))
    )
    return said | {"verifier": verifier, "judgement": judgement.pk}


def _solved(observation: Observation, checkpoint: Checkpoint) -> tuple[Attempt, str]:
    experiment, task = Experiment.objects.get(pk=observation.params["solver"]), observation.inspection.task
    assert task
    try:
        with waiting_for(experiment.batch_id):
            while experiment.active:
                checkpoint()
                time.sleep(_POLL_S)
                outages.if_possible(experiment.refresh_from_db)
    except queue.Halted:
        control.interrupt(experiment)
        raise
    fields: list[str] = ["pk", "verifier"]
    if found := solutions(task, experiment).values_list(*fields).first():
        return Attempt.objects.get(pk=found[0]), found[1]
    said = experiment.stop_message or experiment.trials.get().message
    raise InputError(f"The solver left no solution with a verdict ({experiment.pk}). {said}")


def conclude(inspection: Inspection, observations: list[Observation]) -> inspections.Result:
    return tally(observations)


def tally(observations: list[Observation]) -> inspections.Result:
    table = cross_table(((each.result.get("verifier", ""), each.state) for each in observations), LABELS)
    judged = sum(map(sum, table))
    return {
        "table": table,
        "judged": judged,
        "no_verdict": len(observations) - judged,
        "disagreements": table[0][1] + table[1][0],
        "agreement": agreement(table),
        "kappa": kappa(table),
    }
