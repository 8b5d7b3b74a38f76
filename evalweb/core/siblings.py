"""Further web processes, which accept from the first one's socket and end with it."""

import logging
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_METRICS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_LAST_WORK_S = 30

logger = logging.getLogger(__name__)


@contextmanager
def shared_metrics() -> Iterator[None]:
    """Enter it before prometheus_client is imported, which then keeps its counts in files."""
    os.environ[_METRICS_FOLDER] = folder = tempfile.mkdtemp(prefix="evalweb-metrics-")
    try:
        yield
    finally:
        del os.environ[_METRICS_FOLDER]
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def siblings(count: int, listener: socket.socket, host: str) -> Iterator[None]:
    """Keeps `count` of them running."""
    from prometheus_client.multiprocess import mark_process_dead

    def start() -> subprocess.Popen[bytes]:
        arguments = ["serve", "--host", host, "--socket", str(listener.fileno())]
        # In a session of its own, so that Ctrl-C reaches it once: as the end of its input.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "evalweb", *arguments],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )

    def replace_the_dead() -> None:
        while not done.wait(1):
            for place, process in enumerate(running):
                if (status := process.poll()) is not None:
                    logger.error(
                        "Web process %d ended with status %d. Starting another.", process.pid, status
                    )
                    mark_process_dead(process.pid)  # type: ignore[no-untyped-call]
                    with suppress(OSError):
                        running[place] = start()
                    _dismiss(process)

    done, running = threading.Event(), [start() for _ in range(count)]
    (keeper := threading.Thread(target=replace_the_dead, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        keeper.join()
        for process in running:
            _dismiss(process)
        for process in running:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_LAST_WORK_S)
            process.kill()


def _dismiss(process: subprocess.Popen[bytes]) -> None:
    if process.stdin:
        process.stdin.close()


def when_dismissed(stop: Callable[[], object]) -> None:
    """In a sibling: calls `stop` once the first process is stopping, or has been killed."""

    def watch() -> None:
        while os.read(0, 1):
            pass
        stop()

    threading.Thread(target=watch, daemon=True).start()
