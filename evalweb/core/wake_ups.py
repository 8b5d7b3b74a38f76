"""Through Redis, whoever changes a run tells the web processes to look at the database now.

A wake-up says nothing else, so one that is lost only makes a live view wait for its next look.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from django.conf import settings
from django.db import transaction

# Not the default layer, to which Channels would tie every socket, and close it when Redis goes.
LAYER = "wake_ups"
SEND_EVERY_S = 0.05
LOOK_ANYWAY_AFTER_S = 0.3
_GROUP, _MESSAGE = "changes", {"type": "look"}
_SUBSCRIBE_ANEW_AFTER_S, _RETRY_AFTER_S = 15, 2


def send_on_commit() -> None:
    """It never waits for Redis, and the calls of 50 ms share one message."""
    if LAYER in settings.CHANNEL_LAYERS:
        transaction.on_commit(_sender().set)


@cache
def _sender() -> threading.Event:
    wanted = threading.Event()

    def send() -> None:
        layer, loop = _layer(), asyncio.new_event_loop()
        while wanted.wait():
            wanted.clear()
            try:
                loop.run_until_complete(layer.group_send(_GROUP, _MESSAGE))
            except Exception:
                time.sleep(_RETRY_AFTER_S)
            time.sleep(SEND_EVERY_S)

    threading.Thread(target=send, name="evalweb-wake-ups", daemon=True).start()
    return wanted


def _layer() -> Any:
    from channels.layers import get_channel_layer

    # It would log a traceback a second while Redis is away. /healthz and the metrics say so instead.
    logging.getLogger("channels_redis").setLevel(logging.CRITICAL)
    return get_channel_layer(LAYER)


class Alarm:
    """Lets a poller rest between wake-ups, for as long as they are known to arrive."""

    def __init__(self) -> None:
        self.connected = False
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def rest(self) -> None:
        if self.connected:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._rung.wait(), LOOK_ANYWAY_AFTER_S)
        self._rung.clear()

    @contextmanager
    def listening(self) -> Iterator[None]:
        if LAYER not in settings.CHANNEL_LAYERS:
            yield
            return
        listener = asyncio.create_task(self._listen())
        try:
            yield
        finally:
            listener.cancel()

    async def _listen(self) -> None:
        layer = _layer()
        while True:
            try:
                await self._receive(layer)
            except Exception:
                self.connected = False
            finally:
                with suppress(Exception):
                    await layer.flush()
            await asyncio.sleep(_RETRY_AFTER_S)

    async def _receive(self, layer: Any) -> None:
        """Silence may be a dead connection, so it ends in an error too."""
        await layer.group_add(_GROUP, channel := await layer.new_channel())
        await layer.send(channel, _MESSAGE)
        while True:
            async with asyncio.timeout(_SUBSCRIBE_ANEW_AFTER_S):
                await layer.receive(channel)
            self.connected = True
            self.ring()
