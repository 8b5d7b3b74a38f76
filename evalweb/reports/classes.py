"""An experiment by class of work, with the things that a pass rate folds together kept apart."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, Q, QuerySet, Sum

from evalweb.experiments import trial_results as results
from evalweb.experiments.models import Experiment, Trial
from evalweb.reports.remembering import Remembered

USUAL_CLASSES = ("explanation", "bug-fix", "test-addition", "refactor", "dependency", "security-review")


@dataclass(frozen=True)
class ClassFigures:
    """Errors and cancelled trials count in what was spent and flagged, and in no rate. None is unknown."""

    work_class: str | None
    tasks: int
    graded: int
    passed: int
    completed: int
    """Graded trials whose agent ended well, with an answer."""
    tested: int
    tests_passed: int
    """By the verifier alone, whatever else failed the trial."""
    flagged: int
    """Trials with a finding: a path, a secret, a file that steers the tests, or a link."""
    denied_calls: int
    requests: int | None
    tokens: int | None
    cost_usd: float | None
    cost_estimated: bool
    unpriced: int
    time_s: float | None


@dataclass(frozen=True)
class Classes:
    rows: list[ClassFigures]
    not_covered: list[str]
    """The usual classes of which the experiment has no task."""


def by_class(experiment: Experiment) -> Classes:
    """A fixed number of queries, however many trials."""
    rows = list(_remembered_rows([experiment.pk])[experiment.pk])
    # The usual classes are those of work on code.
    probes = sum(bool(each.spec.probe) for each in experiment.conversations_and_probes)
    only_probes = probes and probes == sum(row.tasks for row in rows)
    usual = () if experiment.suite.spec.cases or only_probes else USUAL_CLASSES
    return Classes(rows, [name for name in usual if all(row.work_class != name for row in rows)])


def _rows(experiment_id: str) -> list[ClassFigures]:
    counted = {
        "graded": results.GRADED,
        "passed": Q(outcome="pass"),
        "flagged": results.FLAGGED,
        "cost_estimated": Q(cost_estimated=True),
        "unpriced": results.UNPRICED,
    }
    figures: dict[str, Any] = {name: Count("outcome", filter=which) for name, which in counted.items()} | {
        "tasks": Count("task_name", distinct=True),
        "denied_calls": Sum("denied_calls"),
        "requests": Sum("calls"),
        "tokens": Sum("input_tokens") + Sum("output_tokens"),
        "cost_usd": Sum("cost_usd"),
        "time_s": Sum("duration_s"),
    }
    trials = Trial.objects.filter(experiment=experiment_id)
    endings: dict[str | None, Counter[str]] = defaultdict(Counter)
    graded: QuerySet[Any] = results.with_results(trials.filter(results.GRADED))
    # Counted here: in a filter of each count, the database would look every verdict up again.
    seen = Counter(graded.values_list("task__work_class", "completed", "verifier"))
    for (work_class, completed, verifier), times in seen.items():
        endings[work_class]["completed"] += times * completed
        endings[work_class]["tested"] += times * (verifier in ("pass", "fail"))
        endings[work_class]["tests_passed"] += times * (verifier == "pass")
    # Prefixed, since a figure may not have a column's name.
    found = trials.values("task__work_class").annotate(
        **{f"of_{name}": each for name, each in figures.items()}
    )
    rows = []
    for row in map(dict, found):
        given: dict[str, Any] = {name: row[f"of_{name}"] for name in figures}
        given |= {
            name: endings[row["task__work_class"]][name] for name in ("completed", "tested", "tests_passed")
        }
        given["cost_estimated"] = given["cost_estimated"] > 0
        rows.append(ClassFigures(row["task__work_class"] or None, **given))
    return sorted(rows, key=lambda row: (row.work_class is None, row.work_class))


_remembered_rows = Remembered(lambda ids: {pk: _rows(pk) for pk in ids})
