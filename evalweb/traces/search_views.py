from typing import Any

from django.core.paginator import Page
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from evalweb.core.queries import page_of, read_filters
from evalweb.traces import listing, search
from evalweb.traces.privacy import trace_or_404, traces_for
from runners.events import Action

PAGE, COUNTED = 50, 200
_OUTCOMES = ["pass", "fail", "error", "cancelled", "running"]


@require_safe
def traces(request: HttpRequest) -> HttpResponse:
    filters, user = read_filters(search.Search, request), request.user
    page, counted = _page(request, filters)
    agents = list(traces_for(user).order_by("agent").values_list("agent", flat=True).distinct())
    context = {
        "filters": filters,
        "page": page,
        "open_ended": not counted,
        "hits": search.hits(page, filters.q, user) if filters.q else [],
        "any_exist": bool(agents),
        "selects": [
            ("agent", [agent for agent in agents if agent], filters.agent),
            ("outcome", _OUTCOMES, filters.outcome),
        ],
        "actions": [action.value for action in Action if action is not Action.OTHER],
    }
    return render(request, "traces/list.html", context)


def _page(request: HttpRequest, filters: search.Search) -> tuple["Page[Any]", bool]:
    """And whether its count is of all. If not, more are counted as the reader gets near them."""
    number = request.GET.get("page", "")[:7]
    enough = (
        (int(number) * PAGE // COUNTED + 1) * COUNTED if number.isascii() and number.isdigit() else COUNTED
    )
    if filters.q:
        found, counted = listing.first_matches(filters, request.user, enough=enough)
        return page_of(found, request, size=PAGE), counted
    rows = search.bare_traces(filters, request.user)
    ids: Any = rows.values_list("pk", flat=True)
    counted = True
    # These two filters read other tables for every trace.
    if filters.tool or filters.outcome not in ("", "running"):
        ids = list(ids[: enough + 1])
        ids, counted = ids[:enough], len(ids) <= enough
    page = page_of(ids, request, size=PAGE)
    shown = search.all_traces(request.user).filter(pk__in=list(page))
    page.object_list = list(shown.select_related("attempt__trial", "session"))
    return page, counted


@require_safe
def find(request: HttpRequest, trace_id: str) -> JsonResponse:
    """`shown` is the steps that the filter `only` leaves, or null for all; `found`, those with the text."""
    trace = trace_or_404(request, trace_id)
    text, only = request.GET.get("find", ""), request.GET.get("only", "")
    found = search.steps_with(trace, text) if text else []
    shown = found if only == "matches" and text else None
    if only in search.KINDS_OF_STEP:
        shown = search.steps_of_kind(trace, only)
        found = sorted(set(found) & set(shown))
    return JsonResponse({"found": found, "shown": shown})
