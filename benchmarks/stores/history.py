"""Suites with months of experiments, copied from the demo's rows."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count, product

from django.utils import timezone

from benchmarks.peers import viewed
from benchmarks.stores.copying import Row, copy, digest, made_id, next_number
from evalweb.catalog.models import Harness, Suite, Tag, Task, TaskVersion
from evalweb.experiments.models import Attempt, Experiment, Trial, Verdict
from evalweb.jobs.models import Batch, Job
from evalweb.reports.classes import USUAL_CLASSES

DAYS = 180
HARNESSES = list(product(["claude-code", "codex"], ["large", "small"]))
CODES = {"pass": "", "fail": "verifier.failed", "error": "provider.server"}
_task_numbers = count()


@dataclass(frozen=True)
class Plan:
    suite: Suite
    runs: int
    k: int
    together: int = 1
    """How many of its runs make a matrix."""


@dataclass(frozen=True)
class Ran:
    """A trial, with what the rows that belong to it need."""

    serial: int
    experiment: str
    batch: int
    agent: str
    task: Task
    number: int
    outcome: str
    at: datetime

    @property
    def trial(self) -> str:
        return made_id("trl", self.serial)

    @property
    def trace(self) -> str:
        return made_id("trc", self.serial)

    @property
    def time(self) -> str:
        return _stored(self.at)


def add_suite(name: str, tasks: int, *, like: Task, settings: dict[str, object] | None = None) -> Suite:
    suite = Suite.objects.create(project=like.suite.project, name=name, settings=like.suite.settings)
    made = Task.objects.bulk_create(
        Task(
            id=made_id("tsk", next(_task_numbers)),
            suite=suite,
            name=viewed.task_name(number),
            status=like.status,
            work_class=USUAL_CLASSES[number % len(USUAL_CLASSES)],
        )
        for number in range(tasks)
    )
    assert like.current
    for number, task in enumerate(made, next_number(TaskVersion)):
        task.current_id = number
    copy(like.current, ({"id": t.current_id, "task_id": t.pk, "digest": digest(t.pk)} for t in made))
    if settings:
        TaskVersion.objects.filter(task__suite=suite).update(settings=settings)
    Task.objects.bulk_update(made, ["current"], batch_size=200)
    Tag.objects.bulk_create(Tag(task=task, name=task.work_class) for task in made)
    suite.tasks.update(created_at=timezone.now() - timedelta(days=DAYS + 1))
    return suite


def add_experiments(plans: Sequence[Plan], *, like: Experiment) -> list[Ran]:
    """Each suite's runs lie evenly over the months, and the last plan's last run is the newest."""
    harnesses = [
        Harness.objects.create(digest=digest(agent, model), agent=agent, model=model)
        for agent, model in HARNESSES
    ]
    turns = sorted(
        (min(1, (run // plan.together + 1) * plan.together / plan.runs), place, run)
        for place, plan in enumerate(plans)
        for run in range(plan.runs)
    )
    tasks = [list(plan.suite.tasks.order_by("name")) for plan in plans]
    start, draw = timezone.now() - timedelta(days=DAYS), random.Random(1)
    first_batch = next_number(Batch)
    experiments: list[Row] = []
    ran: list[Ran] = []
    for serial, (_, place, run) in enumerate(turns):
        plan, harness, pk = plans[place], harnesses[run % len(harnesses)], made_id("exp", serial)
        at, first_of_launch = (
            start + timedelta(days=(DAYS - 1) * serial / len(turns)),
            serial - run % plan.together,
        )
        experiments.append(
            {"id": pk, "suite_id": plan.suite.pk, "harness_id": harness.pk, "batch_id": first_batch + serial}
            | {"k": plan.k, "launch": made_id("exp", first_of_launch), "note": f"Run {run} of {plan.suite}"}
            | {"matrix": made_id("mat", first_of_launch) if plan.together > 1 else ""}
            | {"branch": draw.choice(["main", "main", "next"]), "commit": digest(pk)[:40]}
            | {"created_at": _stored(at), "started_at": _stored(at)}
            | {"finished_at": _stored(at + timedelta(hours=1)), "route": "bridge"}
        )
        for (index, task), number in product(enumerate(tasks[place]), range(1, plan.k + 1)):
            outcome = "pass" if viewed.passes(index, number + run) else "fail"
            outcome = "error" if plan.runs > 1 and draw.random() < 0.02 else outcome
            at += timedelta(seconds=0.3)
            ran.append(Ran(len(ran), pk, first_batch + serial, harness.agent, task, number, outcome, at))
    copy(like.batch, ({"id": row["batch_id"]} for row in experiments))
    copy(like, experiments)
    return ran


def add_trials(ran: Sequence[Ran], *, like: Trial) -> None:
    """Each with its job, attempt and verdict. Their traces come from `events`."""
    attempt, first_attempt = like.attempts.get(), next_number(Attempt)
    results = list(_results(ran))
    copy(
        like,
        (
            {"id": each.trial, "experiment_id": each.experiment, "number": each.number}
            | {"task_id": each.task.pk, "task_name": each.task.name, "version_id": each.task.current_id}
            | {"duration_s": 20 + each.serial * 7919 % 40_000 / 100, **result}
            for each, result in zip(ran, results, strict=True)
        ),
    )
    copy(
        attempt,
        (
            {"id": first_attempt + each.serial, "trial_id": each.trial, "started_at": each.time, **result}
            for each, result in zip(ran, results, strict=True)
        ),
    )
    copy(
        Verdict.objects.get(attempt=attempt),
        (
            {"attempt_id": first_attempt + each.serial, "version_id": each.task.current_id}
            | {"outcome": each.outcome, "code": CODES[each.outcome]}
            for each in ran
            if each.outcome != "error"
        ),
    )
    copy(Job.objects.get(subject=like.pk), ({"batch_id": each.batch, "subject": each.trial} for each in ran))


def _results(ran: Sequence[Ran]) -> Iterator[Row]:
    draw = random.Random(2)
    for each in ran:
        tokens = draw.randrange(20_000, 900_000)
        yield (
            {"outcome": each.outcome, "code": CODES[each.outcome], "trace_id": each.trace}
            | {"input_tokens": tokens, "cached_input_tokens": tokens * 3 // 4, "output_tokens": tokens // 50}
            | {"cost_usd": tokens / 1e6, "finished_at": each.time}
        )


def _stored(at: datetime) -> str:
    return str(at.replace(tzinfo=None))
