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
    (working := threading.Thread(target=crew.work, daemon=True)).start()

    def finish(**_: Any) -> None:
        # Here, and not at exit: by then Python refuses the running jobs their thread pools.
        crew.stop()
        working.join()

    signals.worker_shutdown.connect(finish, weak=False)


signals.worker_ready.connect(_start_crew)
