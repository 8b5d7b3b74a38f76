from django.contrib import messages
from django.db.models import F
from django.db.models.fields.json import KT
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from evalweb.accounts.permissions import Permission, needs
from evalweb.core.ids import find
from evalweb.core.queries import page_of
from evalweb.experiments.forms import person
from evalweb.experiments.models import Experiment
from evalweb.verifiers import inspections, regrading
from evalweb.verifiers.audit_views import shown_output
from evalweb.verifiers.models import Inspection
from runners.failures import InputError

MOST_TASKS = 100


@require_safe
def new_regrade(request: HttpRequest, experiment_id: str) -> HttpResponse:
    experiment = find(Experiment.objects.select_related("suite", "harness"), experiment_id)
    page = page_of(regrading.versions_run(experiment), request, size=50)
    page.object_list = list(map(regrading.prospect_of, page))
    context = {
        "experiment": experiment,
        "refusal": regrading.why_not(experiment),
        "page": page,
        "earlier": inspections.all_inspections().filter(kind=regrading.KIND, experiment=experiment)[:10],
    }
    return render(request, "verifiers/new_regrade.html", context)


@require_POST
@needs(Permission.LAUNCH)
def start(request: HttpRequest, experiment_id: str) -> HttpResponse:
    experiment = find(Experiment.objects.all(), experiment_id)
    try:
        return redirect(regrading.start_regrade(experiment, by=person(request)))
    except InputError as error:
        messages.error(request, str(error))
        return redirect("new-regrade", experiment.pk)


def regrade_page(request: HttpRequest, regrade: Inspection) -> HttpResponse:
    context: dict[str, object] = {"inspection": regrade}
    if result := regrading.result_of_regrade(regrade):
        rows = regrade.observations.select_related("attempt").defer("attempt__answer")
        rows = rows.annotate(old=KT("params__outcome"), new=KT("result__outcome"))
        if task := next((each for each in result.tasks if each.id == request.GET.get("task")), None):
            rows = rows.filter(params__task=task.id)
        show = request.GET.get("trials", "changed" if result.changed and not task else "all")
        narrowed = {"changed": rows.exclude(old=F("new")), "kept": rows.filter(version=None)}
        page = page_of(narrowed.get(show, rows), request, size=50)
        opened = next((each for each in page if str(each.pk) == request.GET.get("output")), None)
        context |= {"result": result, "task": task, "show": show, "page": page, "opened": opened}
        every_task = request.GET.get("tasks") == "all" or len(result.tasks) <= MOST_TASKS
        context["tasks"] = result.tasks if every_task else sorted(result.tasks, key=_unmoved)[:MOST_TASKS]
        context["output"] = opened and shown_output(opened)
    return render(request, "verifiers/regrade.html", context)


def _unmoved(task: regrading.RegradedTask) -> bool:
    return task.before == task.after and not task.refused
