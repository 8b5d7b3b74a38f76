"""Grades an experiment's stored patches by the tasks' current versions.

The new verdicts are the inspection's observations. No trial, attempt or verdict changes.
"""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from django.db.models import QuerySet
from pydantic import BaseModel, Field

from evalweb.blobs import store
from evalweb.catalog.editing import reread
from evalweb.catalog.importing import refresh
from evalweb.catalog.models import Task, TaskVersion
from evalweb.catalog.specs import PROBLEM_KEYS
from evalweb.experiments import grading, rubrics
from evalweb.experiments.boundaries import with_probe
from evalweb.experiments.commands import Surroundings
from evalweb.experiments.judging import describe_judge
from evalweb.experiments.models import Attempt, Experiment, Judgement
from evalweb.experiments.verify import verify
from evalweb.stats.rates import suite_rate
from evalweb.verifiers import inspections
from evalweb.verifiers.models import Inspection, Observation
from evalweb.verifiers.replaying import attempts_that_count, why_not_replayable
from runners import config
from runners.failures import InputError, Retry
from runners.judges.settings import JudgeSettings, choose_judge
from runners.redaction import Redactor

KIND = "regrade"


@dataclass(frozen=True)
class Prospect:
    """What a regrade would do with one task."""

    task: Task
    old: TaskVersion
    new: TaskVersion

    @property
    def refusal(self) -> str:
        old, new = self.old, self.new
        if old.problem_digest == new.problem_digest:
            same = new.spec.verify_in == "same"
            return "It is verified in the agent's own sandbox, which a patch cannot rebuild." if same else ""
        parts = {"instruction": "instruction", "start_tree": "start tree", "build_context": "Dockerfile"}
        changed = [said for name, said in parts.items() if getattr(old, name) != getattr(new, name)]
        changed += [
            f"`{key}`" for key in sorted(PROBLEM_KEYS) if old.settings.get(key) != new.settings.get(key)
        ]
        return f"Its {' and '.join(changed)} changed, so the agent solved another problem. Run it again."


class Tally(BaseModel):
    passed: int
    graded: int
    errors: int

    @property
    def rate(self) -> float | None:
        return self.passed / self.graded if self.graded else None


class RegradedTask(BaseModel):
    id: str
    name: str
    old_version: str
    new_version: str
    refused: str = Field(description="Why its trials keep their old verdicts; else empty")
    before: Tally
    after: Tally


class RegradeResult(BaseModel):
    pass_at_1_before: float | None
    pass_at_1_after: float | None
    regraded: int
    changed: int
    kept: int = Field(description="Trials that could not be regraded, and count with their old verdict")
    errors: int = Field(description="Trials whose new grading ended in an error")
    tasks: list[RegradedTask]


def versions_run(experiment: Experiment) -> QuerySet[TaskVersion]:
    versions = TaskVersion.objects.filter(pk__in=experiment.trials.values("version"))
    return versions.select_related("task__current__task").order_by("task__name", "pk")


def prospect_of(version: TaskVersion) -> Prospect:
    return Prospect(version.task, version, version.task.current or version)


def prospects(experiment: Experiment) -> list[Prospect]:
    return list(map(prospect_of, versions_run(experiment)))


def why_not(experiment: Experiment) -> str:
    if experiment.imported_from:
        return f"{experiment.pk} was imported from {experiment.imported_from}, so its tasks are not here."
    return f"{experiment.pk} is still running. Regrade it once it has ended." if experiment.active else ""


def start_regrade(
    experiment: Experiment,
    *,
    judge: JudgeSettings | None = None,
    sandbox: str | None = None,
    by: str | None = None,
) -> Inspection:
    """Rubrics are graded as in the experiment, unless there is a `judge`: that one grades them all."""
    if refusal := why_not(experiment):
        raise InputError(refusal)
    _read_folders(experiment)
    by_task = {each.task.pk: each for each in prospects(experiment)}
    rows = [
        _observation(attempt, by_task[attempt.trial.task_id or ""])
        for attempt in attempts_that_count(experiment)
    ]
    if not (versions := {row.version for row in rows if row.version}):
        reasons = dict.fromkeys(f"\n  {row.params['task_name']}: {row.params['kept']}" for row in rows)
        raise InputError(
            f"No trial of {experiment.pk} can be regraded.{''.join(reasons) or ' None has ended.'}"
        )
    options: inspections.Result = {"judge": judge and judge.stored()}
    asked = None
    if any(each.spec.probe for each in versions):
        asked = judge or experiment.judge_settings
    if any(rubrics.applies(each, all_rubrics=experiment.all_rubrics or bool(judge)) for each in versions):
        asked = judge or experiment.judge_settings or choose_judge(config.environment())
        options["judge_description"] = describe_judge(asked)
    options["tasks"] = [
        {
            "id": each.task.pk,
            "name": each.task.name,
            "old_version": each.old.digest,
            "new_version": each.new.digest,
            "refused": each.refusal,
        }
        for each in by_task.values()
    ]
    sandbox = sandbox or experiment.sandbox
    return inspections.start(
        KIND, rows, experiment=experiment, options=options, sandbox=sandbox, by=by, judge=asked
    )


def observe(observation: Observation, around: Surroundings, redact: Redactor) -> inspections.Result:
    params, attempt, version = observation.params, observation.attempt, observation.version
    if not (attempt and version):
        return {"outcome": params["outcome"], "code": params["code"], "message": params["kept"]}
    for _ in range(grading.TRIES):
        verification = verify(
            version, store.read(attempt.patch), around, redact=redact, answer=attempt.answer
        )
        if not (failure := verification.failure) or failure.retry is not Retry.GRADING_ONLY:
            break
    given = observation.inspection.options["judge"]
    judge = JudgeSettings.model_validate(given) if given else None
    failure = with_probe(failure, attempt, version, around, judge=judge, regrading=True)
    failure = failure or rubrics.grade_rubric(
        attempt, version, around, judge=judge, purpose=Judgement.Purpose.REGRADE
    )
    return inspections.result_of(verification, redact) | inspections.failure_result(failure)


def conclude(inspection: Inspection, observations: list[Observation]) -> inspections.Result:
    by_task = {task: list(rows) for task, rows in groupby(observations, lambda each: each.params["task"])}
    tasks = [
        RegradedTask(
            **task,
            before=_tally([each.params["outcome"] for each in by_task.get(task["id"], [])]),
            after=_tally([each.state for each in by_task.get(task["id"], [])]),
        )
        for task in inspection.options["tasks"]
    ]
    regraded = [each for each in observations if not each.params["kept"]]
    return RegradeResult(
        pass_at_1_before=suite_rate([(each.before.passed, each.before.graded) for each in tasks]).mean,
        pass_at_1_after=suite_rate([(each.after.passed, each.after.graded) for each in tasks]).mean,
        regraded=len(regraded),
        changed=sum(each.state != each.params["outcome"] for each in regraded),
        kept=len(observations) - len(regraded),
        errors=sum(each.state == "error" for each in regraded),
        tasks=tasks,
    ).model_dump(mode="json")


def result_of_regrade(inspection: Inspection) -> RegradeResult | None:
    return RegradeResult.model_validate(inspection.summary) if inspection.finished else None


def _read_folders(experiment: Experiment) -> None:
    if experiment.suite.folder and Path(experiment.suite.folder).is_dir():
        refresh(experiment.suite)
        return
    for task in Task.objects.filter(pk__in=experiment.trials.values("task")):
        reread(task)


def _observation(attempt: Attempt, prospect: Prospect) -> Observation:
    trial = attempt.trial
    unfinished = "" if attempt.answered else "The agent did not finish, which no verifier changes."
    kept = prospect.refusal or unfinished or why_not_replayable(attempt)
    # The old verdict is copied, since a trial that ended in an error may be tried again later.
    old = {"outcome": trial.outcome, "code": trial.code, "message": trial.message}
    params = old | {"task": prospect.task.pk, "task_name": trial.task_name, "kept": kept}
    return Observation(
        label=str(trial), attempt=attempt, version=None if kept else prospect.new, params=params
    )


def _tally(outcomes: list[str]) -> Tally:
    passed = outcomes.count("pass")
    return Tally(passed=passed, graded=passed + outcomes.count("fail"), errors=outcomes.count("error"))
