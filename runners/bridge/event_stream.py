"""Server-sent events, read from a backend and written to an agent."""

import asyncio
import json
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import suppress

from aiohttp import web

from runners.bridge.exchange import Json

PING_AFTER_S = 10.0
_MOST_UNSENT_BYTES = 64_000


async def read_lines(body: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Each line with its ending, however long. A last line that was not ended is given too."""
    pending = bytearray()
    async for piece in body:
        pending += piece
        if b"\n" in piece:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                yield bytes(line) + b"\n"
    if pending:
        yield bytes(pending)


def data_of(line: bytes) -> bytes:
    return line[len(b"data:") :].strip() if line.startswith(b"data:") else b""


def data_events(*events: Json) -> bytes:
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def named_events(*events: Json) -> bytes:
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()


class EventStream:
    """A response that starts with its first event, so that an early failure can still be an HTTP status.

    While it is open, what `ping` gives is sent whenever nothing else has been for a while. Events that are
    ready together leave in one write, as soon as their sender has to wait for more.
    """

    def __init__(
        self, request: web.Request, *, opening: bytes = b"", ping: Callable[[], bytes] = bytes
    ) -> None:
        self._request = request
        self._opening = opening
        self._ping = ping
        self._writing = asyncio.Lock()
        self._unsent = bytearray()
        self._soon: set[asyncio.Task[None]] = set()
        self._sent_at = time.monotonic()
        self.response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}
        )

    async def __aenter__(self) -> "EventStream":
        self._pinging = asyncio.create_task(self._keep_alive())
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        self._pinging.cancel()
        try:
            if kind is not asyncio.CancelledError:
                await self._write()
        finally:
            for task in self._soon:
                task.cancel()

    @property
    def started(self) -> bool:
        return self.response.prepared

    async def send(self, events: bytes) -> None:
        waiting = bool(self._unsent)
        self._unsent += events
        if not self.started or len(self._unsent) > _MOST_UNSENT_BYTES:
            await self._write()
        elif events and not waiting:
            self._soon.add(task := asyncio.create_task(self._write()))
            task.add_done_callback(self._soon.discard)

    async def _write(self) -> None:
        # An agent that hung up is no error: the server is about to cancel the handler.
        with suppress(ConnectionError):
            async with self._writing:
                if not (events := bytes(self._unsent)):
                    return
                self._unsent.clear()
                self._sent_at = time.monotonic()
                if not self.started:
                    await self.response.prepare(self._request)
                    events = self._opening + events
                await self.response.write(events)

    async def _keep_alive(self) -> None:
        while True:
            if (wait := self._sent_at + PING_AFTER_S - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            else:
                self._sent_at = time.monotonic()
                await self.send(self._ping())
