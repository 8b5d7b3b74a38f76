"""A suite's results over time, with whatever changed between them."""

from collections.abc import Sequence
from datetime import datetime

from django.db.models import OuterRef, QuerySet
from django.db.models.lookups import GreaterThan
from django.utils import timezone
from pydantic import BaseModel, Field

from evalweb.catalog.models import Suite
from evalweb.core import formats
from evalweb.core.queries import counted
from evalweb.experiments.models import Attempt, Experiment, Trial
from evalweb.reports.conditions import CLI_VERSION, TASKS, Change, Conditions, conditions_of
from evalweb.reports.filters import all_experiments
from evalweb.reports.summary import summarize_all

MOST_POINTS = 60


class TrendFilter(BaseModel):
    agent: str = ""
    branch: str = ""
    partial: bool = Field(False, description="Also runs of half the suite's tasks or fewer")

    def results(self, suite: Suite) -> QuerySet[Experiment]:
        """Newest first. A run of few tasks says little, so it shows only for lack of others."""
        wanted = {"harness__agent": self.agent, "branch": self.branch}
        finished = all_experiments().filter(suite=suite, status=Experiment.Status.FINISHED, archived=False)
        results = finished.filter(rerun=None, **{key: value for key, value in wanted.items() if value})
        ran = Trial.objects.filter(experiment=OuterRef("pk"), number=1)
        there = suite.tasks.filter(removed=False, created_at__lte=OuterRef("created_at"))
        broad = results.filter(GreaterThan(counted(ran) * 2, counted(there)))
        return results if self.partial or not broad.exists() else broad


class Point(BaseModel):
    experiment: str
    agent: str
    model: str | None
    note: str
    scripted: bool
    created_at: datetime
    pass_at_1: float | None
    pass_at_1_interval: tuple[float, float] | None
    tasks: int
    previous: str | None = Field(description="The result before it, of the same agent")
    changes: list[Change] = Field(description="Since `previous`")


class Trend(BaseModel):
    points: list[Point] = Field(description=f"The newest {MOST_POINTS}, oldest first")
    results: int
    stale: list[str] = Field(description="Why the last result no longer speaks for the suite, if so")


def trend(suite: Suite, filters: TrendFilter) -> Trend:
    results = filters.results(suite)
    # More than is shown, so that the first points shown know what came before them.
    experiments = list(results.order_by("-created_at", "-pk")[: 2 * MOST_POINTS])[::-1]
    count = len(experiments) if len(experiments) < 2 * MOST_POINTS else results.count()
    conditions, points = conditions_of(experiments), []
    for summary in summarize_all(experiments[-MOST_POINTS:]):
        experiment = summary.experiment
        previous = _previous(experiment, experiments[: experiments.index(experiment)])
        points.append(
            Point(
                experiment=experiment.pk,
                agent=experiment.harness.agent,
                model=experiment.harness.model or None,
                note=experiment.note,
                scripted=experiment.scripted,
                created_at=experiment.created_at,
                pass_at_1=summary.rate.mean,
                pass_at_1_interval=summary.rate.interval,
                tasks=len(summary.tasks),
                previous=previous.pk if previous else None,
                changes=_changes(previous, experiment, conditions) if previous else [],
            )
        )
    graded = [point.experiment for point in points if point.pass_at_1 is not None]
    last = next((each for each in experiments if graded and each.pk == graded[-1]), None)
    stale = _staleness(suite, last, conditions[last.pk]) if last else []
    return Trend(points=points, results=count, stale=stale)


def _previous(experiment: Experiment, earlier: Sequence[Experiment]) -> Experiment | None:
    """In the agent's last launch, the run on the same model if there was one. A matrix changes nothing."""
    others = [
        each
        for each in earlier
        if each.harness.agent == experiment.harness.agent
        and not (each.launch and each.launch == experiment.launch)
    ]
    if not others:
        return None
    together = [each for each in others if each.launch and each.launch == others[-1].launch]
    return next((each for each in together if each.harness.model == experiment.harness.model), others[-1])


def _changes(before: Experiment, after: Experiment, conditions: dict[str, Conditions]) -> list[Change]:
    was, now = conditions[before.pk], conditions[after.pk]
    changes = now.changes_since(was)
    if said := _task_changes(was.versions, now.versions, added="added", removed="left out"):
        changes.append(Change(name=TASKS, before="", after=said))
    if _bundle(before) != _bundle(after):
        changes.append(Change(name="harness", before=str(before.harness), after=str(after.harness)))
    return changes


def _bundle(experiment: Experiment) -> tuple[object, ...]:
    """What the conditions do not name already."""
    harness = experiment.harness
    return harness.options | {"allow_shell": None}, harness.files, harness.variables, harness.agent_files


def _task_changes(
    was: dict[str, set[str | None]], now: dict[str, set[str | None]], *, added: str, removed: str
) -> str:
    groups = {
        "edited": [name for name in now if name in was and was[name] != now[name]],
        added: [name for name in now if name not in was],
        removed: [name for name in was if name not in now],
    }
    return "; ".join(f"{formats.some_of(sorted(names))} {how}" for how, names in groups.items() if names)


def _staleness(suite: Suite, last: Experiment, conditions: Conditions) -> list[str]:
    reasons = []
    if (days := (timezone.now() - (last.finished_at or last.created_at)).days) >= suite.spec.stale_after_days:
        reasons.append(f"It is {formats.count(days, 'day')} old.")
    if last.imported_from:
        return reasons
    tasks = suite.tasks.filter(removed=False).values_list("name", "current__digest")
    current: dict[str, set[str | None]] = {name: {digest} for name, digest in tasks}
    if said := _task_changes(conditions.versions, current, added="not run", removed="removed"):
        reasons.append(f"The suite's tasks differ: {said}.")
    later = Attempt.objects.filter(
        trial__experiment__harness__agent=last.harness.agent,
        trial__experiment__created_at__gt=last.created_at,
        trial__experiment__imported_from="",
    )
    newest = later.exclude(cli_version="").order_by("-pk").values_list("cli_version", flat=True).first()
    if newest and (used := conditions.facts.get(CLI_VERSION)) and newest not in used.split(", "):
        reasons.append(f"It used {last.harness.agent} {used}, and {newest} has run since.")
    return reasons
