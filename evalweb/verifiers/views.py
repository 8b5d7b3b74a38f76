from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.module_loading import import_string
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from evalweb.accounts.permissions import Permission, needs
from evalweb.catalog.browsing import all_tasks
from evalweb.core.ids import find
from evalweb.core.queries import page_of
from evalweb.experiments.forms import person
from evalweb.verifiers import inspections
from evalweb.verifiers.kinds import KINDS
from evalweb.verifiers.progress import progress_of
from evalweb.verifiers.validation_views import panel_context


@require_safe
def panel(request: HttpRequest, task_id: str) -> HttpResponse:
    task = find(all_tasks(), task_id)
    return render(request, "verifiers/panel.html", {"task": task} | panel_context(task))


@require_safe
def inspection_page(request: HttpRequest, inspection_id: str) -> HttpResponse:
    inspection = inspections.find_inspection(inspection_id)
    if (kind := KINDS.get(inspection.kind)) and kind.page:
        response: HttpResponse = import_string(kind.page)(request, inspection)
        return response
    context = {"inspection": inspection, "page": page_of(inspection.observations.all(), request, size=100)}
    return render(request, "verifiers/inspection.html", context)


@require_safe
def progress(request: HttpRequest, inspection_id: str) -> HttpResponse:
    inspection = inspections.find_inspection(inspection_id)
    if not inspection.active:
        return HttpResponseClientRefresh()
    context = {"inspection": inspection, "progress": progress_of(inspection)}
    return render(request, "verifiers/parts/progress_bar.html", context)


@require_POST
@needs(Permission.LAUNCH)
def cancel(request: HttpRequest, inspection_id: str) -> HttpResponse:
    inspections.cancel(inspection := inspections.find_inspection(inspection_id), by=person(request))
    return redirect(inspection)
