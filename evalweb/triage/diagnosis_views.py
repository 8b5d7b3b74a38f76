from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import reswap, retarget

from evalweb.accounts.permissions import Permission, needs
from evalweb.catalog.browsing import all_tasks
from evalweb.catalog.models import Task
from evalweb.core.ids import find
from evalweb.experiments.forms import person
from evalweb.triage import diagnosis
from evalweb.triage.diagnosis_trials import finished_trials
from evalweb.verifiers.models import Inspection
from evalweb.verifiers.progress import progress_of
from runners.failures import InputError


@require_safe
def panel(request: HttpRequest, task_id: str) -> HttpResponse:
    """For htmx the panel alone, and otherwise a page around it."""
    task = find(all_tasks(), task_id)
    latest = diagnosis.diagnoses_of(task).first()
    if "progress" not in request.GET:
        return _show(request, task, latest)
    if latest and latest.active:
        context = {"inspection": latest, "progress": progress_of(latest)}
        return render(request, "verifiers/parts/progress_bar.html", context)
    # Only the panel is drawn anew, so that a comment being written beside it is kept.
    return reswap(retarget(_show(request, task, latest), "#diagnosis"), "outerHTML")


@require_POST
@needs(Permission.LAUNCH)
def start(request: HttpRequest, task_id: str) -> HttpResponse:
    task = find(all_tasks(), task_id)
    latest, error = diagnosis.diagnoses_of(task).first(), ""
    if not (latest and latest.active):
        try:
            latest = diagnosis.start_diagnosis(task, reruns=_reruns(request), by=person(request))
        except InputError as refused:
            error = str(refused)
    if error or "HX-Request" in request.headers:
        return _show(request, task, latest, error)
    return redirect("diagnosis", task.pk)


def page(request: HttpRequest, inspection: Inspection) -> HttpResponse:
    assert inspection.task
    return _show(request, inspection.task, inspection)


def _reruns(request: HttpRequest) -> int:
    try:
        return int(request.POST.get("reruns") or diagnosis.DEFAULT_RERUNS)
    except ValueError:
        raise InputError("The number of reruns must be a whole number, such as 5.") from None


def _show(request: HttpRequest, task: Task, latest: Inspection | None, error: str = "") -> HttpResponse:
    shown = latest
    if latest and not latest.finished:
        shown = diagnosis.diagnoses_of(task).filter(status=Inspection.Status.FINISHED).first()
    context = {
        "task": task,
        "latest": latest,
        "error": error,
        "has_trials": finished_trials(task).exists(),
        "reruns": diagnosis.DEFAULT_RERUNS,
        "most_reruns": diagnosis.MOST_RERUNS,
    }
    template = "triage/diagnosis_panel.html" if "HX-Request" in request.headers else "triage/diagnosis.html"
    return render(request, template, context | (_result(task, shown) if shown else {}))


def _result(task: Task, inspection: Inspection) -> dict[str, Any]:
    document = diagnosis.document_of(inspection)
    trials = {trial.id: trial for trial in document.looked_at}
    return {
        "shown": inspection,
        "diagnosis": document,
        "patches": [(patch, [trials[pk] for pk in patch.trials]) for patch in document.patches],
        "not_replayable": [
            (each.why, [trials[pk] for pk in each.trials]) for each in document.not_replayable
        ],
        "newer_trials": finished_trials(task).filter(finished_at__gt=inspection.created_at).count(),
    }
