"""An experiment's figures. The terminal, the JSON, the Markdown and the page all read these."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

from django.db.models import Avg, Count, Max, Q, Sum

from evalweb.catalog.models import Task
from evalweb.experiments.models import Experiment, Trial
from evalweb.experiments.trial_results import UNPRICED
from evalweb.reports.remembering import Remembered
from evalweb.stats import rates
from runners.events import Usage
from runners.failures import Outcome

SATURATED_AT = 0.9
_ADDED_UP = [name for name in Usage.model_fields if name != "cost_estimated"]


@dataclass(frozen=True)
class TaskSummary:
    name: str
    task_id: str | None
    work_class: str
    trials: int
    passed: int
    failed: int
    errors: int
    cancelled: int
    denied_calls: int
    usage: Usage | None
    """Its cost is that of the trials whose cost is known."""
    unpriced: int
    """Trials that used tokens at an unknown price."""
    total_s: float | None
    mean_s: float | None
    quarantine: dict[str, str] | None = None
    """Its `reason` and last day, `until`, if the task was quarantined at the launch."""

    @property
    def graded(self) -> int:
        return self.passed + self.failed

    @property
    def done(self) -> int:
        return self.graded + self.errors + self.cancelled

    @property
    def rate(self) -> float | None:
        return self.passed / self.graded if self.graded else None

    @property
    def flaky(self) -> bool:
        return rates.is_flaky(self.passed, self.graded)

    @property
    def fails_most(self) -> bool | None:
        """None when it turns on trials that have no verdict."""
        return rates.fails_most(self.passed, self.failed, self.trials - self.graded)


@dataclass(frozen=True)
class Summary:
    experiment: Experiment
    tasks: list[TaskSummary]

    def total(self, figure: str) -> int:
        return sum(map(attrgetter(figure), self.tasks))

    @cached_property
    def rate(self) -> rates.SuiteRate:
        return rates.suite_rate([(task.passed, task.graded) for task in self.tasks])

    @cached_property
    def pass_k(self) -> rates.SuitePassK:
        return rates.suite_pass_k([(task.passed, task.graded) for task in self.tasks], self.experiment.k)

    @cached_property
    def error_bounds(self) -> tuple[float, float] | None:
        """Where pass@1 would lie had the errored trials all failed, or all passed."""
        bounds = [
            b for task in self.tasks if (b := rates.error_bounds(task.passed, task.failed, task.errors))
        ]
        if not self.total("errors"):
            return None
        return sum(low for low, _ in bounds) / len(bounds), sum(high for _, high in bounds) / len(bounds)

    @cached_property
    def flaky(self) -> list[TaskSummary]:
        return [task for task in self.tasks if task.flaky]

    @property
    def saturated(self) -> bool:
        return self.experiment.purpose == "capability" and (self.rate.mean or 0) >= SATURATED_AT

    @cached_property
    def usage(self) -> Usage | None:
        """Its cost is that of the trials whose cost is known; `total("unpriced")` counts the others."""
        reported = [task.usage for task in self.tasks if task.usage]
        if not reported:
            return None
        sums: dict[str, Any] = {name: _sum_known(map(attrgetter(name), reported)) for name in _ADDED_UP}
        return Usage.model_construct(**sums, cost_estimated=any(usage.cost_estimated for usage in reported))

    @property
    def trial_time_s(self) -> float | None:
        return _sum_known(task.total_s for task in self.tasks)

    @property
    def wall_time_s(self) -> float | None:
        start, end = self.experiment.started_at, self.experiment.finished_at
        return (end - start).total_seconds() if start and end else None


def summarize(experiment: Experiment) -> Summary:
    return summarize_all([experiment])[0]


def summarize_all(experiments: Iterable[Experiment]) -> list[Summary]:
    """A fixed number of queries, however many experiments and trials."""
    by_id = {experiment.pk: experiment for experiment in experiments}
    tasks = _every_task(by_id)
    return [_summary(experiment, tasks[pk]) for pk, experiment in by_id.items()]


def summarize_task(task: Task, experiments: Iterable[Experiment]) -> list[Summary]:
    """Each holds that task alone."""
    by_id = {experiment.pk: experiment for experiment in experiments}
    tasks = _tasks(list(by_id), task=task)
    return [_summary(experiment, tasks[pk]) for pk, experiment in by_id.items()]


def _summary(experiment: Experiment, tasks: list[TaskSummary]) -> Summary:
    held = experiment.quarantined
    return Summary(
        experiment,
        [replace(task, quarantine=held[task.name]) if task.name in held else task for task in tasks],
    )


def _tasks(experiment_ids: list[str], **only: Task) -> dict[str, list[TaskSummary]]:
    trials = Trial.objects.filter(experiment__in=experiment_ids, **only)
    figures: dict[str, Any] = {
        "of_task": Max("task_id"),
        "work_class": Max("task__work_class"),
        "trials": Count("*"),
        **{outcome.value: Count("outcome", filter=Q(outcome=outcome)) for outcome in Outcome},
        **{f"sum_{name}": Sum(name) for name in _ADDED_UP},
        "estimated": Count("outcome", filter=Q(cost_estimated=True)),
        "denied": Sum("denied_calls"),
        "unpriced": Count("outcome", filter=UNPRICED),
        "total_s": Sum("duration_s"),
        "mean_s": Avg("duration_s"),
    }
    # In the order of an index, so that nothing is sorted.
    slot = ("experiment_id", "task_name")
    rows = trials.values(*slot).annotate(**figures).order_by(*slot)
    found: dict[str, list[TaskSummary]] = {pk: [] for pk in experiment_ids}
    for row in rows:
        sums = {name: row[f"sum_{name}"] for name in _ADDED_UP}
        usage = None if sums["input_tokens"] is None else Usage(**sums, cost_estimated=row["estimated"] > 0)
        found[row["experiment_id"]].append(
            TaskSummary(
                name=row["task_name"],
                task_id=row["of_task"],
                work_class=row["work_class"] or "",
                trials=row["trials"],
                passed=row["pass"],
                failed=row["fail"],
                errors=row["error"],
                cancelled=row["cancelled"],
                denied_calls=row["denied"],
                usage=usage,
                unpriced=row["unpriced"],
                total_s=row["total_s"],
                mean_s=row["mean_s"],
            )
        )
    return found


_every_task = Remembered(_tasks)


def _sum_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None
