"""The board, the comments of a replay, and the inbox."""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from pydantic import BaseModel, Field, ValidationError

from evalweb.accounts.models import User
from evalweb.accounts.permissions import Permission, needs
from evalweb.catalog.models import Task
from evalweb.core.ids import NotFound, find
from evalweb.core.queries import page_of, read_filters
from evalweb.core.storable import storable
from evalweb.experiments.forms import person
from evalweb.traces.privacy import find_trace
from evalweb.triage import board, history, inbox, items, more_trials
from evalweb.triage.flakiness import add_squares
from evalweb.triage.models import Cause, Entry, State
from runners.failures import InputError

ROWS_PER_PAGE, MOST_SQUARES, MOST_GROUPS, MOST_ENTRIES, MOST_AT_ONCE = 50, 20, 6, 100, 500
SQUARES_OF_A_ROW = 10
_USUAL_QUARANTINE = timedelta(days=14)


def user_of(request: HttpRequest) -> User:
    assert isinstance(request.user, User), "the middleware lets nobody else in"
    return request.user


def tasks_with(ids: list[str]) -> list[Task]:
    if not 0 < len(ids) <= MOST_AT_ONCE:
        raise InputError(f"Choose from 1 to {MOST_AT_ONCE} tasks.")
    found = Task.objects.in_bulk(storable(ids))
    if unknown := [each for each in storable(ids) if each not in found]:
        raise NotFound(f'No task has the id "{unknown[0]}".')
    return [found[each] for each in dict.fromkeys(ids)]


@require_safe
def board_page(request: HttpRequest) -> HttpResponse:
    # Read first: a change that comes while the page is drawn must count as unseen.
    revision, stamp = board.stamp()
    filters, me, everything = read_filters(board.BoardFilter, request), user_of(request), board.board_rows()
    matching = filters.matching(everything)
    page = page_of(filters.rows(everything, me.username), request, size=ROWS_PER_PAGE)
    chosen: board.Row | None = page[0] if page else None
    if asked := request.GET.get("task"):
        task = find(Task.objects.all(), asked)
        chosen = next((row for row in everything if row.task == task), None) or board.row_of(task)
    groups = [*dict.fromkeys([*chosen.troubled, *chosen.groups])][:MOST_GROUPS] if chosen else []
    add_squares([row.lead for row in page if row.lead], most=SQUARES_OF_A_ROW)
    add_squares(groups, most=MOST_SQUARES)
    today = timezone.localdate()
    context = {
        "revision": revision,
        "stamp": stamp,
        "filters": filters,
        "views": {
            name: sum(fits(row, me.username) for row in matching) for name, fits in board.VIEWS.items()
        },
        "suites": sorted({row.task.suite.name for row in everything} | {filters.suite} - {""}),
        "is_empty": not everything,
        "page": page,
        "chosen": chosen,
        "groups": groups,
        "people": [user.username for user in history.triagers()],
        "nobody": board.NOBODY,
        "states": State.choices,
        "causes": Cause.choices,
        "more_trials": more_trials.TRIALS,
        "last_days": [today, today + _USUAL_QUARANTINE, today + timedelta(items.LONGEST_QUARANTINE_DAYS)],
    }
    if chosen:
        newest = chosen.task.entries.order_by("-pk")
        entries = list(newest if "history" in request.GET else newest[:MOST_ENTRIES])
        context |= {"entries": entries[::-1], "earlier": newest.count() - len(entries)}
        # When this changes, the page loads the diagnosis again.
        diagnoses = newest.filter(kind=Entry.Kind.DIAGNOSIS).count()
        context["evidence"] = f"{diagnoses}-{sum(group.graded for group in chosen.groups)}"
    return render(request, "triage/board.html", context)


def _in_place(action: Callable[..., str]) -> Callable[..., HttpResponse]:
    """A script is told only what went wrong. A plain form is sent on to the address that is returned."""

    @wraps(action)
    def view(request: HttpRequest, **arguments: str) -> HttpResponse:
        if "X-In-Place" not in request.headers:
            return redirect(action(request, **arguments))
        try:
            action(request, **arguments)
        except InputError as error:
            status = 409 if isinstance(error, items.Conflict) else 400
            return HttpResponse(str(error), "text/plain; charset=utf-8", status)
        return HttpResponse(status=204)

    return view


def _posted(kind: type[BaseModel], request: HttpRequest) -> Any:
    try:
        return kind.model_validate(
            {key: request.POST[key] for key in kind.model_fields if key in request.POST}
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f'"{first["loc"][0]}" is not valid. {first["msg"]}.') from None


@needs(Permission.TRIAGE)
@require_POST
@_in_place
def change(request: HttpRequest) -> str:
    tasks = tasks_with(request.POST.getlist("task"))
    items.change_items(tasks, _posted(items.Change, request), by=user_of(request))
    return items.item_of(tasks[0]).get_absolute_url()


@needs(Permission.TRIAGE)
@require_POST
@_in_place
def comment(request: HttpRequest, task_id: str) -> str:
    task = find(Task.objects.all(), task_id)
    return items.add_comment(task, request.POST.get("text", ""), by=user_of(request)).get_absolute_url()


@needs(Permission.LAUNCH)
@require_http_methods(["GET", "HEAD", "POST"])
def run_more(request: HttpRequest, task_id: str) -> HttpResponse:
    task = find(Task.objects.all(), task_id)
    plan, row = more_trials.plan_more(task), board.row_of(task)
    if request.POST.get("start") == str(plan.trial_count):
        more_trials.start_more(plan, by=user_of(request), launcher=person(request))
        return redirect(row.item)
    context = {"plans": [plan], "trial_count": plan.trial_count, "warnings": plan.warnings}
    return render(request, "triage/confirm_more.html", context | {"original": row.item, "row": row})


class Pin(BaseModel):
    step: int
    text: str = Field(description="Markdown")


@require_safe
def step_comments(request: HttpRequest, trace_id: str) -> HttpResponse:
    revision, trace = history.revision(), find_trace(request.user, trace_id)
    context = {
        "revision": revision,
        "trace": trace,
        "entries": trace.comments.order_by("step", "pk"),
        "people": [user.username for user in history.triagers()],
    }
    return render(request, "triage/step_comments.html", context)


@needs(Permission.TRIAGE)
@require_POST
@_in_place
def pin(request: HttpRequest, trace_id: str) -> str:
    trace, asked = find_trace(request.user, trace_id), _posted(Pin, request)
    return items.pin_comment(trace, asked.step, asked.text, by=user_of(request)).get_absolute_url()


@require_safe
def inbox_page(request: HttpRequest) -> HttpResponse:
    revision, stamp = board.stamp()
    page = page_of(inbox.notices_of(user_of(request)), request, size=ROWS_PER_PAGE)
    return render(request, "triage/inbox.html", {"revision": revision, "stamp": stamp, "page": page})


class Reading(BaseModel):
    up_to: int | None = Field(None, ge=0, lt=2**63, description="Leaves later notices unread")


@needs(Permission.VIEW)
@require_POST
def read_all(request: HttpRequest) -> HttpResponse:
    inbox.mark_read(user_of(request), up_to=_posted(Reading, request).up_to)
    return redirect("inbox")


@needs(Permission.VIEW)
@require_POST
def open_notice(request: HttpRequest, notice_id: int) -> HttpResponse:
    notice = get_object_or_404(inbox.notices_of(user_of(request)), pk=notice_id)
    inbox.mark_read(user_of(request), ids=[notice.pk])
    return redirect(notice.entry)
