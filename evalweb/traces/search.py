"""Full-text search across all traces, and find within one."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import reduce
from itertools import chain
from operator import or_
from typing import Any

from django.db import connection
from django.db.models import Exists, Min, OuterRef, Q, QuerySet, Subquery, TextField, Value
from django.db.models.expressions import RawSQL
from django.db.models.fields.json import KT
from django.db.models.functions import Coalesce, Upper
from django.db.models.lookups import Exact
from ninja import Field, Schema

from evalweb.traces.expressions import LONGEST, Capitals
from evalweb.traces.indexing import UNSPACED, folded, searchable_text
from evalweb.traces.models import Event, Passage, Trace
from evalweb.traces.privacy import traces_for, visible_to
from evalweb.traces.terminal import visible

_MOST_TERMS, _BEFORE, _AFTER = 16, 70, 200
_FEW_ATTEMPTS = 3000
_NEWEST_FIRST = ("-created_at", "-pk")
_WORD = re.compile(r"[^\W_]+")
_LETTER = rf"[^\W_{UNSPACED}]"
_TERM = re.compile(r'["“]([^"”]*)["”]|(\S+)')

Span = tuple[int, int]
"""The first and last of some ids."""

KINDS_OF_STEP = {
    "edits": Q(mark=Event.Mark.EDIT),
    "errors": Q(mark=Event.Mark.ERROR),
    "denials": Q(mark=Event.Mark.DENIED),
    "skills": Q(mark=Event.Mark.SKILL),
    "commands": Q(kind="tool_call", data__action="shell"),
    "messages": Q(kind="message"),
    "thinking": Q(kind="thinking"),
}


class TraceFilters(Schema):
    agent: str = ""
    outcome: str = Field("", description="pass, fail, error or cancelled; `running` for a live trace.")
    tool: str = Field("", description="An action such as `shell`, or the agent's own name for a tool.")
    since: date | None = Field(None, description="The first day, in UTC.")
    until: date | None = Field(None, description="The last day, in UTC.")


class Search(TraceFilters):
    q: str = Field("", description='Words that must all occur. "Quoted words" must follow each other.')


@dataclass(frozen=True)
class Hit:
    trace: Trace
    step: int
    before: str
    match: str
    after: str


def all_traces(user: Any) -> QuerySet[Trace]:
    """Those that the user may see, newest first, each with its `outcome`."""
    return traces_for(user).annotate(outcome=_outcome()).order_by(*_NEWEST_FIRST)


def traces(filters: TraceFilters, user: Any) -> QuerySet[Trace]:
    return bare_traces(filters, user).annotate(outcome=_outcome())


def _outcome() -> Coalesce:
    return Coalesce("attempt__outcome", _own_outcome(), output_field=TextField())


def _own_outcome() -> Subquery:
    last = Event.objects.filter(trace=OuterRef("pk"), seq=OuterRef("last_seq"), kind="ended")
    return Subquery(last.annotate(outcome=KT("data__outcome")).values("outcome"), output_field=TextField())


def bare_traces(filters: TraceFilters, user: Any) -> QuerySet[Trace]:
    """Without the `outcome`, whose join would be made even to count them."""
    rows = apart_from_tool(filters, user).filter(purged_at=None)
    if not filters.tool:
        return rows
    # Each of the two has an index. Asked once at first, it spares a look at every trace for an unknown tool.
    used = [calls for calls in _calls_of(filters.tool) if calls.exists()]
    either = [Q(Exists(calls.filter(trace=OuterRef("pk")))) for calls in used]
    return rows.filter(reduce(or_, either)) if used else rows.none()


def matches(search: Search, user: Any) -> QuerySet[Event, Any]:
    """A row for each step that matches, newest trace first. `hits` turns some of them into results."""
    rows = _events_with(search).filter(visible_to(user, "trace"))
    if search.agent or search.outcome or search.since or search.until:
        rows = rows.filter(Exists(apart_from_tool(search, user).filter(pk=OuterRef("trace"))))
    steps = rows.values("trace", "step").annotate(first=Min("pk"))
    return steps.order_by("-trace__created_at", "-trace", "step")


def steps_within(search: Search, spans: Sequence[Span]) -> QuerySet[Event, Any]:
    """As `matches`, in these spans of passages. It is in no order, and of any trace, private ones too."""
    return _events_with(search, spans).values("trace", "step").annotate(first=Min("pk"))


def passages_exceed(query: str, count: int) -> bool:
    if not (terms := _terms(query)):
        return False
    sql, parameters = _passages_with(terms)
    with connection.cursor() as cursor:
        cursor.execute(f"{sql} LIMIT 1 OFFSET %s", [*parameters, count])
        return cursor.fetchone() is not None


def _events_with(search: Search, spans: Sequence[Span | None] = (None,)) -> QuerySet[Event]:
    if not (spans and (terms := _terms(search.q))):
        return Event.objects.none()
    selects, parameters = zip(*(_passages_with(terms, span) for span in spans), strict=True)
    found = RawSQL(" UNION ALL ".join(selects), list(chain(*parameters)))
    rows = Event.objects.filter(pk__in=Passage.objects.filter(pk__in=found).values("event"))
    if not search.tool:
        return rows
    calls = Event.objects.filter(trace=OuterRef("trace"), step=OuterRef("step"), kind="tool_call")
    named = calls.alias(name=KT("data__name"), action=KT("data__action"))
    return rows.filter(Exists(named.filter(Q(name__iexact=search.tool) | Q(action__iexact=search.tool))))


def hits(rows: Iterable[dict[str, Any]], query: str, user: Any) -> list[Hit]:
    rows = list(rows)
    found = Event.objects.in_bulk([row["first"] for row in rows])
    owners = (
        all_traces(user).select_related("attempt__trial", "session").in_bulk({row["trace"] for row in rows})
    )
    return [
        Hit(owners[row["trace"]], row["step"], *_snippet(searchable_text(found[row["first"]].whole()), query))
        for row in rows
    ]


def steps_with(trace: Trace, text: str) -> list[int]:
    """As a browser finds: any part of a word, with its punctuation, in either case."""
    return _steps(trace.events.filter(passages__text__contains=folded(text[:200])))


def steps_of_kind(trace: Trace, kind: str) -> list[int]:
    return _steps(trace.events.filter(KINDS_OF_STEP[kind]))


def _steps(rows: QuerySet[Event]) -> list[int]:
    return sorted({step for step in rows.values_list("step", flat=True) if step})


def apart_from_tool(filters: TraceFilters, user: Any) -> QuerySet[Trace]:
    wanted = {
        "agent": filters.agent,
        "ended_at__isnull": filters.outcome == "running",
        "created_at__gte": filters.since and datetime.combine(filters.since, time.min, UTC),
        "created_at__lte": filters.until and datetime.combine(filters.until, time.max, UTC),
    }
    rows = traces_for(user).filter(**{name: value for name, value in wanted.items() if value})
    if filters.outcome not in ("", "running"):
        rows = rows.filter(_ended_as(filters.outcome))
    return rows.order_by(*_NEWEST_FIRST)


def _ended_as(outcome: str) -> Q:
    attempts = Trace.objects.filter(attempt__outcome=outcome).values("attempt__trace")
    if attempts[_FEW_ATTEMPTS:].exists():
        return Q(Exact(_outcome(), outcome))
    # Nearly every trace will be looked at, so only indexes are read for those that have an attempt.
    return Q(pk__in=attempts) | (Q(attempt__isnull=True) & Q(Exact(_own_outcome(), outcome)))


def _calls_of(tool: str) -> list[QuerySet[Event]]:
    """Those by its name, and those by its action."""
    calls, wanted = Event.objects.filter(kind="tool_call"), Upper(Value(tool[:LONGEST]))
    return [calls.filter(Exact(Capitals(key), wanted)) for key in ("action", "name")]


def _terms(query: str) -> list[list[str]]:
    """Phrases of bare words: nothing that was typed reaches the database as an operator."""
    phrases = (_WORD.findall(folded(quoted or bare)) for quoted, bare in _TERM.findall(query[:500]))
    return [words for words in phrases if words][:_MOST_TERMS]


def _passages_with(terms: list[list[str]], span: Span | None = None) -> tuple[str, list[Any]]:
    """A query for their ids."""
    phrases = [" ".join(words) for words in terms]
    if connection.vendor == "sqlite":
        key, sql = "rowid", "SELECT rowid FROM traces_words WHERE traces_words MATCH %s"
        phrases = [" ".join(f'"{phrase}"' for phrase in phrases)]
    else:
        wanted = " && ".join(["phraseto_tsquery('simple', %s)"] * len(phrases))
        key, sql = "id", f"SELECT id FROM traces_passage WHERE words @@ ({wanted})"
    return (f"{sql} AND {key} BETWEEN %s AND %s", [*phrases, *span]) if span else (sql, phrases)


def _whole(word: str) -> str:
    return f"(?<!{_LETTER}){word}(?!{_LETTER})" if re.match(_LETTER, word) else word


def _snippet(text: str, query: str) -> tuple[str, str, str]:
    phrases = "|".join(r"[\W_]*".join(map(_whole, words)) for words in _terms(query))
    found = re.search(phrases, text, re.IGNORECASE)
    start, end = (found.start(), min(found.end(), found.start() + _AFTER)) if found else (0, 0)
    before = ("…" if start > _BEFORE else "") + text[max(0, start - _BEFORE) : start]
    after = text[end : end + _AFTER] + ("…" if len(text) > end + _AFTER else "")
    return visible(before), visible(text[start:end]), visible(after)
