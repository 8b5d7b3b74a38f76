"""Runs the dashboard on Daphne."""

import asyncio
import errno
import gc
import logging
import os
import signal
import socket
import warnings
from collections.abc import Callable
from contextlib import ExitStack

from django.conf import settings

from evalweb.core import siblings
from evalweb.core.address import announced
from evalweb.core.startup import start
from runners.failures import InputError

HOST = "127.0.0.1"
USUAL_PORTS = range(8000, 8100)
_LAST_REQUESTS_S = 10
# A page makes thousands of objects that its end frees anyway, and a full collection takes as long as a page.
_COLLECT_AFTER = 10_000, 10, 50


def serve(
    *, port: int | None, on_ready: Callable[[str, str], None], host: str = HOST, processes: int = 1
) -> None:
    """Serves in the main thread until SIGINT or SIGTERM, with `processes - 1` others on the same port.

    `on_ready(base_url, token)` may use the database. The port is open by then, and requests wait until
    it has returned, unless another process takes them. The token is good for as long as this server runs.
    """
    start()
    if not host.strip():
        raise InputError("--host is empty. Give it an address of this machine, or leave it out.")
    from evalweb.accounts.tokens import create_token, expire_token

    with ExitStack() as cleanup:
        listener = cleanup.enter_context(_listen(host, port))
        name = _names(host, listener)[0]
        base_url = settings.EVALWEB_PUBLIC_URL or f"http://{name}:{listener.getsockname()[1]}"
        if processes > 1:
            cleanup.enter_context(siblings.shared_metrics())
            cleanup.enter_context(siblings.siblings(processes - 1, listener, host))
        token = create_token(name=f"sign-in link of {base_url}")
        cleanup.callback(expire_token, token)
        cleanup.enter_context(announced(base_url))
        _run(listener, host, lambda: on_ready(base_url, token))


def serve_as_sibling(descriptor: int, host: str) -> None:
    with socket.socket(fileno=descriptor) as listener:
        _run(listener, host, lambda: siblings.when_dismissed(lambda: os.kill(os.getpid(), signal.SIGTERM)))


def _run(listener: socket.socket, host: str, on_ready: Callable[[], None]) -> None:
    from daphne.server import twisted_loop
    from django.urls import get_resolver

    from evalweb.accounts.team_key import adopt_team_key
    from evalweb.asgi import application
    from evalweb.core.bounded_server import BoundedServer

    settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, *_names(host, listener)]
    adopt_team_key()
    # Loads every view now, so that the first page is quick.
    get_resolver().check()
    # Else each full collection goes through every loaded module, in the middle of some page.
    gc.freeze()
    gc.set_threshold(*_COLLECT_AFTER)
    _log_errors_only()
    with ExitStack() as cleanup:
        server = BoundedServer(
            application,
            endpoints=[f"fd:fileno={listener.dup().detach()}"],
            signal_handlers=False,
            ready_callable=on_ready,
        )

        def stop() -> None:
            # Requests that are cut off now end in errors that tell nobody anything.
            twisted_loop.set_exception_handler(lambda *_: None)
            server.stop()

        for number in (signal.SIGINT, signal.SIGTERM):
            before = signal.signal(number, lambda *_: twisted_loop.call_soon_threadsafe(stop))
            cleanup.callback(signal.signal, number, before)
        server.run()
        # Daphne stops the loop under unfinished requests, whose threads would wait for it and never exit.
        requests = [each.get("application_instance") for each in server.connections.values()]
        if unfinished := [request for request in requests if request and not request.done()]:
            twisted_loop.run_until_complete(asyncio.wait(unfinished, timeout=_LAST_REQUESTS_S))


def _names(host: str, listener: socket.socket) -> list[str]:
    """What a request may call this server. The first goes into links."""
    if (bound := listener.getsockname()[0]) != "0.0.0.0":
        return [host.lower(), bound]
    import psutil

    interfaces = psutil.net_if_addrs().values()
    addresses = [each.address for found in interfaces for each in found if each.family == socket.AF_INET]
    name = socket.gethostname().lower()
    return [name, f"{name}.local", *addresses]


def _listen(host: str, port: int | None) -> socket.socket:
    if port is not None and not 0 <= port <= 65535:
        raise InputError(f"There is no port {port}. Give --port a number from 1 to 65535, or 0 for any.")
    for candidate in [*USUAL_PORTS, 0] if port is None else [port]:
        try:
            return socket.create_server((host, candidate), backlog=512)
        except (OSError, TypeError) as error:
            # TypeError is for a name that cannot be encoded; a failed look-up has a negative number.
            if isinstance(error, TypeError) or error.errno == errno.EADDRNOTAVAIL or (error.errno or 0) < 0:
                raise InputError(
                    f'"{host}" is not an IPv4 address or name of this machine. '
                    "Give --host one that is, or 0.0.0.0 for all of them."
                ) from None
            cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
    raise InputError(f"Port {candidate} {cause}. Choose another with --port, or leave --port out.")


class _WithoutTokens(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        from evalweb.accounts.tokens import TOKEN
        from evalweb.core.faults import redactor_of_machine
        from evalweb.core.outages import outage_in

        if record.exc_info and (outage := outage_in(record.exc_info[1])):
            return f"{self.formatTime(record)} A request was refused. {outage}"
        return TOKEN.sub("[token]", redactor_of_machine()(super().format(record)))


def _log_errors_only() -> None:
    to_stderr = logging.StreamHandler()
    to_stderr.setFormatter(_WithoutTokens("%(asctime)s %(message)s"))
    for name in ("django", "daphne", "asyncio", "evalweb.accounts"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [to_stderr], False
        logger.setLevel(logging.ERROR)
    # A refused request is the client's mistake, and its answer says so.
    logging.getLogger("django.security").setLevel(logging.CRITICAL)
    # WhiteNoise reads a static file whole, which is what we want for files of this size.
    warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")
