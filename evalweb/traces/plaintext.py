"""The whole of what a page shows only in part, as text, in pieces."""

import json
from collections.abc import AsyncIterator, Iterator

from asgiref.sync import sync_to_async
from django.http import StreamingHttpResponse

from evalweb.core.batches import in_batches
from evalweb.traces.models import Event
from evalweb.traces.terminal import without_escapes
from runners import events

CHUNK = 1 << 18
_ROWS_PER_QUERY = 100


def text_response(pieces: Iterator[bytes], *, download_as: str = "") -> StreamingHttpResponse:
    # Django would gather all of a plain iterator in memory before Daphne sends the first byte.
    async def stream() -> AsyncIterator[bytes]:
        while chunk := await sync_to_async(_next_chunk)(pieces):
            yield chunk

    response = StreamingHttpResponse(stream(), content_type="text/plain; charset=utf-8")
    response["X-Content-Type-Options"] = "nosniff"
    if download_as:
        response["Content-Disposition"] = f'attachment; filename="{download_as}"'
    return response


def _next_chunk(pieces: Iterator[bytes]) -> bytes:
    chunk = bytearray()
    while len(chunk) < CHUNK and (piece := next(pieces, None)) is not None:
        chunk += piece
    return bytes(chunk)


def output(trace_id: str, step: int) -> Iterator[str]:
    return without_escapes(raw_output(trace_id, step))


def raw_output(trace_id: str, step: int) -> Iterator[str]:
    """A message's text, or all that a call printed."""
    texts = (
        event.output if isinstance(event, events.ToolResult) else getattr(event, "text", "")
        for event in _events(trace_id, step)
    )
    return (text[at : at + CHUNK] for text in texts for at in range(0, len(text), CHUNK))


def subject(trace_id: str, step: int) -> Iterator[str]:
    yield getattr(next(_events(trace_id, step)), "subject", "")


def call_input(trace_id: str, step: int) -> Iterator[str]:
    yield json.dumps(getattr(next(_events(trace_id, step)), "input", {}), indent=2, ensure_ascii=False)


def diff(trace_id: str, step: int) -> Iterator[str]:
    diffs = [text for event in _events(trace_id, step) if (text := getattr(event, "diff", ""))]
    yield from diffs[-1:]


PARTS = {"output": output, "subject": subject, "input": call_input, "diff": diff}


def _events(trace_id: str, step: int) -> Iterator[events.Event]:
    rows = Event.objects.filter(trace_id=trace_id, step=step)
    seqs = sorted(rows.values_list("seq", flat=True))
    for some in in_batches(seqs, _ROWS_PER_QUERY):
        batch = Event.objects.filter(trace_id=trace_id, seq__in=some)
        yield from (row.whole() for row in batch.order_by("seq"))
