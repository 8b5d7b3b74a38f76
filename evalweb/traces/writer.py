"""Numbers a trace's events and steps, and stores them in batches."""

import base64
import json
import threading
import time
from collections.abc import Iterator
from typing import Any

from django.db import transaction
from django.utils import timezone

from evalweb.blobs import store
from evalweb.core import outages, statements, wake_ups
from evalweb.core.storable import storable
from evalweb.traces.indexing import passages
from evalweb.traces.models import Event, Trace
from evalweb.traces.terminal import printed
from runners import events
from runners.actions_only import without_content
from runners.redaction import RedactedStream, Redactor

FLUSH_EVERY_S = 0.05
LARGEST_ROW_BYTES = 32_000
_KEPT_OF_LONG_TEXT = 2000

_ADVANCE = statements.Update(lambda pk, seq: Trace.objects.filter(pk=pk, last_seq=seq, ended_at=None))


class TraceClosed(Exception):
    """Another process has taken this trace over, having given its writer up for dead."""


class TraceWriter:
    """Any thread may `emit`; the thread that owns the attempt flushes."""

    def __init__(self, trace: Trace, *, redact: Redactor | None = None, actions_only: bool = False) -> None:
        self._trace = trace
        self._redact, self._actions_only = redact or Redactor({}), actions_only
        self._outputs: dict[str, RedactedStream] = {}
        self._lock = threading.Lock()
        self._pending: list[Event] = []
        self._seq, self._steps, self._activity = trace.last_seq, trace.step_count, trace.activity
        self._step_of_call: dict[str, int] = {}
        # By seq, the long events whose blobs are still to be stored.
        self._bodies: dict[int, bytes] = {}
        # The last seq of a flush that may have been committed although it failed.
        self._in_doubt = 0
        self._flush_due_at, self._ended = time.monotonic() + FLUSH_EVERY_S, False

    def emit(self, event: events.Event) -> None:
        if kept := without_content(event) if self._actions_only else event:
            for each in self._with_output_redacted(kept):
                self._add(each)

    def _with_output_redacted(self, event: events.Event) -> Iterator[events.Event]:
        """A secret can lie across the pieces of a call's output and its result."""
        match event:
            case events.ToolOutput():
                stream = self._outputs.setdefault(event.call_id, RedactedStream(self._redact))
                if not (text := stream.add(event.text)):
                    return
                event = event.model_copy(update={"text": text})
            case events.ToolResult():
                output, images = event.output, [each for each in event.images if not self._holds_secret(each)]
                if earlier := self._outputs.pop(event.call_id, None):
                    output = earlier.add(output, last=True)
                if len(images) < len(event.images):
                    output += "\n[redacted image]"
                event = event.model_copy(update={"output": output, "images": images})
            case events.Ended():
                for call_id in list(self._outputs):
                    if text := self._outputs.pop(call_id).add("", last=True):
                        yield events.ToolOutput(call_id=call_id, text=text)
        yield event

    def _holds_secret(self, image: events.Image) -> bool:
        try:
            return bool(self._redact.find_in_binary(base64.b64decode(image.data)))
        except ValueError:
            return False

    def _add(self, event: events.Event) -> None:
        data = self._redact(storable(event.model_dump(exclude_defaults=True)))
        data |= {"kind": event.kind, "at": event.at}
        encoded = json.dumps(data).encode()
        row = Event(trace=self._trace, kind=event.kind, at=event.at, mark=_mark(event), data=data)
        if long := len(encoded) > LARGEST_ROW_BYTES:
            row.data = _preview(data)
        with self._lock:
            self._seq += 1
            row.seq, row.step = self._seq, self._step(event)
            self._activity = _activity(row.data) or self._activity
            self._pending.append(row)
            if long:
                self._bodies[row.seq] = encoded

    @property
    def step_count(self) -> int:
        return self._steps

    def step_of(self, call_id: str) -> int:
        return self._step_of_call[call_id]

    def flush_if_due(self) -> None:
        """In an outage the events wait here, and the agent works on."""
        if time.monotonic() >= self._flush_due_at and not outages.if_possible(self.flush):
            self._flush_due_at = time.monotonic() + outages.RETRY_EVERY_S

    def end(self, last: events.Ended) -> None:
        """It may be called again if the transaction around it was rolled back."""
        if not self._ended:
            self.emit(last)
        self._ended = True
        self.flush(ended_at=timezone.now())

    def flush(self, **also: Any) -> None:
        outages.patiently(lambda: self._flush(also))

    def _flush(self, also: dict[str, Any]) -> None:
        if self._in_doubt:
            unended = Trace.objects.filter(pk=self._trace.pk, ended_at=None)
            # An update, because that waits for a commit which is still under way.
            unended.update(ended_at=None)
            if unended.filter(last_seq=self._in_doubt).exists():
                self._forget(self._in_doubt)
            self._in_doubt = 0
        with self._lock:
            rows = self._pending[:]
            progress = {"last_seq": self._seq, "step_count": self._steps, "activity": self._activity}
        if not rows:
            return
        for row in rows:
            row.pk = None  # A flush that was rolled back has given it one.
            if row.seq in self._bodies:
                row.blob = store.put(self._bodies[row.seq])
                del self._bodies[row.seq]
        searchable = passages(rows)
        with transaction.atomic():
            outages.limit_idling()
            if not _ADVANCE(self._trace.pk, rows[0].seq - 1, **progress, **also):
                raise TraceClosed(self._trace.pk)
            statements.insert(rows)
            statements.insert(searchable)
            wake_ups.send_on_commit()
            self._in_doubt = rows[-1].seq
        if not self._ended:
            self._forget(self._in_doubt)
        self._in_doubt, self._flush_due_at = 0, time.monotonic() + FLUSH_EVERY_S

    def _forget(self, stored_seq: int) -> None:
        with self._lock:
            self._pending = [row for row in self._pending if row.seq > stored_seq]

    def _step(self, event: events.Event) -> int | None:
        if isinstance(event, events.SessionStarted | events.ModelCall):
            return None
        if isinstance(event, events.ToolOutput | events.ToolResult) and event.call_id in self._step_of_call:
            return self._step_of_call[event.call_id]
        self._steps += 1
        if isinstance(event, events.ToolCall):
            self._step_of_call[event.call_id] = self._steps
        return self._steps


def _mark(event: events.Event) -> str:
    match event:
        case events.ToolResult(denied=True):
            return Event.Mark.DENIED
        case events.ToolResult(is_error=True) | events.Notice(level="error"):
            return Event.Mark.ERROR
        case events.Ended(outcome="fail" | "error"):
            return Event.Mark.ERROR
        case events.ToolCall(action=events.Action.EDIT):
            return Event.Mark.EDIT
        case events.ToolCall(action=events.Action.SKILL):
            return Event.Mark.SKILL
    return ""


def _activity(data: dict[str, Any]) -> str:
    match data:
        case {"kind": "tool_call", "action": "shell", "subject": command}:
            line = f"$ {command}"
        case {"kind": "tool_call", "action": action, "subject": subject}:
            line = f"{action} {subject}"
        case {"kind": "tool_call", "name": text} | {"kind": "message" | "thinking" | "notice", "text": text}:
            line = text
        case _:
            line = ""
    return " ".join(printed(line[:1000]).split())[:200]


def _preview(data: dict[str, Any]) -> dict[str, Any]:
    preview: dict[str, Any] = _shortened({key: value for key, value in data.items() if key != "images"})
    if images := data.get("images"):
        preview["images"] = [{"media_type": each["media_type"][:40], "data": ""} for each in images[:20]]
    if len(json.dumps(preview)) > LARGEST_ROW_BYTES:
        for bulky in ("input", "request", "response"):
            preview.pop(bulky, None)
    return preview


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, str) and (end := len(value) - _KEPT_OF_LONG_TEXT) > _KEPT_OF_LONG_TEXT + 100:
        # The end must not begin inside a terminal escape, whose second half would show as text.
        if (escape := value.rfind("\x1b", end - 40, end)) >= 0:
            end = escape
        gap = f"\n… {end - _KEPT_OF_LONG_TEXT:,} characters left out …\n"
        return value[:_KEPT_OF_LONG_TEXT] + gap + value[end:]
    return value
