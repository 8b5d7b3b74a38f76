"""Forwards a call to a backend that speaks the agent's own protocol, and watches the reply go by."""

import json
from collections.abc import AsyncIterator

from aiohttp import web

from runners.bridge.backend_errors import SHORTEST_IN_ERRORS, without_secrets
from runners.bridge.event_stream import EventStream, data_of, read_lines
from runners.bridge.exchange import BackendError
from runners.bridge.fronts.base import Ask, Front
from runners.bridge.grant import Grant
from runners.bridge.readers import READERS
from runners.bridge.recording import OpenCall
from runners.bridge.upstream import Answer, Upstream

# By the start of their names. The rest stay behind: credentials, session ids, the workspace's remote.
SENT_ON = (
    "anthropic-",
    "openai-beta",
    "originator",
    "user-agent",
    "x-app",
    "x-codex-beta-features",
    "x-goog-api-client",
    "x-openai-internal-codex-responses-lite",
    "x-stainless-",
)
SENT_BACK = (
    "anthropic-ratelimit-",
    "openai-model",
    "request-id",
    "retry-after",
    "x-ratelimit-",
    "x-request-id",
    "x-should-retry",
)


async def pass_through(ask: Ask, front: Front, grant: Grant, upstream: Upstream) -> web.StreamResponse:
    path, body = front.forwarded(ask)
    sending = upstream.post(
        path,
        (ask.text if body == ask.body else json.dumps(body)).encode(),
        headers={
            name.lower(): value
            for name, value in ask.http.headers.items()
            if name.lower().startswith(SENT_ON)
        },
        query={name: value for name, value in ask.http.query.items() if name != "key"},
    )
    if ask.counting:
        async with sending as answer:
            return _Relay(answer, front, upstream).as_it_came(await answer.read())
    with grant.begin(front.protocol, ask.model, ask.public_body) as call:
        async with sending as answer:
            relay = _Relay(answer, front, upstream)
            if answer.status >= 400:
                return await relay.refusal(call)
            return await (relay.whole(call) if await answer.is_whole() else relay.stream(call, ask))


class _Relay:
    def __init__(self, answer: Answer, front: Front, upstream: Upstream) -> None:
        self._answer = answer
        self._front = front
        self._secrets = upstream.secrets
        self._reader = READERS[front.protocol]()
        self._headers = {
            name: without_secrets(value, self._secrets)
            for name, value in answer.headers.items()
            if name.lower().startswith(SENT_BACK)
        }

    def as_it_came(self, data: bytes) -> web.Response:
        status = self._answer.status
        body = self._scrubbed(data, error=status >= 400)
        return web.Response(status=status, body=body, headers=self._headers, content_type="application/json")

    async def refusal(self, call: OpenCall) -> web.Response:
        data = await self._answer.read()
        error = self._answer.refusal(data.decode("utf-8", "replace"))
        call.end(error)
        # A gateway's page or a bare sentence is not in the caller's shape.
        shaped = data.lstrip().startswith(b"{") and b'"error"' in data
        return self.as_it_came(data) if shaped else self._front.refuse(error)

    async def whole(self, call: OpenCall) -> web.Response:
        data = await self._answer.read()
        if error := self._watch(data, call):
            raise error
        self._reader.ended = True
        try:
            call.observe(*self._reader.finish())
        except BackendError as error:
            # Valid JSON was not cut short.
            raise error if error.status else self._answer.wrong_protocol() from None
        return self.as_it_came(data)

    async def stream(self, call: OpenCall, ask: Ask) -> web.StreamResponse:
        async with EventStream(ask.http) as stream:
            stream.response.headers.update(self._headers)
            try:
                async for event in self._watched_events(call):
                    await stream.send(self._scrubbed(event, error=call.error is not None))
            except BackendError as error:
                if not stream.started:
                    raise
                call.end(error)
                await stream.send(self._front.error_events(error, None))
        return stream.response

    async def _watched_events(self, call: OpenCall) -> AsyncIterator[bytes]:
        """Each event once it is whole. The call ends before its last one, on which the agent may hang up."""
        is_stream, event = self._answer.may_be_stream, b""
        try:
            async for line in read_lines(self._answer.pieces()):
                event += line
                if data := data_of(line):
                    is_stream = True
                    self._follow(data, call)
                if is_stream and not line.strip():
                    yield event
                    event = b""
        except BackendError as error:
            # A connection that is lost after the finish still gave an answer.
            if call.ended_at is None and (
                error.status or self._reader.ended or not self._reader.finish_reason
            ):
                raise
            event = b""
        if not is_stream:
            raise self._answer.wrong_protocol()
        self._end(call)
        yield event

    def _follow(self, data: bytes, call: OpenCall) -> None:
        if call.ended_at is not None:
            return
        if data == b"[DONE]":
            self._reader.ended = True
        elif error := self._watch(data, call):
            call.end(error)
        if self._reader.ended:
            self._end(call)

    def _watch(self, data: bytes, call: OpenCall) -> BackendError | None:
        for chunk in self._answer.chunks_in(data):
            call.observe(*self._reader.read(chunk))
            if error := self._answer.error_within(chunk):
                return error
        return None

    def _end(self, call: OpenCall) -> None:
        if call.ended_at is None:
            call.observe(*self._reader.finish())
            call.end()

    def _scrubbed(self, data: bytes, *, error: bool) -> bytes:
        text = data.decode("latin-1")  # Any bytes survive it, and keys are ASCII.
        if error:
            return without_secrets(text, self._secrets, shortest=SHORTEST_IN_ERRORS).encode("latin-1")
        return without_secrets(text, self._secrets).encode("latin-1")
