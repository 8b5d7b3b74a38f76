"""The skills that were measured, their versions and their runs."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Count, Max, Min, OuterRef, Q, QuerySet, Subquery
from django.urls import reverse
from pydantic import BaseModel, Field

from evalweb.core import ids
from evalweb.core.storable import storable
from evalweb.experiments.models import Experiment
from evalweb.reports.remembering import Remembered
from evalweb.skills.models import SkillRun
from evalweb.skills.results import SkillRow, rows_of
from evalweb.stats import triggers, verdicts
from runners.failures import Outcome


class SkillRunSummary(BaseModel):
    id: str
    kind: SkillRun.Kind
    skill: str
    suite: str
    version: str
    agent: str
    model: str | None
    scripted: bool
    status: str
    created_at: datetime
    scores: list[triggers.Scores] = Field(description="Of trigger prompts: one, or A's and B's")
    baseline: str | None
    baseline_version: str | None
    call: verdicts.Call | None = Field(description="On B, or on having the skill")
    difference: float | None


class SkillVersion(BaseModel):
    digest: str
    description: str
    first_run_at: datetime
    runs: int
    harness: str = Field(description="The latest that held it")
    scores: triggers.Scores | None = Field(description="Of its latest trigger run")
    trigger_run: str | None


class SkillSummary(BaseModel):
    name: str
    description: str
    versions: int
    last_run_at: datetime
    latest: SkillRunSummary

    def get_absolute_url(self) -> str:
        return reverse("skill", args=[self.name])


class _Prompt(NamedTuple):
    """What the lists need of a `SkillRow`."""

    task: str
    loads: triggers.Loads
    tally: verdicts.Tally


@Remembered
def _prompts(experiment_ids: list[str]) -> dict[str, list[_Prompt]]:
    """An experiment's skill is noted at its launch, and never changes."""
    runs = SkillRun.objects.filter(Q(pk__in=experiment_ids) | Q(baseline__in=experiment_ids))
    skills = {
        pk: run.skill for run in runs for pk in (run.baseline_id, run.pk) if pk and pk in experiment_ids
    }
    return {
        pk: [_Prompt(row.task, row.loads, _tally(row)) for row in rows]
        for pk, rows in rows_of(skills).items()
    }


def _every_run() -> QuerySet[SkillRun]:
    related = ("experiment__harness", "experiment__suite", "baseline__harness", "baseline__skill_run")
    return SkillRun.objects.select_related(*related).order_by("-pk")


def _whole_runs() -> QuerySet[SkillRun]:
    """A rerun from a step is one prompt with a head start."""
    return SkillRun.objects.filter(experiment__rerun=None)


def runs_of(name: str) -> QuerySet[SkillRun]:
    """Newest first. An A/B run is listed once, by its B."""
    runs = _every_run().filter(
        skill=storable(name), experiment__baseline_of_skill=None, experiment__rerun=None
    )
    if not runs.exists():
        raise ids.NotFound(f'No skill "{name}" has been run. Start with `evalweb trigger DIR`.')
    return runs


def run_of(experiment: Experiment) -> SkillRun | None:
    """That of its pair, if it is an A."""
    return _every_run().filter(baseline=experiment).first() or _every_run().filter(pk=experiment.pk).first()


def find_run(reference: str) -> SkillRun:
    if reference == "latest" and (latest := _every_run().first()):
        return latest
    if not (run := run_of(ids.find(Experiment.objects.all(), reference))):
        raise ids.NotFound(f"{reference} measures no skill. `evalweb trigger DIR` starts a run that does.")
    return run


def all_skills() -> QuerySet[Any]:
    """For `skill_summaries`. The one that ran last comes first."""
    grouped = _whole_runs().values("skill").annotate(versions=Count("version", distinct=True), last=Max("pk"))
    return grouped.order_by("-last")


def skill_summaries(groups: Iterable[Mapping[str, Any]]) -> list[SkillSummary]:
    versions = {group["last"]: group["versions"] for group in groups}
    runs = list(_every_run().filter(pk__in=list(versions)))
    return [
        SkillSummary(
            name=run.skill,
            description=getattr(run.baseline, "skill_run", run).description,
            versions=versions[run.pk],
            last_run_at=summary.created_at,
            latest=summary,
        )
        for run, summary in zip(runs, run_summaries(runs), strict=True)
    ]


def run_summaries(runs: Iterable[SkillRun]) -> list[SkillRunSummary]:
    runs = list(runs)
    rows = _prompts(each.pk for run in runs for each in run.experiments)
    return [_summary(run, [rows[each.pk] for each in run.experiments]) for run in runs]


def _summary(run: SkillRun, arms: list[list[_Prompt]]) -> SkillRunSummary:
    experiment, of_prompts = run.experiment, run.kind == SkillRun.Kind.TRIGGER
    left_out = experiment.quarantined
    tallies = [[row.tally for row in rows if row.task not in left_out] for rows in arms]
    verdict = verdicts.judge(*tallies) if run.baseline else None
    unfinished = (each.status for each in run.experiments if each.status != Experiment.Status.FINISHED)
    return SkillRunSummary(
        id=run.pk,
        kind=SkillRun.Kind(run.kind),
        skill=run.skill,
        suite=experiment.suite.name,
        version=run.version,
        agent=experiment.harness.agent,
        model=experiment.harness.model or None,
        scripted=experiment.scripted,
        status=next(unfinished, experiment.status),
        created_at=experiment.created_at,
        scores=[triggers.scores(row.loads for row in rows) for rows in arms if of_prompts],
        baseline=run.baseline_id,
        baseline_version=run.baseline.skill_run.version if run.baseline and of_prompts else None,
        call=verdict.call if verdict else None,
        difference=verdict.difference.mean if verdict else None,
    )


def _tally(row: SkillRow) -> verdicts.Tally:
    passed = sum(run.state == Outcome.PASS for run in row.runs)
    return verdicts.Tally(passed, row.graded - passed, row.errors)


def all_versions(name: str) -> QuerySet[Any]:
    """For `versions_of`. Newest first."""
    runs = _whole_runs().filter(skill=storable(name))
    of_prompts = runs.filter(version=OuterRef("version"), kind=SkillRun.Kind.TRIGGER).order_by("-pk")
    grouped = runs.values("version").annotate(
        first=Min("experiment__created_at"), runs=Count("pk"), last=Max("pk")
    )
    return grouped.annotate(trigger_run=Subquery(of_prompts.values("pk")[:1])).order_by("-first", "-last")


def versions_of(groups: Iterable[Mapping[str, Any]]) -> list[SkillVersion]:
    groups = list(groups)
    runs = _every_run().in_bulk([group["last"] for group in groups])
    rows = _prompts(each["trigger_run"] for each in groups if each["trigger_run"])
    return [
        SkillVersion(
            digest=group["version"],
            description=runs[group["last"]].description,
            first_run_at=group["first"],
            runs=group["runs"],
            harness=runs[group["last"]].experiment.harness_id,
            scores=triggers.scores(row.loads for row in rows[run]) if (run := group["trigger_run"]) else None,
            trigger_run=group["trigger_run"],
        )
        for group in groups
    ]
