"""One poller for all of a server's sockets. It asks the database, so it sees other processes' runs too."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from django.db import InterfaceError, OperationalError, connections

from evalweb.core.faults import log_fault
from evalweb.core.wake_ups import Alarm

POLL_EVERY_S = 0.05
RETRY_AFTER_S = 0.5
_READINGS_KEPT = 32
# Briefly, so that what is purged or imported anew does not live on here.
_READINGS_KEPT_S = 1.0

T = TypeVar("T")
Probe = Callable[[set[str]], Mapping[str, T]]
"""Says, in a fixed number of cheap queries, where each of these things stands. It leaves out unknown ids."""

logger = logging.getLogger(__name__)
# One thread, and so one connection, however many sockets are open.
_reader = ThreadPoolExecutor(1, thread_name_prefix="evalweb-tailing")
_UNSEEN = object()


@dataclass(eq=False)
class _Watch:
    probe: Probe[Any]
    key: str
    state: Any = _UNSEEN
    changed: asyncio.Event = field(default_factory=asyncio.Event)


_watches: set[_Watch] = set()
_poller: asyncio.Task[None] | None = None
_alarm = Alarm()
_readings: dict[Hashable, asyncio.Task[Any]] = {}


async def changes(probe: Probe[T], key: str) -> AsyncGenerator[T]:
    """The state now and after each change, for as long as the thing exists. A slow reader gets the newest."""
    global _poller, _alarm
    watch = _Watch(probe, key)
    _watches.add(watch)
    if _poller is None or _poller.done():
        _alarm = Alarm()
        _poller = asyncio.create_task(_poll())
    _alarm.ring()
    try:
        while await watch.changed.wait() and watch.state is not None:
            watch.changed.clear()
            yield watch.state
    finally:
        _watches.remove(watch)


async def read(query: Callable[..., T], *arguments: Any) -> T:
    """Run `query` on the poller's thread, and again until the database answers."""
    reported = False
    while True:
        try:
            return await asyncio.wrap_future(_reader.submit(query, *arguments))
        except (OperationalError, InterfaceError) as error:
            if not reported:
                logger.warning("Live views are waiting for the database: %s", error)
            reported = True
            _reader.submit(connections.close_all)
            await asyncio.sleep(RETRY_AFTER_S)


async def read_once(query: Callable[..., T], *arguments: Hashable) -> T:
    """`read`, for an answer that never changes. Those who ask together or soon after share it."""
    await asyncio.sleep(0)  # An answer that is there already would never let another task run.
    asked = (query, *arguments)
    reading = _readings.get(asked)
    if not reading or (reading.done() and (reading.cancelled() or reading.exception())):
        reading = _readings[asked] = asyncio.create_task(read(query, *arguments))
        asyncio.get_running_loop().call_later(_READINGS_KEPT_S, _readings.pop, asked, None)
        if len(_readings) > _READINGS_KEPT:
            del _readings[next(iter(_readings))]
    # A socket that closes must not take the others' answer with it.
    answer: T = await asyncio.shield(reading)
    return answer


async def _poll() -> None:
    with _alarm.listening():
        while _watches:
            by_probe = defaultdict(list)
            for watch in _watches:
                by_probe[watch.probe].append(watch)
            for probe, watches in by_probe.items():
                await _wake_the_changed(probe, watches)
            await asyncio.sleep(POLL_EVERY_S)
            await _alarm.rest()
    _reader.submit(connections.close_all)


async def _wake_the_changed(probe: Probe[Any], watches: list[_Watch]) -> None:
    try:
        states = await read(probe, {watch.key for watch in watches})
    except Exception:
        # Every socket of the server hangs on this one task.
        log_fault(logger, "Live views could not be brought up to date")
        await asyncio.sleep(RETRY_AFTER_S)
        return
    for watch in watches:
        if (state := states.get(watch.key)) != watch.state:
            watch.state = state
            watch.changed.set()
