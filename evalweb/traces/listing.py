"""The page of all traces. It shows what `search` finds, but stops counting where that would take seconds."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

from django.db.models import Max, Min, OuterRef, QuerySet, Subquery

from evalweb.traces import search
from evalweb.traces.models import Event, Passage, Trace
from evalweb.traces.search import Search, Span

FEW_PASSAGES = 3000
"""Up to so many matches are sorted at once. More are looked for trace by trace, newest first."""
_FIRST_TRACES, _MOST_TRACES, _MOST_SPANS, _GROWTH = 50, 10_000, 8, 4


def first_matches(asked: Search, user: Any, *, enough: int) -> tuple[list[dict[str, Any]], bool]:
    """The first rows of `search.matches`, and whether they are all. If not, they are `enough`."""
    if not search.passages_exceed(asked.q, FEW_PASSAGES):
        return list(search.matches(asked, user)), True
    found: list[dict[str, Any]] = []
    for traces, spans in _batches(search.apart_from_tool(asked, user), lambda: len(found) / enough):
        place = {pk: number for number, pk in enumerate(traces)}
        rows = search.steps_within(asked, spans)
        wanted = (row for row in rows if row["trace"] in place)
        found.extend(sorted(wanted, key=lambda row: (place[row["trace"]], row["step"])))
        if len(found) > enough:
            return found[:enough], False
    return found, True


def _batches(
    traces: QuerySet[Trace], progress: Callable[[], float]
) -> Iterator[tuple[list[str], list[Span]]]:
    """Some at a time, with the stretches of the index that their passages lie in.

    `progress` is the share of the wanted matches that has been found, which tells how many more to take.
    """
    events = Event.objects.filter(trace=OuterRef("pk")).values("pk")
    first, last = (Subquery(events.order_by(order)[:1]) for order in ("seq", "-seq"))
    rows, size = traces.values_list("pk", "created_at", first, last), _FIRST_TRACES
    rest, taken = rows, 0
    while batch := list(rest[:size]):
        spans = _joined(sorted((low, high) for *_, low, high in batch if low))
        yield [row[0] for row in batch], [span for span in map(_passages_of, spans) if span]
        pk, created_at, *_ = batch[-1]
        rest = rows.filter(created_at__lte=created_at).exclude(created_at=created_at, pk__gte=pk)
        taken += len(batch)
        likely_enough = 1.1 * taken / max(progress(), 1 / _GROWTH) - taken
        size = min(max(round(likely_enough), _FIRST_TRACES), _MOST_TRACES)


def _joined(spans: list[Span]) -> list[Span]:
    """Parted only at the widest gaps. An import leaves one: its trace is old, and its rows are new."""
    apart: list[Span] = []
    for low, high in spans:
        if apart and low <= apart[-1][1] + 1:
            apart[-1] = apart[-1][0], max(high, apart[-1][1])
        else:
            apart.append((low, high))
    widest = sorted(range(1, len(apart)), key=lambda at: apart[at - 1][1] - apart[at][0])[: _MOST_SPANS - 1]
    cuts = [0, *sorted(widest), len(apart)] if apart else []
    return [(apart[start][0], apart[end - 1][1]) for start, end in pairwise(cuts)]


def _passages_of(events: Span) -> Span | None:
    ends = Passage.objects.filter(event__gte=events[0], event__lte=events[1]).aggregate(Min("pk"), Max("pk"))
    return ends["pk__min"] and (ends["pk__min"], ends["pk__max"])
