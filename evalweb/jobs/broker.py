"""Celery carries only the hint that there is work, to every worker. A lost or doubled one changes nothing."""

import logging
import threading

from celery import Celery
from django.conf import settings
from kombu.common import Broadcast
from kombu.exceptions import OperationalError

from evalweb.jobs.crew import Crew
from runners.failures import InputError

logger = logging.getLogger(__name__)

# One queue that all share would hand the hint to a single worker, which may be unable to do the job.
_HINTS = "evalweb.workers"
_EVERY_WORKER = Broadcast(_HINTS)  # type: ignore[no-untyped-call]

# No Django fix-up, and the read and write URLs by name: the shell's DJANGO_SETTINGS_MODULE and
# CELERY_BROKER_URL belong to the user's own application.
app = Celery("evalweb", fixups=[], set_as_current=False)
app.conf.update(
    broker_read_url=settings.EVALWEB_REDIS_URL,
    broker_write_url=settings.EVALWEB_REDIS_URL,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_transport_options={"socket_connect_timeout": 5},
    task_queues=[_EVERY_WORKER],
    task_default_queue=_HINTS,
    task_ignore_result=True,
    task_publish_retry=False,
    worker_pool="solo",
    worker_cancel_long_running_tasks_on_connection_loss=False,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_redirect_stdouts=False,
)

crews: list[Crew] = []
"""Those of this process, which a hint wakes."""


def _work(batch_id: int) -> None:
    for crew in crews:
        crew.wake()


work = app.task(_work, name="evalweb.work")


def announce(batch_id: int) -> None:
    try:
        # Undeclared, the exchange would be taken for a direct one, and hints would pile up unread.
        work.apply_async([batch_id], queue=_EVERY_WORKER, declare=[_EVERY_WORKER.exchange])
    except OperationalError as error:
        logger.warning("Redis did not answer (%s). The workers will find the job by themselves.", error)


def check_broker() -> None:
    try:
        if not str(settings.EVALWEB_REDIS_URL).startswith(("redis://", "rediss://", "redis+socket://")):
            raise ValueError("it does not begin with redis://")
        with app.connection_for_write() as broker:
            broker.ensure_connection(max_retries=0)
    except (OperationalError, ValueError) as error:
        raise InputError(
            f"Redis cannot be reached at EVALWEB_REDIS_URL ({error}). "
            "Start it, or unset that variable to run on threads."
        ) from None


def listen(crew: Crew) -> None:
    """On a thread of its own, so that trials go on, and the worker can stop, while Redis is away."""
    crews.append(crew)
    listener = app.WorkController(concurrency=1, without_heartbeat=True, without_gossip=True)
    threading.Thread(target=listener.start, daemon=True).start()
