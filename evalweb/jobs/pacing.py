"""Slows a whole batch, on every worker, when a provider says that it is asked too often.

A refusal pauses the batch and halves the jobs that run at once. Each job that then ends well adds one back.
"""

from evalweb.jobs import clock, queue
from evalweb.jobs.models import Batch


def slow_down(batch: Batch, pause_s: float) -> None:
    """Under the batch's lock."""
    now = clock.now()
    # Jobs that ran side by side are refused together, and that is one refusal.
    if batch.paused_until < now:
        batch.slowed_to = max(1, min(batch.places, queue.running([batch.pk]).count()) // 2)
    batch.paused_until = max(batch.paused_until, now + pause_s)
    batch.save(update_fields=["slowed_to", "paused_until"])


def speed_up(batch: Batch) -> None:
    """Under the batch's lock."""
    if batch.slowed_to and batch.paused_until < clock.now():
        batch.slowed_to = batch.slowed_to + 1 if batch.slowed_to + 1 < batch.limit else None
        batch.save(update_fields=["slowed_to"])


def pause_left_s(batch_id: int) -> float:
    return max(0, Batch.objects.get(pk=batch_id).paused_until - clock.now())
