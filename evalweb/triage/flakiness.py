"""Which tasks are flaky or broken. Only trials of one version under one harness are compared."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, cached_property
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Count, F, Max, Q, QuerySet, Sum

from evalweb.core.statements import Select
from evalweb.experiments.models import Experiment, Trial
from evalweb.stats import rates
from runners.failures import Outcome

GRADED = (Outcome.PASS, Outcome.FAIL)
# One failure cannot tell broken from flaky.
FEWEST_TO_BE_BROKEN = 2
_MOST_CHANGED = 100
_SQUARE_FIELDS = ("task_name", "number", "status", "outcome", "code", "trace", "version")


@dataclass(eq=False)
class Group:
    """The graded trials of one version of a task under one harness."""

    task_id: str
    version_id: int
    version_digest: str
    harness_id: str
    agent: str
    model: str
    passed: int
    failed: int
    last_at: datetime
    # What its failed trials took. None is unknown.
    failed_s: float | None
    failed_usd: float | None
    squares: list[Trial] = field(default_factory=list)

    @property
    def graded(self) -> int:
        return self.passed + self.failed

    @cached_property
    def kind(self) -> str:
        if rates.is_flaky(self.passed, self.graded):
            return "flaky"
        return "broken" if self.failed >= FEWEST_TO_BE_BROKEN else ""

    @property
    def interval(self) -> tuple[float, float] | None:
        return rates.wilson(self.passed, self.graded)


def counted_trials() -> QuerySet[Trial]:
    return Trial.objects.filter(version__isnull=False, experiment__rerun=None, experiment__archived=False)


def _count(trials: QuerySet[Trial]) -> list[dict[str, Any]]:
    failed = Q(outcome=Outcome.FAIL)
    rows = trials.filter(outcome__in=GRADED).values(
        "task_id",
        "version_id",
        version_digest=F("version__digest"),
        harness_id=F("experiment__harness"),
        agent=F("experiment__harness__agent"),
        model=F("experiment__harness__model"),
    )
    counted = rows.annotate(
        passed=Count("pk", filter=~failed),
        failed=Count("pk", filter=failed),
        last_at=Max("finished_at"),
        failed_s=Sum("duration_s", filter=failed),
        failed_usd=Sum("cost_usd", filter=failed),
    )
    return [dict(row) for row in counted.order_by("-last_at", "harness_id")]


class _Standing(NamedTuple):
    revision: int
    active: bool


class _AllCounts:
    """Counting reads every trial. So the counts are kept, and only changed experiments' tasks are read."""

    def __init__(self) -> None:
        self._last: tuple[dict[str, _Standing], list[dict[str, Any]]] = ({}, [])

    def __call__(self) -> list[dict[str, Any]]:
        before, rows = ({}, []) if connection.in_atomic_block else self._last
        # Read first, so that a change meanwhile is counted again.
        listed = Experiment.objects.values_list("pk", "revision", "status")
        now = {pk: _Standing(revision, status in Experiment.ACTIVE) for pk, revision, status in listed}
        changed = [pk for pk in now if now[pk] != before.get(pk)]
        if before.keys() - now or len(changed) > _MOST_CHANGED or not before:
            rows = _count(counted_trials())
        elif changed:
            touched = Q(pk__in=[])
            for pk in changed:
                # A run cannot be archived while it goes on, so only its trials' own changes matter.
                going_on = now[pk].active and pk in before and before[pk].active
                touched |= Q(experiment=pk, revision__gt=before[pk].revision if going_on else -1)
            tasks = Trial.objects.filter(touched).values_list("task", flat=True)
            again = set(tasks)
            kept = [row for row in rows if row["task_id"] not in again]
            rows = kept + [
                row for row in _count(counted_trials().filter(task__in=tasks)) if row["task_id"] in again
            ]
        # A transaction may yet be undone.
        if not connection.in_atomic_block:
            self._last = now, rows
        return rows


_count_all = _AllCounts()


def groups_by_task(task_ids: Sequence[str] | None = None) -> dict[str, list[Group]]:
    """A task's groups come with the version that ran last first, and in it the flaky ones."""
    rows = _count_all() if task_ids is None else _count(counted_trials().filter(task__in=task_ids))
    by_task: dict[str, list[Group]] = defaultdict(list)
    for row in rows:
        by_task[row["task_id"]].append(Group(**row))
    for groups in (groups for groups in by_task.values() if len(groups) > 1):
        versions = [group.version_id for group in groups]
        groups.sort(key=lambda each: (versions.index(each.version_id), each.kind != "flaky", not each.kind))
    return dict(by_task)


def troubled(groups: Sequence[Group]) -> list[Group]:
    """A broken version is forgotten once another has run: most tasks fail while they are being written."""
    latest = groups[0].version_id if groups else None
    return [each for each in groups if each.kind == "flaky" or (each.kind and each.version_id == latest)]


def add_squares(groups: Sequence[Group], *, most: int) -> None:
    """Each group's newest trials, with those under way, oldest first. One query."""
    found = _newest(most).for_each([(group.version_id, group.harness_id) for group in groups])
    for group, trials in zip(groups, found, strict=True):
        group.squares = sorted(trials, key=lambda trial: trial.pk)


@cache
def _newest(most: int) -> Select[Trial]:
    shown = Q(outcome__in=GRADED) | Q(outcome="", experiment__status__in=Experiment.ACTIVE)
    trials = counted_trials().filter(shown).only(*_SQUARE_FIELDS).order_by("-pk")
    return Select(lambda version, harness: trials.filter(version=version, experiment__harness=harness)[:most])
