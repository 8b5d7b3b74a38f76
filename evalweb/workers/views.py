from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from evalweb.workers.overview import all_workers, waiting_work

MOST_WAITING = 50


@require_safe
def workers(request: HttpRequest) -> HttpResponse:
    known, waiting = all_workers(), waiting_work()
    present = [each for each in known if each.state != "lost"]
    context = {
        "workers": known,
        "present": present,
        "running": sum(len(each.jobs) for each in present),
        "places": sum(each.places for each in present),
        "waiting": waiting[:MOST_WAITING],
        "more_waiting": len(waiting[MOST_WAITING:]),
        "queued": sum(each.queued for each in waiting),
        "team_mode": bool(settings.EVALWEB_REDIS_URL),
    }
    return render(request, "workers/workers.html", context)
