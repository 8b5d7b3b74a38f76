"""A trace's events as they are stored, with the steps that they change."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

from evalweb.core.statements import Select
from evalweb.traces import tailing
from evalweb.traces.documents import event_document
from evalweb.traces.models import Event, Trace
from evalweb.traces.privacy import traces_for
from evalweb.traces.sockets import LARGEST_FRAME_BYTES, LiveConsumer, Unknown, encode
from evalweb.traces.steps import load_steps

EVENTS_PER_FRAME = 100
_EVENTS = Select(
    lambda trace, after, last: Event.objects.filter(trace=trace, seq__gt=after, seq__lte=last).order_by("seq")
)


class Head(NamedTuple):
    """How far a trace has been written."""

    seq: int
    ended: bool
    agent: str


class TraceConsumer(LiveConsumer):
    id_argument = "trace_id"

    async def frames(self, key: str, after: int | None) -> AsyncGenerator[str]:
        if not await tailing.read(traces_for(self.scope["user"]).filter(pk=key).exists):
            raise Unknown
        cursor = max(after or 0, 0)
        async with aclosing(tailing.changes(heads, key)) as changes:
            async for head in changes:
                while cursor < head.seq or head.ended:
                    start = min(cursor, head.seq)
                    cursor, frame = await tailing.read_once(next_frame, key, start, head)
                    if cursor == start < head.seq:
                        break  # It was purged meanwhile, as the next head will say.
                    yield frame
                    if head.ended and cursor == head.seq:
                        return
        raise Unknown


def heads(trace_ids: set[str]) -> dict[str, Head]:
    rows = Trace.objects.filter(pk__in=trace_ids).values_list("pk", "last_seq", "ended_at", "agent")
    return {pk: Head(seq, ended_at is not None, agent) for pk, seq, ended_at, agent in rows}


def next_frame(trace_id: str, after: int, head: Head) -> tuple[int, str]:
    """The frame that follows `after`, and its last seq."""
    last = min(head.seq, after + EVENTS_PER_FRAME)
    rows = _EVENTS.all(trace_id, after, last)
    while True:
        seq = after + len(rows)
        steps = load_steps(trace_id, {row.step for row in rows if row.step}, up_to_seq=seq)
        frame = encode(
            {
                "seq": seq,
                "events": [event_document(row) for row in rows],
                "steps": [{"step": step.number, "html": step.html(head.agent)} for step in steps],
                "ended": head.ended and seq == head.seq,
            }
        )
        size = len(frame.encode())
        # One event fits for certain: the writer bounds its row, and rendering bounds its step.
        if size <= LARGEST_FRAME_BYTES or len(rows) == 1:
            return seq, frame
        rows = rows[: max(1, len(rows) * LARGEST_FRAME_BYTES * 3 // (size * 4))]
