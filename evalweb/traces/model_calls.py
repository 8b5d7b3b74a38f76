"""The model call behind a step, and what all of a trace's calls used over time."""

import json
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

from django.db.models import QuerySet

from evalweb.core.batches import in_batches
from evalweb.core.ids import NotFound
from evalweb.traces import rendering
from evalweb.traces.models import Event, Trace
from runners import events
from runners.bridge.history import rebuild_requests
from runners.events import Usage
from runners.prices import with_estimated_cost

_NEIGHBOURS, _MOST_POINTS = 8, 120


def calls_of(trace: Trace) -> QuerySet[Event]:
    return trace.events.filter(step=None, kind="model_call").order_by("seq")


@dataclass
class ShownCall:
    seq: int
    call: events.ModelCall
    exact: bool = True
    """Its reply holds the step. Otherwise it is merely the last call before the step."""

    @cached_property
    def usage(self) -> Usage | None:
        return self.call.usage and with_estimated_cost(self.call.usage, self.call.model)

    @property
    def reply(self) -> list[tuple[str, rendering.Excerpt]]:
        response = self.call.response
        parts = [("Reasoning", response.get("reasoning")), ("Text", response.get("text"))]
        for call in response.get("calls") or []:
            arguments = call.get("arguments", "")
            text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
            parts.append((f"Call of {str(call.get('name'))[:80]}", text or "{}"))
        return [(title, rendering.excerpt(str(text))) for title, text in parts[:50] if text]

    def produced(self, event: events.Event) -> bool:
        response = self.call.response
        if isinstance(event, events.ToolCall):
            return any(call.get("id") == event.call_id for call in response.get("calls") or [])
        if isinstance(event, events.Thinking) or (
            isinstance(event, events.Message) and event.role == "agent"
        ):
            said = response.get("reasoning" if isinstance(event, events.Thinking) else "text") or ""
            return bool(start := event.text.strip()[:500]) and start in said
        return False


def call_behind(trace: Trace, step: int) -> ShownCall | None:
    """An agent may report a step before its call has ended or after, so both sides are looked at."""
    # Ordering by seq in the query would make SQLite walk the whole trace.
    seqs = list(trace.events.filter(step=step).values_list("seq", flat=True))
    if not seqs:
        return None
    first = trace.events.get(seq=min(seqs))
    before = list(calls_of(trace).filter(seq__lt=first.seq).reverse()[:_NEIGHBOURS])
    after = list(calls_of(trace).filter(seq__gt=first.seq)[:_NEIGHBOURS])
    event = first.preview()
    for row in sorted(before + after, key=lambda row: (abs(row.at - first.at), abs(row.seq - first.seq))):
        if (shown := ShownCall(row.seq, _call(row))).produced(event):
            return shown
    return ShownCall(before[0].seq, _call(before[0]), exact=False) if before else None


def whole_request(trace: Trace, row: Event) -> dict[str, Any]:
    if trace.pruned_at:
        raise NotFound(f"This call's request was pruned on {trace.pruned_at:%Y-%m-%d}.")
    earlier = calls_of(trace).filter(seq__lte=row.seq)
    return rebuild_requests(each.whole() for each in earlier.iterator())[row.data["id"]]


def _call(row: Event) -> events.ModelCall:
    call = row.whole()
    assert isinstance(call, events.ModelCall)
    return call


@dataclass(frozen=True)
class Spending:
    seconds: list[float]
    """Since the trace began."""
    totals: list[Usage]
    """What had been used by then."""

    @property
    def total(self) -> Usage:
        return self.totals[-1]

    @property
    def duration_s(self) -> float:
        return self.seconds[-1]

    @property
    def tokens_path(self) -> str:
        return self._stairs([usage.tokens for usage in self.totals])

    @property
    def cost_path(self) -> str:
        return self._stairs([usage.cost_usd or 0 for usage in self.totals])

    def _stairs(self, values: list[float]) -> str:
        """An SVG path in a box of 100 by 100."""
        corners = (
            f"H{97 * second / (self.duration_s or 1):.1f}V{100 - 100 * value / (values[-1] or 1):.1f}"
            for second, value in zip(self.seconds, values, strict=True)
        )
        return f"M0 100{''.join(corners)}H100"


def spending(trace: Trace) -> Spending | None:
    rows = calls_of(trace).values_list("at", "data__model", "data__usage")
    calls = sorted(
        ((at, str(model or ""), Usage(**usage | {"calls": 1})) for at, model, usage in rows if usage),
        key=lambda call: call[0],
    )
    if not calls:
        return None
    began = min(trace.events.get(seq=1).at, calls[0][0])
    size = -(-len(calls) // _MOST_POINTS)
    seconds, parts = [], []
    for group in in_batches(calls, size):
        # Priced a group at a time: a look-up for each of thousands of calls would take seconds.
        by_model: dict[str, Usage] = defaultdict(Usage)
        for _, model, usage in group:
            by_model[model] += usage
        seconds.append(group[-1][0] - began)
        parts.append(sum((with_estimated_cost(usage, model) for model, usage in by_model.items()), Usage()))
    return Spending(seconds, list(accumulate(parts)))
