"""Traces. A few hundred go through the real writer, and SQL copies them with their searchable text."""

import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from django.db import connection

from benchmarks.peers import viewed
from benchmarks.stores.copying import copy, next_number
from benchmarks.stores.history import CODES, Ran
from evalweb.traces.models import Event, Passage, Trace
from evalweb.traces.writer import TraceWriter
from runners import events
from runners.events import Action

EVENTS_A_TRACE = 50
_WORDS = [f"w{rank}" for rank in range(1, 20_000)]
# As in language, a word's share falls with its rank.
_WEIGHTS = list(accumulate(1 / rank for rank in range(1, 20_000)))
_TOOLS = [("Bash", Action.SHELL)] * 2 + [("Read", Action.READ), ("Edit", Action.EDIT)]

_EVENTS = """
INSERT INTO traces_event (id, trace_id, seq, step, kind, at, mark, data, blob)
SELECT before + seq, trace, seq, step, kind, at, mark, data, blob
FROM copies CROSS JOIN traces_event ON trace_id = original
"""
_PASSAGES = """
INSERT INTO traces_passage (event_id, text) SELECT before + seq, text
FROM copies CROSS JOIN traces_event e ON trace_id = original CROSS JOIN traces_passage ON event_id = e.id
"""


def write(trace: Trace, happened: Iterable[events.Event], outcome: str) -> Trace:
    writer = TraceWriter(trace)
    for event in happened:
        writer.emit(event)
    writer.end(events.Ended(outcome=outcome))
    trace.refresh_from_db()
    return trace


def long_run(steps: int) -> Iterator[events.Event]:
    """What the peers show as one step is two here: a remark and a call."""
    for number in range(1, steps + 1):
        said, command, output = viewed.step(number)
        yield events.Message(role="agent", text=said)
        yield events.ToolCall(call_id=str(number), name="Bash", action=Action.SHELL, subject=command)
        yield events.ToolResult(call_id=str(number), output=output)


def write_originals(each: int) -> dict[str, list[Trace]]:
    """By outcome."""
    draw = random.Random(3)
    return {
        outcome: [write(Trace.objects.create(agent="codex"), _usual_run(draw), outcome) for _ in range(each)]
        for outcome in CODES
    }


def _usual_run(draw: random.Random) -> Iterator[events.Event]:
    def words(number: int) -> str:
        return " ".join(draw.choices(_WORDS, cum_weights=_WEIGHTS, k=number))

    yield events.Message(role="user", text=words(30))
    for turn in range((EVENTS_A_TRACE - 2) // 4):
        name, action = draw.choice(_TOOLS)
        subject = f"pytest -q {words(2)}" if action is Action.SHELL else f"src/{words(1)}.py"
        diff = f"@@ -1 +1 @@\n-{words(4)}\n+{words(4)}\n" if action is Action.EDIT else ""
        yield events.ModelCall(id=str(turn), protocol="chat", status=200, usage=events.Usage(input_tokens=9))
        yield events.Message(role="agent", text=words(12))
        yield events.ToolCall(call_id=str(turn), name=name, action=action, subject=subject, diff=diff)
        yield events.ToolResult(call_id=str(turn), output=words(30), is_error=draw.random() < 0.05)


def add_traces(ran: Sequence[Ran], originals: dict[str, list[Trace]]) -> None:
    draw, last_event, first_passage = random.Random(4), next_number(Event) - 1, next_number(Passage)
    chosen = [draw.choice(originals[each.outcome]) for each in ran]
    copy(
        chosen[0],
        (
            {"id": each.trace, "agent": each.agent, "created_at": each.time, "ended_at": each.time}
            | {"activity": original.activity}
            for each, original in zip(ran, chosen, strict=True)
        ),
    )
    with connection.cursor() as cursor:
        cursor.execute("CREATE TEMPORARY TABLE copies (before INTEGER PRIMARY KEY, trace, original)")
        cursor.executemany(
            "INSERT INTO copies VALUES (%s, %s, %s)",
            (
                [last_event + each.serial * EVENTS_A_TRACE, each.trace, original.pk]
                for each, original in zip(ran, chosen, strict=True)
            ),
        )
        cursor.execute(_EVENTS)
        # Its trigger would write the full-text index row by row, which takes several times as long.
        cursor.execute("SELECT sql FROM sqlite_master WHERE name = 'traces_words_add'")
        [trigger] = cursor.fetchone()
        cursor.execute("DROP TRIGGER traces_words_add")
        cursor.execute(_PASSAGES)
        cursor.execute(
            "INSERT INTO traces_words (rowid, text) SELECT id, text FROM traces_passage WHERE id >= %s",
            [first_passage],
        )
        cursor.execute(trigger)
