"""What the live websockets share: a cursor in the URL, JSON frames of bounded size, and optional acks."""

import asyncio
import json
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any
from urllib.parse import parse_qs

from channels.consumer import get_handler_name
from channels.generic.websocket import AsyncWebsocketConsumer

from evalweb.accounts.rates import Allowance
from evalweb.core.faults import log_fault
from runners import limits

# Daphne closes a socket that carries a message of over 1 MiB.
LARGEST_FRAME_BYTES = 900_000
# Daphne drops what it has not sent a second after a close, so a client gets time to read the last frames.
LINGER_S = 10
DONE, BAD_REQUEST, NOT_FOUND, TOO_FAST, SERVER_ERROR = 1000, 4400, 4404, 4429, 4500

logger = logging.getLogger(__name__)


class Unknown(Exception):
    """Nothing has the id in the socket's URL."""


def encode(frame: Any) -> str:
    return json.dumps(frame, ensure_ascii=False, separators=(",", ":"))


class LiveConsumer(AsyncWebsocketConsumer, ABC):  # type: ignore[misc]
    id_argument: str
    _sender: asyncio.Task[None] | None = None

    @abstractmethod
    def frames(self, key: str, after: int | None) -> AsyncGenerator[str]: ...

    async def dispatch(self, message: dict[str, Any]) -> None:
        # Channels would first go to a thread to close its connections, for every ack. Only `tailing` has any.
        await getattr(self, get_handler_name(message))(message)

    async def connect(self) -> None:
        # Accepted first, because a refused handshake cannot tell a client what was wrong.
        await self.accept()
        self._allowance, self._too_fast = Allowance(), False
        query = self.query = parse_qs(self.scope["query_string"].decode("latin-1"))
        key, after = self.scope["url_route"]["kwargs"][self.id_argument], query.get("after", [""])[-1]
        self._wants_acks, self._acked = query.get("ack") == ["1"], asyncio.Event()
        if not re.fullmatch(r"(-1|[0-9]{1,10})?", after):
            await self._refuse(BAD_REQUEST, "`after` must be the `seq` of the last frame that you received.")
        else:
            self._sender = asyncio.create_task(self._send_all(key, int(after) if after else None))

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        self._acked.set()
        if not self._too_fast and self._allowance.take(limits.MESSAGES_PER_MINUTE):
            self._too_fast = True
            await self.disconnect(TOO_FAST)
            await self._refuse(TOO_FAST, f"A socket takes {limits.MESSAGES_PER_MINUTE:,} messages a minute.")

    async def disconnect(self, code: int) -> None:
        if self._sender:
            self._sender.cancel()

    async def _send_all(self, key: str, after: int | None) -> None:
        try:
            # One id that the database refuses would fail the query that all sockets share.
            if not re.fullmatch(r"\w{1,32}", key, re.ASCII):
                raise Unknown
            async with aclosing(self.frames(key, after)) as frames:
                async for frame in frames:
                    self._acked.clear()
                    await self.send(frame)
                    if self._wants_acks:
                        await self._acked.wait()
        except Unknown:
            await self._refuse(NOT_FOUND, "Nothing has this id.")
        except Exception:
            log_fault(logger, f"The socket for {key} failed")
            await self._refuse(SERVER_ERROR, "The server failed; its log says why.")
        else:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._acked.wait(), LINGER_S)
            await self.close(DONE)

    async def _refuse(self, code: int, why: str) -> None:
        # Daphne does not pass a close frame's reason on.
        await self.send(encode({"error": why}))
        await self.close(code)
