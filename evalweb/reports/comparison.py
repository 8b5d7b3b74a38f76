"""Experiment B against experiment A, paired by task. The command, the page and the API all give this."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal
from urllib.parse import urlencode

from pydantic import BaseModel, Field

from evalweb.catalog.harness_documents import HarnessDifference, difference
from evalweb.catalog.harnesses import all_harnesses
from evalweb.catalog.models import Quarantine
from evalweb.core import formats
from evalweb.experiments.models import Experiment
from evalweb.reports import columns
from evalweb.reports.conditions import Change, conditions_of
from evalweb.reports.summary import TaskSummary, summarize_all
from evalweb.stats import rates, verdicts
from evalweb.stats.verdicts import Tally
from runners.failures import InputError

Move = Literal["broken", "fixed", "down", "up", "same"]
LeftOut = Literal["quarantined", "version differs", "only in A", "only in B", "not graded"]
_MOVES: tuple[Move, ...] = ("broken", "fixed", "down", "up", "same")


class CompareOptions(BaseModel):
    scope: verdicts.Scope = Field("similar", description="A verdict on tasks like these, or on exactly these")
    detect: float = Field(10, ge=0.1, le=100, description="The difference worth finding, in points")
    pair_changed: bool = Field(False, description="Also pair tasks whose versions differ")


class Side(BaseModel):
    id: str
    name: str
    model: str | None
    note: str
    scripted: bool
    status: str
    created_at: datetime
    pass_at_1: float | None = Field(description="Over the paired tasks, as are the columns")
    pass_at_1_interval: tuple[float, float] | None
    columns: dict[str, columns.Figure]
    cost_per_pass_usd: float | None


class TaskCounts(BaseModel):
    passed: int
    failed: int
    errors: int

    @property
    def graded(self) -> int:
        return self.passed + self.failed

    def __str__(self) -> str:
        return f"{self.passed}/{self.graded}"


class TaskPair(BaseModel):
    name: str
    a: TaskCounts | None
    b: TaskCounts | None
    difference: float | None = None
    move: Move | None = Field(None, description="Fixed and broken: most trials now end the other way")
    left_out: LeftOut | None = Field(None, description="Why it is no part of the verdict")


class Comparison(BaseModel):
    a: Side
    b: Side
    verdict: verdicts.Verdict
    fixed: list[str]
    broken: list[str]
    tasks: list[TaskPair] = Field(description="Those that moved most come first")
    not_paired: list[TaskPair]
    conditions: list[Change] = Field(description="What differed as they ran")
    harness: HarnessDifference
    cost_reading: str
    score: columns.Score | None = Field(description="Only where B's suite gives weights")
    unfinished: bool
    caveats: list[str]

    def address(self, options: CompareOptions) -> str:
        query = {"a": self.a.id, "b": self.b.id} | options.model_dump(exclude_defaults=True)
        return f"/experiments/compare/?{urlencode(query)}"


def compare(a: Experiment, b: Experiment, options: CompareOptions) -> Comparison:
    if a.pk == b.pk:
        raise InputError(f"A and B are both {a.pk}. Name two different experiments.")
    in_a, in_b = ({task.name: task for task in summary.tasks} for summary in summarize_all([a, b]))
    conditions, quarantined = conditions_of([a, b]), _quarantined(b)
    was, now = conditions[a.pk].versions, conditions[b.pk].versions
    changed = {name for name in in_a.keys() & in_b if was[name] != now[name] or len(now[name]) > 1}
    rows = [
        _pair(name, in_a.get(name), in_b.get(name), name in changed and not options.pair_changed, quarantined)
        for name in sorted(in_a | in_b)
    ]
    tasks = [row for row in rows if not row.left_out]
    tasks.sort(key=lambda row: (_MOVES.index(row.move or "same"), -abs(row.difference or 0)))
    names = [row.name for row in tasks]
    tallies = [[_tally(side[name]) for name in names] for side in (in_a, in_b)]
    side_a, side_b = _side(a, tallies[0], names), _side(b, tallies[1], names)
    harnesses = all_harnesses().in_bulk([a.harness_id, b.harness_id])
    return Comparison(
        a=side_a,
        b=side_b,
        verdict=verdicts.judge(*tallies, scope=options.scope, delta=options.detect / 100),
        fixed=[row.name for row in tasks if row.move == "fixed"],
        broken=[row.name for row in tasks if row.move == "broken"],
        tasks=tasks,
        not_paired=[row for row in rows if row.left_out],
        conditions=conditions[b.pk].changes_since(conditions[a.pk]),
        harness=difference(harnesses[a.harness_id], harnesses[b.harness_id]),
        cost_reading=_cost_reading(side_a, side_b),
        score=columns.score(b.suite.spec.weights, side_a.columns, side_b.columns),
        unfinished=any(each.status != Experiment.Status.FINISHED for each in (a, b)),
        caveats=_caveats(a, b, sorted(changed.intersection(names))),
    )


def _quarantined(b: Experiment) -> set[str]:
    """When B was launched, or now."""
    in_force = Quarantine.in_force(b.suite_id)
    return {*b.quarantined, *in_force.values_list("task__name", flat=True)}


def _tally(task: TaskSummary) -> Tally:
    return Tally(task.passed, task.failed, task.errors)


def _pair(
    name: str, a: TaskSummary | None, b: TaskSummary | None, changed: bool, quarantined: Collection[str]
) -> TaskPair:
    one, other = (TaskCounts(**_tally(task)._asdict()) if task else None for task in (a, b))
    pair = TaskPair(name=name, a=one, b=other)
    if not (a and b):
        pair.left_out = "only in A" if a else "only in B"
    elif name in quarantined:
        pair.left_out = "quarantined"
    elif changed:
        pair.left_out = "version differs"
    elif a.rate is None or b.rate is None:
        pair.left_out = "not graded"
    else:
        pair.difference, pair.move = b.rate - a.rate, _move(a.rate, b.rate)
    return pair


def _move(before: float, after: float) -> Move:
    if after > before:
        return "fixed" if before < 0.5 < after else "up"
    if after < before:
        return "broken" if after < 0.5 < before else "down"
    return "same"


def _side(experiment: Experiment, tallies: list[Tally], names: list[str]) -> Side:
    rate = rates.suite_rate([tally.counts for tally in tallies])
    figures = columns.figures(experiment, set(names))
    cost, passed = figures["cost"].mean, figures["passed"].mean
    return Side(
        id=experiment.pk,
        name=str(experiment),
        model=experiment.harness.model or None,
        note=experiment.note,
        scripted=experiment.scripted,
        status=experiment.status,
        created_at=experiment.created_at,
        pass_at_1=rate.mean,
        pass_at_1_interval=rate.interval,
        columns=figures,
        cost_per_pass_usd=cost / passed if cost is not None and passed else None,
    )


def _cost_reading(a: Side, b: Side) -> str:
    if unpriced := [
        name for name, side in zip("AB", (a, b), strict=True) if side.columns["cost"].mean is None
    ]:
        return f"No paired trial of {' or '.join(unpriced)} has a known cost."
    said = []
    for name, side in zip("AB", (a, b), strict=True):
        cost = side.columns["cost"]
        partial = f", going by {formats.count(cost.trials, 'priced trial')}"
        said.append(
            f"{name} passes {formats.percent(side.pass_at_1)} at {cost.shown} a trial"
            + (
                ""
                if side.cost_per_pass_usd is None
                else f", or {formats.dollars(side.cost_per_pass_usd)} a pass"
            )
            + (f"{partial}." if cost.trials < side.columns["passed"].trials else ".")
        )
    return " ".join(said)


def _caveats(a: Experiment, b: Experiment, paired_anyway: list[str]) -> list[str]:
    said = []
    for name, experiment in zip("AB", (a, b), strict=True):
        if experiment.status != Experiment.Status.FINISHED:
            state = "is still running" if experiment.active else "did not finish"
            said.append(f"{name} {state}, so this may change.")
        if hasattr(experiment, "rerun"):
            said.append(f"{name} went on from a step of another trial, so it had a head start.")
    if a.imported_from and b.imported_from:
        said.append("Imported tasks have no version, so they are paired by name alone.")
    if paired_anyway:
        said.append(f"Paired although their versions differ: {formats.some_of(paired_anyway)}.")
    return said
