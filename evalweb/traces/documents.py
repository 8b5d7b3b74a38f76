"""Traces and events as JSON, the same on the API and the websocket."""

from datetime import datetime
from typing import Any

from ninja import Field, Schema

from evalweb.traces.models import Event


class TraceDocument(Schema):
    id: str
    agent: str
    outcome: str | None = None
    last_seq: int
    step_count: int
    activity: str
    created_at: datetime
    ended_at: datetime | None
    purged_at: datetime | None
    pruned_at: datetime | None


class HitDocument(Schema):
    trace: TraceDocument
    step: int
    url: str = Field(description="The page that opens on the step.")
    snippet: str


class EventsPage(Schema):
    items: list[dict[str, Any]] = Field(description="Each has `seq`, `step`, `kind` and its kind's fields.")
    count: int = Field(description="How many events the trace has so far.")
    next_after: int | None = Field(description="The `after` of the next page; null when this is the last.")
    ended: bool


def event_document(row: Event, *, whole: bool = False) -> dict[str, Any]:
    event = row.whole() if whole else row.preview()
    return {"seq": row.seq, "step": row.step, "shortened": bool(row.blob) and not whole, **event.model_dump()}
