"""Who may see a trace. Every way to one, or to anything that quotes one, asks here."""

from typing import Any

from django.db.models import F, Q, QuerySet
from django.db.models.lookups import Exact
from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from evalweb.core.ids import find
from evalweb.traces.models import Trace


def visible_to(user: Any, through: str = "") -> Q:
    """For a query on traces, or on rows that reach theirs `through` a field. An admin is no exception."""
    field = f"{through}__private_to" if through else "private_to"
    public = Q(**{f"{field}__isnull": True})
    # The sum keeps SQLite from starting at the column's index, in which nearly every trace is public.
    return public | Q(Exact(F(field) + 0, user.pk)) if user.pk else public


def traces_for(user: Any) -> QuerySet[Trace]:
    return Trace.objects.filter(visible_to(user))


def is_kept_from(user: Any, trace_id: str) -> bool:
    """For a copy of a trace, such as a task holds. One that came from elsewhere is nobody's here."""
    return Trace.objects.filter(pk=trace_id).exclude(visible_to(user)).exists()


def trace_or_404(request: HttpRequest, trace_id: str) -> Trace:
    """Someone else's private trace answers as one that does not exist."""
    return get_object_or_404(traces_for(request.user), pk=trace_id)


def find_trace(user: Any, reference: str) -> Trace:
    """By an id or the start of one. `latest` is never a private one, lest it be passed on by mistake."""
    rows = traces_for(user)
    return find(rows.filter(private_to=None, purged_at=None) if reference == "latest" else rows, reference)
