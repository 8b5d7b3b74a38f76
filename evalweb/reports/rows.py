"""Summaries as the rows of a table, each list in a fixed number of queries."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from django.db.models import F, Q, QuerySet, Window, prefetch_related_objects
from django.db.models.functions import RowNumber

from evalweb.catalog.models import Task
from evalweb.experiments.models import Experiment, Trial
from evalweb.reports.filters import all_experiments, concerns
from evalweb.reports.gate import Gate, Result, gate
from evalweb.reports.summary import Summary, TaskSummary, summarize_all, summarize_task

MOST_SQUARES = 40
_SQUARE_FIELDS = (
    "experiment",
    "task",
    "task_name",
    "number",
    "status",
    "outcome",
    "code",
    "trace",
    "version",
)
_COUNTS = ("trials", "done", "graded", "passed", "failed", "errors", "cancelled", "denied_calls", "unpriced")


@dataclass(frozen=True)
class ExperimentRow:
    summary: Summary

    @property
    def experiment(self) -> Experiment:
        return self.summary.experiment

    @cached_property
    def gate(self) -> Gate:
        return gate(self.summary)

    @cached_property
    def counts(self) -> dict[str, int]:
        counts = {name: self.summary.total(name) for name in _COUNTS}
        return counts | {"left": counts["trials"] - counts["done"]}

    @cached_property
    def standing(self) -> dict[str, str]:
        """Status and gate in a word or two, and their tone."""
        experiment = self.experiment
        if experiment.active:
            label = "stopping" if experiment.stop_reason else experiment.status
            return {"tone": "running", "label": f"{label} {self.counts['done']:,}/{self.counts['trials']:,}"}
        tone, label = {
            Result.FAILED: ("fail", "gate failed"),
            Result.NO_VERDICT: ("warn", "stopped" if experiment.stop_reason else "no verdict"),
            Result.OK: ("pass", "gate passed") if experiment.purpose == "regression" else ("", "finished"),
        }.get(self.gate.result, ("", experiment.status))
        return {"tone": tone, "label": label}

    @property
    def cached_share(self) -> float | None:
        usage = self.summary.usage
        return usage.cached_input_tokens / usage.input_tokens if usage and usage.input_tokens else None


def experiment_rows(experiments: Iterable[Experiment]) -> list[ExperimentRow]:
    return [ExperimentRow(summary) for summary in summarize_all(experiments)]


@dataclass(frozen=True)
class TaskRow:
    """One task in one experiment."""

    experiment: Experiment
    task: TaskSummary
    squares: list[Trial] = field(default_factory=list)

    @property
    def concerns(self) -> list[str]:
        return concerns(self.task, self.experiment)

    @property
    def more(self) -> int:
        """Trials that got no square."""
        return self.task.trials - len(self.squares)


def task_rows(pairs: Sequence[tuple[Experiment, TaskSummary]]) -> list[TaskRow]:
    rows = {(experiment.pk, task.name): TaskRow(experiment, task) for experiment, task in pairs}
    names = defaultdict(list)
    for experiment_id, name in rows:
        names[experiment_id].append(name)
    wanted = Q(pk__in=[])
    for experiment_id, of_experiment in names.items():
        wanted |= Q(experiment=experiment_id, task_name__in=of_experiment)
    trials = Trial.objects.filter(wanted, number__lte=MOST_SQUARES).only(*_SQUARE_FIELDS)
    for trial in trials.order_by("experiment_id", "task_name", "number"):
        rows[trial.experiment_id, trial.task_name].squares.append(trial)
    return list(rows.values())


def experiments_with(task: Task) -> QuerySet[Experiment]:
    return all_experiments().filter(pk__in=task.trials.values("experiment"), rerun=None)


def history(task: Task, experiments: Iterable[Experiment]) -> list[tuple[Experiment, TaskSummary]]:
    return [
        (summary.experiment, each) for summary in summarize_task(task, experiments) for each in summary.tasks
    ]


def history_rows(task: Task, experiments: Iterable[Experiment]) -> list[TaskRow]:
    rows = task_rows(history(task, experiments))
    prefetch_related_objects([trial for row in rows for trial in row.squares[:1]], "version")
    return rows


def latest_trials(task_ids: Sequence[str], *, most: int) -> dict[str, list[Trial]]:
    """Each task's newest trials that have ended, oldest first."""
    newest_first = Window(RowNumber(), partition_by=F("task"), order_by="-pk")
    trials = Trial.objects.filter(task__in=task_ids, experiment__archived=False, experiment__rerun=None)
    ended = trials.filter(outcome__in=["pass", "fail", "error"])
    newest = ended.annotate(age=newest_first).filter(age__lte=most).values("pk")
    by_task: dict[str, list[Trial]] = defaultdict(list)
    for trial in Trial.objects.filter(pk__in=newest).only(*_SQUARE_FIELDS).order_by("pk"):
        by_task[str(trial.task_id)].append(trial)
    return dict(by_task)
