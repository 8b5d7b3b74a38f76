"""The bridge's HTTP server: loopback only, on a thread of its own, open only to holders of a grant."""

import asyncio
import os
import socket
import tempfile
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web

from runners import limits
from runners.bridge.answering import answer
from runners.bridge.exchange import Backend, BackendError
from runners.bridge.fronts.anthropic import AnthropicFront
from runners.bridge.fronts.base import Front
from runners.bridge.fronts.chat import ChatFront, model_list
from runners.bridge.fronts.gemini import GeminiFront
from runners.bridge.fronts.responses import ResponsesFront
from runners.bridge.grant import Grant, new_token
from runners.bridge.history import RequestHistory
from runners.bridge.recording import Recorder
from runners.bridge.upstream import Upstream
from runners.events import Emit
from runners.workspace.temporary import process_folder

LARGEST_REQUEST_BYTES = limits.DOCUMENT_BYTES
FRONTS = (AnthropicFront(), ChatFront(), GeminiFront(), ResponsesFront())
UNKNOWN_TOKEN = BackendError(401, "The bridge does not know this token. A token ends with its trial.")

T = TypeVar("T")


class Bridge:
    """Serves until it is closed or the process ends. Raises OSError if the port cannot be had."""

    def __init__(self, port: int = 0) -> None:
        listener = socket.create_server(("127.0.0.1", port))
        self._url = "http://{}:{}".format(*listener.getsockname())
        self._grants: dict[str, Grant] = {}
        self._in_flight: dict[asyncio.Task[Any], Grant] = {}
        self._socket: Path | None = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="bridge", daemon=True)
        self._thread.start()
        self._runner = self._wait_for(self._listen(listener))

    @contextmanager
    def grant(
        self,
        backend: Backend,
        *,
        model: str | None,
        emit: Emit | None = None,
        history: RequestHistory | None = None,
        token: str | None = None,
    ) -> Iterator[Grant]:
        """Access to `model` for the length of the block, after which calls in flight are aborted.

        `emit` gets a `ModelCall` for each call, on another thread, and has had them all when the block ends.
        Grants that write one after another to the same trace can share a `history`, to repeat nothing.
        """
        token = token or new_token()
        keys = backend.secrets if isinstance(backend, Upstream) else []
        recorder = Recorder(emit, history or RequestHistory(), secrets=[token, *keys]) if emit else None
        grant = self._grants[token] = Grant(
            backend, model=model, url=self._url, token=token, recorder=recorder
        )
        try:
            yield grant
        finally:
            self._wait_for(self._revoke(grant))
            if recorder:
                recorder.close()

    def unix_socket(self) -> Path:
        """The same server, for a sandbox that has no network. It listens from the first call on."""
        with _starting:
            if not (self._socket and self._socket.exists()):
                folder = Path(tempfile.mkdtemp(dir=process_folder(), prefix=""))
                self._wait_for(web.UnixSite(self._runner, folder / "socket").start())
                self._socket = folder / "socket"
                # A container's user may be another. The folder keeps out the rest of this machine's.
                self._socket.chmod(0o666)
            return self._socket

    def close(self) -> None:
        self._wait_for(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _listen(self, listener: socket.socket) -> web.AppRunner:
        app = web.Application(client_max_size=LARGEST_REQUEST_BYTES)
        for front in FRONTS:
            for route in (*front.call_routes, *front.count_routes):
                app.router.add_post(route, partial(self._serve, front, counting=route in front.count_routes))
        app.router.add_get("/v1/models", self._list_models)
        # An agent that hangs up cancels its handler, and so the model call that it would be billed for.
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        return runner

    async def _serve(self, front: Front, request: web.Request, *, counting: bool) -> web.StreamResponse:
        if not (grant := self._grant_of(request)):
            return front.refuse(UNKNOWN_TOKEN)
        task = asyncio.ensure_future(answer(request, front, grant, counting=counting))
        self._in_flight[task] = grant
        task.add_done_callback(self._in_flight.pop)
        return await task

    async def _list_models(self, request: web.Request) -> web.StreamResponse:
        grant = self._grant_of(request)
        return web.json_response(model_list(grant.model)) if grant else ChatFront().refuse(UNKNOWN_TOKEN)

    def _grant_of(self, request: web.Request) -> Grant | None:
        offered = [
            request.headers.get("x-api-key", ""),
            request.headers.get("Authorization", "").partition(" ")[2].strip(),
            request.headers.get("x-goog-api-key", ""),
            request.query.get("key", ""),
        ]
        return next(filter(None, map(self._grants.get, offered)), None)

    async def _revoke(self, grant: Grant) -> None:
        del self._grants[grant.token]
        tasks = [task for task, owner in self._in_flight.items() if owner is grant]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


_starting = threading.Lock()


def shared_bridge() -> Bridge:
    with _starting:
        return _bridge_of(os.getpid())


@cache
def _bridge_of(pid: int) -> Bridge:
    # Kept by process id: a forked worker inherits its parent's bridge, but not the thread that serves it.
    return Bridge()
