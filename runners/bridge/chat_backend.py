"""A backend that asks any Chat Completions endpoint, for callers of every protocol."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from dataclasses import replace

from runners.bridge import large_json
from runners.bridge.chat_reply import ChatReader
from runners.bridge.chat_request import Dialect, write_request
from runners.bridge.event_stream import data_of, read_lines
from runners.bridge.exchange import BackendError, Delta, Json, Request, Warn
from runners.bridge.protocols import ApiProtocol
from runners.bridge.upstream import ENDPOINTS, Answer, Upstream


class ChatBackend(Upstream):
    def __init__(self, base_url: str, api_key: str | None, *, headers: Mapping[str, str] = {}) -> None:
        super().__init__(ApiProtocol.CHAT, base_url, api_key, headers=headers)
        self._dialect = Dialect()

    async def reply(self, request: Request, warn: Warn) -> AsyncGenerator[Delta, None]:
        """Sends the request, again with each field that the backend refuses renamed or left out."""
        dialect, reader = self._dialect, ChatReader()
        while True:
            body = write_request(request, dialect)
            async with self.post(ENDPOINTS[self.protocol], large_json.encoded(body)) as answer:
                if answer.status < 300:
                    self._dialect = dialect
                    for name in sorted(dialect.refused):
                        warn(f"The backend refused the field {name}, so it was left out.")
                    async for chunk in _chunks(answer, reader):
                        if error := answer.error_within(chunk):
                            raise error
                        for delta in reader.read(chunk):
                            yield delta
                    break
                complaint = (await answer.read()).decode("utf-8", "replace")
            adapted = dialect.after_refusal(body, complaint) if answer.status in (400, 422) else None
            if adapted is None:
                raise answer.refusal(complaint)
            dialect = adapted
        if reader.reasoning_field:
            self._dialect = replace(self._dialect, reasoning_field=reader.reasoning_field)
        for delta in reader.finish():
            yield delta


async def _chunks(answer: Answer, reader: ChatReader) -> AsyncIterator[Json]:
    if await answer.is_whole():
        for chunk in answer.chunks_in(await answer.read()):
            if "choices" not in chunk and not chunk.get("error"):
                raise answer.wrong_protocol()
            yield chunk
        reader.ended = True
        return
    is_stream = answer.may_be_stream
    try:
        async for line in read_lines(answer.pieces()):
            if data := data_of(line):
                is_stream = True
                if data == b"[DONE]":
                    reader.ended = True
                    return
                for chunk in answer.chunks_in(data):
                    yield chunk
    except BackendError as error:
        # A connection that is lost after the finish still gave an answer.
        if error.status or not reader.finish_reason:
            raise
    if not is_stream:
        raise answer.wrong_protocol()
