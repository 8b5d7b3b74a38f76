"""The Celery app, for tools that want one: `celery -A evalweb ...`. To run trials, use `evalweb worker`."""

import threading
from typing import Any

from celery import signals

from evalweb.core.startup import start

start()

from evalweb.jobs.broker import app, crews  # noqa: E402 - it needs the models

__all__ = ["app"]


def _start_crew(sender: Any, **_: Any) -> None:
    """Under Celery's own `worker` command."""
    from evalweb.workers.running import new_crew

    crews.append(crew := new_crew(sender.controller.concurrency))
    # No daemon, so that the process waits for the running jobs.
    threading.Thread(target=crew.work).start()
    signals.worker_shutdown.connect(lambda **_: crew.stop(), weak=False)


signals.worker_ready.connect(_start_crew)
