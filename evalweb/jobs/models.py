from django.db import models


class Batch(models.Model):
    """Jobs that share a concurrency limit. Its row is the lock for every change to them."""

    class State(models.TextChoices):
        OPEN = "open"
        DRAINING = "draining", "running jobs finish; no other starts"
        HALTED = "halted", "running jobs are told to stop"

    limit = models.PositiveIntegerField()
    state = models.CharField(max_length=16, choices=State, default=State.OPEN)
    # The process whose threads work on it, since only that one has the right keys and PATH.
    # Empty when any Celery worker may.
    owner = models.CharField(max_length=320, blank=True)
    lease_until = models.FloatField(default=0)
    # See `pacing`.
    paused_until = models.FloatField(default=0, db_default=0)
    slowed_to = models.PositiveIntegerField(null=True)

    def __str__(self) -> str:
        return f"batch {self.pk}"

    @property
    def places(self) -> int:
        """How many of its jobs may run at once, just now."""
        return min(self.limit, self.slowed_to or self.limit)


class NeedSet(models.Model):
    """All that some jobs ask of a worker: a list of `needs.Need`. Named by content."""

    digest = models.CharField(max_length=64, unique=True)
    needs = models.JSONField()

    def __str__(self) -> str:
        return ", ".join(need["label"] for need in self.needs)


class Job(models.Model):
    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"

    batch = models.ForeignKey(Batch, models.CASCADE, related_name="jobs", db_index=False)
    kind = models.CharField(max_length=64)
    subject = models.CharField(max_length=64)
    # Null when any worker will do.
    needs = models.ForeignKey(NeedSet, models.PROTECT, null=True, related_name="+", db_index=False)
    rank = models.IntegerField(default=0)
    state = models.CharField(max_length=16, choices=State, default=State.QUEUED)
    # Counts up with every claim, so that an overtaken worker can tell that it was.
    claims = models.PositiveIntegerField(default=0)
    # Counts up with every `Claim.write`, so that a commit whose answer was lost can be recognised.
    writes = models.PositiveIntegerField(default=0, db_default=0)
    worker = models.CharField(max_length=320, blank=True)
    lease_until = models.FloatField(default=0)

    class Meta:
        indexes = [
            models.Index(fields=["batch", "state", "rank", "id"], name="job_next"),
            models.Index(fields=["state", "batch", "needs"], name="job_backlog"),
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.subject}"


class Worker(models.Model):
    """A running `evalweb worker`, as it describes itself. It deletes its row when it stops."""

    # As in `Job.worker`.
    name = models.CharField(max_length=320, unique=True)
    host = models.CharField(max_length=255)
    version = models.CharField(max_length=64)
    places = models.PositiveIntegerField()
    # {"agents", "sandboxes", "variables"}: lists of names.
    has = models.JSONField(default=dict)
    # {a NeedSet's id: [[a need's label, why it is not met], …]}, for the work that is waiting.
    lacks = models.JSONField(default=dict)
    stopping = models.BooleanField(default=False)
    started_at = models.FloatField()
    seen_at = models.FloatField()

    def __str__(self) -> str:
        return self.host

    def lacks_for(self, needs_id: int | None) -> list[list[str]]:
        """Empty also while it has not looked yet."""
        found: list[list[str]] = self.lacks.get(str(needs_id), [])
        return found
