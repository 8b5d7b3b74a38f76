from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe
from pydantic import BaseModel

from evalweb.catalog.models import Task
from evalweb.core.ids import find
from evalweb.core.queries import page_of, read_filters
from evalweb.experiments import control
from evalweb.experiments.models import Attempt, Experiment, Trial
from evalweb.reports import charts, conversations, rows, wording
from evalweb.reports.classes import by_class
from evalweb.reports.filters import (
    TASK_GROUPS,
    ExperimentFilter,
    GridFilter,
    TrialFilter,
    all_experiments,
    filter_choices,
)
from evalweb.reports.formats import download, formats_offered
from evalweb.reports.matrix import Matrix, MatrixFilter, find_matrix
from evalweb.reports.overview import overview
from evalweb.reports.summary import Summary

MOST_RUNNING = 8


class ChartChoice(BaseModel):
    measure: charts.Measure = "time"


@require_safe
def overview_page(request: HttpRequest) -> HttpResponse:
    return render(request, "reports/overview.html", {"overview": overview()})


@require_safe
def experiment_list(request: HttpRequest) -> HttpResponse:
    filters = read_filters(ExperimentFilter, request)
    page = page_of(filters.experiments(), request, size=25)
    choices = filter_choices()
    context = {
        "filters": filters,
        "filtered": filters != ExperimentFilter(),
        "selects": [(name, values, getattr(filters, name)) for name, values in choices.items()],
        "any_exist": bool(choices["project"]),
        "statuses": ["active", "finished", "stopped", "cancelled"],
        "page": page,
        "rows": rows.experiment_rows(page),
    }
    return render(request, "reports/experiments.html", context)


@require_safe
def experiment_page(request: HttpRequest, experiment_id: str) -> HttpResponse:
    with_marks = all_experiments().select_related("skill_run", "baseline_of_skill", "push__by")
    experiment = find(with_marks, experiment_id)
    if experiment.pk != experiment_id:
        return _to_whole_id(request, experiment)
    [row] = rows.experiment_rows([experiment])
    measure = read_filters(ChartChoice, request).measure
    running = experiment.trials.filter(status=Trial.Status.RUNNING).select_related("trace")
    routes = Attempt.objects.filter(trial__experiment=experiment).exclude(route="")
    earlier = all_experiments().filter(suite=experiment.suite, launch__lt=experiment.launch)
    classes = by_class(experiment)
    context = {
        "earlier_harness": earlier.values_list("harness", flat=True).first(),
        "classes": classes,
        "boundaries": conversations.boundary_rows(conversations.boundaries(experiment)),
        "conversations": conversations.conversation_figures(conversations.conversations(experiment)),
        "coverage": wording.coverage(classes),
        "route": routes.order_by("trial__task_name", "trial__number").values_list("route", flat=True).first(),
        "experiment": experiment,
        "row": row,
        "summary": row.summary,
        "running": running.order_by("task_name", "number")[:MOST_RUNNING],
        "can_resume": control.can_resume(experiment),
        "can_retry_errors": control.can_retry_errors(experiment),
        "unvalidated": experiment.still_unvalidated(),
        "measure": measure,
        "formats": formats_offered(task.name for task in row.summary.tasks),
        "class_chart": charts.work_class_chart(row.summary),
        "pass_k_chart": charts.pass_k_chart(row.summary),
        "spending_chart": charts.spending_chart(experiment, measure),
    }
    table = _trial_table(request, experiment) if "trials" in request.GET else _grid(request, row.summary)
    return render(request, "reports/experiment.html", context | table)


@require_safe
def report_file(request: HttpRequest, experiment_id: str, format_name: str) -> HttpResponse:
    return download(find(all_experiments(), experiment_id), format_name)


def _to_whole_id(request: HttpRequest, shown: Experiment | Matrix) -> HttpResponse:
    """A live page at `latest` would turn into another run under its reader."""
    return redirect(f"{shown.get_absolute_url()}?{request.GET.urlencode()}".rstrip("?"))


def _grid(request: HttpRequest, summary: Summary) -> dict[str, Any]:
    filters = read_filters(GridFilter, request)
    page = page_of(filters.rows(summary), request, size=40)
    return {
        "tab": "tasks",
        "filters": filters,
        "groups": {name: sum(map(belongs, summary.tasks)) for name, belongs in TASK_GROUPS.items()},
        "page": page,
        "task_rows": rows.task_rows([(summary.experiment, task) for task in page]),
    }


def _trial_table(request: HttpRequest, experiment: Experiment) -> dict[str, Any]:
    filters = read_filters(TrialFilter, request)
    rows = filters.rows(experiment)
    # Gone through once, as bare ids: some filters look up every trial's verdict.
    page = page_of(list(rows.values_list("pk", flat=True)), request, size=50)
    page.object_list = list(rows.filter(pk__in=page.object_list))
    return {
        "tab": "trials",
        "filters": filters,
        "groups": [
            "all",
            "graded",
            "pass",
            "fail",
            "error",
            "cancelled",
            "unfinished",
            "incorrect",
            "flagged",
            "denied",
        ],
        "measures": ["tokens", "cost", "time"],
        "page": page,
    }


@require_safe
def matrix_page(request: HttpRequest, matrix_id: str) -> HttpResponse:
    matrix = find_matrix(matrix_id)
    if matrix.id != matrix_id:
        return _to_whole_id(request, matrix)
    filters, width = read_filters(MatrixFilter, request), len(matrix.cells)
    page = page_of(filters.names(matrix), request, size=25)
    found = rows.task_rows([pair for name in page for pair in matrix.tasks[name]])
    context = {
        "matrix": matrix,
        "filters": filters,
        "groups": {"all": len(matrix.tasks), "differing": len(MatrixFilter(tasks="differing").names(matrix))},
        "page": page,
        "task_rows": [found[start : start + width] for start in range(0, len(found), width)],
    }
    return render(request, "reports/matrix.html", context)


@require_safe
def task_history(request: HttpRequest, task_id: str) -> HttpResponse:
    """A panel of the task's page."""
    task = find(Task.objects.all(), task_id)
    page = page_of(rows.experiments_with(task), request, size=15)
    context = {"task": task, "page": page, "rows": rows.history_rows(task, page)}
    return render(request, "reports/task_history.html", context)


@require_safe
def harness_experiments(request: HttpRequest, digest: str) -> HttpResponse:
    """A panel of the harness's page."""
    page = page_of(ExperimentFilter(harness=digest, archived="any").experiments(), request, size=10)
    context = {"page": page, "rows": rows.experiment_rows(page)}
    return render(request, "reports/harness_experiments.html", context)


@require_safe
def latest_trials(request: HttpRequest) -> HttpResponse:
    """A column of the list of tasks."""
    task_ids = request.GET.getlist("task")
    found = rows.latest_trials(task_ids, most=10)
    trials = {task_id: found.get(task_id) for task_id in task_ids}
    return render(request, "reports/latest_trials.html", {"trials_by_task": trials.items()})
