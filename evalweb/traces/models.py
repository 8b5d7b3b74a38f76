import json

from django.conf import settings
from django.db import models

from evalweb.blobs import store
from evalweb.core.ids import NewId
from evalweb.traces.expressions import Capitals
from runners import events


class Trace(models.Model):
    id = models.CharField(primary_key=True, max_length=32, default=NewId("trc"))
    agent = models.CharField(max_length=200, blank=True)
    # These three move in the transaction that adds the events, so a reader can trust them.
    last_seq = models.PositiveIntegerField(default=0)
    step_count = models.PositiveIntegerField(default=0)
    activity = models.CharField(max_length=200, blank=True, help_text="the newest step, in a line")
    # Of an imported trace: what names its run; and its file's name, format, counts and usage.
    source_key = models.CharField(max_length=64, blank=True, db_index=True)
    source = models.JSONField(default=dict)
    created_at = models.DateTimeField(auto_now_add=True)
    ended_at = models.DateTimeField(null=True)
    # Null for a trace that everyone may see. `privacy` has the rule.
    private_to = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    # The emptied row stays: a trial points to it, and it keeps a session from being captured again.
    purged_at = models.DateTimeField(null=True)
    # Since then its model calls have no bodies, and its attempt's snapshots no files.
    pruned_at = models.DateTimeField(null=True)

    class Meta:
        # With what the list filters on, so that it reads only the rows that it shows.
        indexes = [
            models.Index(
                fields=["created_at", "id", "agent", "private_to", "purged_at"], name="trace_newest"
            ),
            models.Index(fields=["agent", "private_to"], name="trace_agents"),
        ]

    def __str__(self) -> str:
        return self.pk

    def get_absolute_url(self) -> str:
        return f"/traces/{self.pk}/"


class Event(models.Model):
    """`seq` counts from 1 without gaps. A trace has one writer, so events are committed in that order."""

    class Mark(models.TextChoices):
        EDIT = "edit"
        ERROR = "error"
        DENIED = "denied"
        SKILL = "skill"

    trace = models.ForeignKey(Trace, models.CASCADE, related_name="events", db_index=False)
    seq = models.PositiveIntegerField()
    # From 1. A call shares its step with its output and result. Null for what is no step of its own.
    step = models.PositiveIntegerField(null=True)
    kind = models.CharField(max_length=32)
    at = models.FloatField()
    mark = models.CharField(max_length=16, choices=Mark, blank=True)
    # The event, or a shortened copy without the images' data when `blob` holds the whole one.
    data = models.JSONField()
    blob = models.CharField(max_length=64, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["trace", "seq"], name="one_event_per_seq")]
        indexes = [
            models.Index(fields=["trace", "step", "kind", "seq"], name="event_step"),
            models.Index(
                fields=["trace", "mark", "step"], condition=models.Q(mark__gt=""), name="event_mark"
            ),
            *(
                models.Index(Capitals(key), "trace", condition=models.Q(kind="tool_call"), name=f"call_{key}")
                for key in ("name", "action")
            ),
        ]

    def __str__(self) -> str:
        return f"{self.trace_id} #{self.seq}"

    def preview(self) -> events.Event:
        return events.load_event(self.data)

    def whole(self) -> events.Event:
        return events.load_event(json.loads(store.read(self.blob)) if self.blob else self.data)


class Passage(models.Model):
    """Searchable text of an event. The migration that makes this table puts a full-text index on it."""

    event = models.ForeignKey(Event, models.CASCADE, related_name="passages")
    text = models.TextField()

    def __str__(self) -> str:
        return self.text[:80]
