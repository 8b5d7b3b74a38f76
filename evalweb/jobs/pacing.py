"""Slows a whole batch, on every worker, when a provider says that it is asked too often.

A refusal halves the jobs that run at once, and may pause the batch. Each job that ends well adds one back.
"""

from evalweb.jobs import clock, queue
from evalweb.jobs.models import Batch


def slow_down(batch: Batch, pause_s: float = 0) -> None:
    """Under the batch's lock."""
    if running := _running_once_settled(batch):
        batch.slowed_to = max(1, running // 2)
    batch.paused_until = max(batch.paused_until, clock.now() + pause_s)
    batch.save(update_fields=["slowed_to", "paused_until"])


def speed_up(batch: Batch) -> None:
    """Under the batch's lock."""
    if batch.slowed_to and _running_once_settled(batch):
        batch.slowed_to = batch.slowed_to + 1 if batch.slowed_to + 1 < batch.limit else None
        batch.save(update_fields=["slowed_to"])


def _running_once_settled(batch: Batch) -> int:
    """0 until the last slowing has taken effect: what happens before that says nothing of the new pace."""
    running = queue.running([batch.pk]).count()
    return running if running <= batch.places and not pause_left_s(batch) else 0


def pause_left_s(batch: Batch) -> float:
    return max(0, batch.paused_until - clock.now())
