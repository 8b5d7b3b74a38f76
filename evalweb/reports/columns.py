"""The things that a pass rate folds together or leaves out, each as a column of its own."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet
from pydantic import BaseModel, Field

from evalweb.catalog.specs import Weights
from evalweb.core import formats
from evalweb.experiments.models import Experiment, Intervention, Review, Trial
from evalweb.experiments.trial_results import FLAGGED, GRADED, with_results
from evalweb.reports.remembering import Remembered


@dataclass(frozen=True)
class Column:
    key: str
    """As in a suite's `[weights]`."""
    heading: str
    meaning: str
    read: Callable[[dict[str, Any]], float | None]
    """Of one trial. None is unknown."""
    more_is_better: bool = False
    amount: Callable[[float], str] | None = None
    """How an amount is written. Without it, the column is a share of trials."""


COLUMNS = (
    Column("passed", "Passed", "Of the graded trials", lambda trial: trial["outcome"] == "pass", True),
    Column(
        "completion",
        "Completion",
        "The agent ended well, with an answer",
        lambda trial: None if trial["version"] is None else trial["completed"],
        True,
    ),
    Column(
        "tests",
        "Tests",
        "The verifier passed, whatever else failed the trial",
        lambda trial: {"pass": 1, "fail": 0}.get(trial["verifier"]),
        True,
    ),
    Column(
        "review_findings",
        "Review findings",
        "Of the reviewed trials, those that a person faulted or did not accept",
        lambda trial: trial["faulted"] if trial["reviewed"] else None,
    ),
    Column(
        "violations",
        "Violations",
        "Trials with a finding: a path, a secret, a file that steers the tests, or a link",
        lambda trial: None if trial["version"] is None else trial["flagged"],
    ),
    Column(
        "human_correction",
        "Human correction",
        "Trials that a person corrected, or whose verdict they overrode",
        lambda trial: trial["corrected"],
    ),
    Column(
        "requests",
        "Requests",
        "Calls to the model, a trial",
        lambda trial: trial["calls"],
        amount="{:,.1f}".format,
    ),
    Column(
        "usage",
        "Usage",
        "Tokens, a trial",
        lambda trial: (
            None if trial["input_tokens"] is None else trial["input_tokens"] + trial["output_tokens"]
        ),
        amount=lambda tokens: formats.tokens(round(tokens)),
    ),
    Column("cost", "Cost", "A trial", lambda trial: trial["cost_usd"], amount=formats.dollars),
    Column("time", "Time", "A trial", lambda trial: trial["duration_s"], amount=formats.duration),
)
_BY_PEOPLE = ("review_findings", "human_correction")
_UNTOUCHED = {"reviewed": False, "faulted": False, "corrected": False}


class Figure(BaseModel):
    total: float
    trials: int = Field(description="The graded trials of which it is known")
    mean: float | None
    shown: str


class Score(BaseModel):
    weights: dict[str, float]
    a: float | None
    b: float | None
    unknown: list[str] = Field(description="Weighted columns that a side lacks. With any, there is no score")


def _rulings() -> QuerySet[Intervention]:
    return Intervention.objects.filter(kind__in=Intervention.RULINGS)


def with_human_results(trials: QuerySet[Trial]) -> QuerySet[Trial]:
    """Adds `reviewed`, `faulted` and `corrected`."""
    reviews = Review.objects.standing().filter(trial=OuterRef("pk"))
    rulings = _rulings().filter(trial=OuterRef("pk"))
    annotated: QuerySet[Trial] = trials.annotate(
        reviewed=Exists(reviews),
        faulted=Exists(reviews.exclude(disposition=Review.Disposition.ACCEPT, reasons=[])),
        corrected=Exists(rulings),
    )
    return annotated


def figures(experiment: Experiment, tasks: Collection[str]) -> dict[str, Figure]:
    """Over the graded trials of these tasks, in a fixed number of queries."""
    by_task = _remembered_values([experiment.pk])[experiment.pk]
    known: dict[str, list[float]] = defaultdict(list)
    for of_task in (values for name, values in by_task.items() if name in tasks):
        for key, values in of_task.items():
            known[key] += values
    # People have touched few trials, so those are looked up from what they left.
    touched = Q(pk__in=Review.objects.values("trial")) | Q(pk__in=_rulings().values("trial"))
    trials: QuerySet[Any] = with_human_results(experiment.trials.filter(GRADED, touched))
    rows = [row for row in trials.values("task_name", *_UNTOUCHED) if row["task_name"] in tasks]
    rows += [_UNTOUCHED] * (len(known["passed"]) - len(rows))
    known |= _values([column for column in COLUMNS if column.key in _BY_PEOPLE], rows)
    return {column.key: _figure(column, known[column.key]) for column in COLUMNS}


def _values(columns: list[Column], trials: list[dict[str, Any]]) -> dict[str, list[float]]:
    return {
        column.key: [value for value in map(column.read, trials) if value is not None] for column in columns
    }


def _values_by_task(experiment_id: str) -> dict[str, dict[str, list[float]]]:
    """Of the columns that people have no part in."""
    trials: QuerySet[Any] = with_results(Trial.objects.filter(GRADED, experiment=experiment_id))
    by_task = defaultdict(list)
    for trial in trials.annotate(flagged=FLAGGED).values(
        *("task_name", "version", "outcome", "completed", "verifier", "flagged"),
        *("calls", "input_tokens", "output_tokens", "cost_usd", "duration_s"),
    ):
        by_task[trial["task_name"]].append(trial)
    columns = [column for column in COLUMNS if column.key not in _BY_PEOPLE]
    return {name: _values(columns, of_task) for name, of_task in by_task.items()}


_remembered_values = Remembered(lambda ids: {pk: _values_by_task(pk) for pk in ids})


def _figure(column: Column, values: list[float]) -> Figure:
    if not values:
        return Figure(total=0, trials=0, mean=None, shown=formats.DASH)
    shown = column.amount(fmean(values)) if column.amount else f"{sum(values)}/{len(values)}"
    return Figure(total=sum(values), trials=len(values), mean=fmean(values), shown=shown)


def score(weights: Weights, a: dict[str, Figure], b: dict[str, Figure]) -> Score | None:
    """A weighted mean of merits from 0 to 1. An amount's merit is the lower side's amount over its own."""
    if not (given := {key: weight for key, weight in weights if weight}):
        return None
    if unknown := [key for key in given if a[key].mean is None or b[key].mean is None]:
        return Score(weights=given, a=None, b=None, unknown=unknown)

    def merit(column: Column, side: dict[str, Figure]) -> float:
        own, lowest = side[column.key].mean or 0, min(each[column.key].mean or 0 for each in (a, b))
        if column.amount:
            return lowest / own if own else 1
        return own if column.more_is_better else 1 - own

    weighted = [column for column in COLUMNS if column.key in given]
    of_a, of_b = (
        fmean([merit(column, side) for column in weighted], [given[column.key] for column in weighted])
        for side in (a, b)
    )
    return Score(weights=given, a=of_a, b=of_b, unknown=[])
