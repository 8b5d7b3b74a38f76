"""Takes the bodies of model calls, and the files of snapshots, out of old attempts. Their results stay."""

import secrets
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import connection
from django.db.models import Exists, Min, OuterRef, QuerySet, Sum, TextField
from django.db.models.functions import Cast, Length
from django.utils import timezone

from evalweb.blobs import holding, references, store
from evalweb.core import occupancy
from evalweb.core.batches import in_batches
from evalweb.experiments.models import Attempt, Experiment, ProbeFinding, Snapshot, StepVerdict
from evalweb.jobs import queue
from evalweb.jobs.models import Job
from evalweb.pushing import arrivals
from evalweb.pushing.models import Upload
from evalweb.traces.models import Event, Trace
from evalweb.upkeep.models import Released
from evalweb.verifiers.models import Inspection

_BATCH = 200
# Longer than anything but a job takes from storing a blob to storing the row that names it.
_GRACE = timedelta(minutes=15)


@dataclass
class Plan:
    before: datetime
    attempts: int
    model_calls: int
    snapshots: int
    blob_bytes: int
    database_bytes: int
    """An estimate."""


@dataclass
class Freed:
    blob_bytes: int = 0
    database_bytes: int = 0
    waiting_blobs: int = 0
    """Stored so lately that running work may be about to use them. The next prune looks again."""
    compacted: bool = False


def plan(older_than: timedelta) -> Plan:
    before = timezone.now() - older_than
    attempts = _prunable(before)
    calls = Event.objects.filter(trace__in=attempts.values("trace"), step=None, kind="model_call")
    snapshots = Snapshot.objects.filter(attempt__in=attempts)
    given_up = Counter(references.blobs_in(calls))
    given_up.update(references.blobs_in(snapshots))
    given_up.update(dict.fromkeys(Released.objects.values_list("pk", flat=True), 0))
    for digest in references.blobs_in_use() if given_up else ():
        if digest in given_up:
            given_up[digest] -= 1
    unused = (store.find(digest) for digest, left in given_up.items() if left >= 0)
    return Plan(
        before=before,
        attempts=attempts.count(),
        model_calls=calls.count(),
        snapshots=snapshots.count(),
        blob_bytes=sum(entry.size for entry in unused if entry),
        database_bytes=_length(calls, "data__request") + _length(snapshots, "files"),
    )


def prune(planned: Plan) -> Freed:
    """An attempt at a time, so it can be interrupted anywhere. The next call finishes what is left."""
    size = _database_bytes()
    for pk, batch in list(
        _prunable(planned.before).order_by("pk").values_list("pk", "trial__experiment__batch")
    ):
        # Resuming, and verifying the steps, hold the same lock.
        with queue.locked(batch):
            if attempt := _prunable(planned.before).filter(pk=pk).first():
                _prune_attempt(attempt)
    _release_abandoned_pushes()
    freed = _remove_released()
    freed.compacted = _compact()
    freed.database_bytes = max(0, size - _database_bytes())
    return freed


def _prunable(before: datetime) -> QuerySet[Attempt]:
    calls = Event.objects.filter(trace=OuterRef("trace"), step=None, kind="model_call")
    return (
        Attempt.objects.filter(finished_at__lt=before, trace__pruned_at=None)
        .filter(trial__experiment__actions_only=False)
        .filter(Exists(calls) | Exists(Snapshot.objects.filter(attempt=OuterRef("pk"))))
        .exclude(trial__experiment__status__in=Experiment.ACTIVE)
        .exclude(Exists(StepVerdict.objects.filter(attempt=OuterRef("pk"), outcome="")))
        # A boundary check is graded on what went to the model, so a regrade needs its calls.
        .exclude(Exists(ProbeFinding.objects.filter(attempt=OuterRef("pk"))))
    )


def _length(rows: QuerySet[Any], column: str) -> int:
    return rows.aggregate(total=Sum(Length(Cast(column, TextField()))))["total"] or 0


def _prune_attempt(attempt: Attempt) -> None:
    # First, since a purge locks the trace before it deletes the events.
    Trace.objects.filter(pk=attempt.trace_id).update(pruned_at=timezone.now())
    calls = Event.objects.filter(trace=attempt.trace_id, step=None, kind="model_call")
    released = {*references.blobs_in(calls), *references.blobs_in(attempt.snapshots.all())}
    Released.objects.bulk_create([Released(each) for each in released], _BATCH, ignore_conflicts=True)
    for pks in in_batches(list(calls.values_list("pk", flat=True)), _BATCH):
        rows = [Event(pk=row.pk, data=_without_bodies(row.data), blob="") for row in calls.filter(pk__in=pks)]
        Event.objects.bulk_update(rows, ["data", "blob"])
    attempt.snapshots.update(step_diff="", contents="", files={})
    # A step's verdict finds its snapshot by the patch.
    attempt.snapshots.exclude(patch__in=attempt.step_verdicts.values("patch")).update(patch="")


def _without_bodies(call: dict[str, Any]) -> dict[str, Any]:
    """The ids of its tool calls stay, since they tie it to its steps."""
    reply = call.get("response", {})
    made = [{"id": each.get("id"), "name": each.get("name")} for each in reply.get("calls") or []]
    return call | {"request": {}, "response": {"pruned": True, "calls": made, "finish": reply.get("finish")}}


def _release_abandoned_pushes() -> None:
    """A push that is repeated after all sends them again."""
    arrivals.clear_abandoned()
    for batch in in_batches(arrivals.abandoned_blobs(), _BATCH):
        Released.objects.bulk_create([Released(each) for each in batch], ignore_conflicts=True)
        Upload.objects.filter(digest__in=batch, public=False).delete()


def _remove_released() -> Freed:
    freed = Freed()
    with holding.removing():
        if not (released := set(Released.objects.values_list("pk", flat=True))):
            return freed
        # Before the rows are read: a blob that is put after this counts as young, whatever they say.
        young = _youth()
        unused = released.copy()
        unused.difference_update(references.blobs_in_use())
        for digest in unused:
            if not (entry := store.find(digest)):
                continue
            if store.remove(digest, unless_put_since=young):
                freed.blob_bytes += entry.size
            else:
                freed.waiting_blobs += 1
                released.remove(digest)
        for batch in in_batches(released, _BATCH):
            Released.objects.filter(pk__in=batch).delete()
    return freed


def _youth() -> datetime:
    """By the store's clock: a blob that was put since then may yet get its row."""
    now = store.find(probe := store.put(secrets.token_bytes(32)))
    store.remove(probe)
    assert now
    if occupancy.is_alone():
        return now.written_at
    starts = [
        Attempt.objects.filter(finished_at=None).aggregate(at=Min("started_at"))["at"],
        Inspection.objects.filter(status=Inspection.Status.RUNNING).aggregate(at=Min("created_at"))["at"],
    ]
    here = timezone.now()
    return now.written_at - (here - min([here, *filter(None, starts)])) - _GRACE


def _compact() -> bool:
    with connection.cursor() as cursor:
        if connection.vendor != "sqlite":
            cursor.execute(f"VACUUM {Event._meta.db_table}, {Snapshot._meta.db_table}")
            return True
        # It locks writers out for as long as it takes, which would cost running trials their leases.
        if Job.objects.filter(state=Job.State.RUNNING).exists():
            return False
        cursor.execute("PRAGMA temp_store=FILE")  # It makes a copy of the whole database.
        try:
            cursor.execute("VACUUM")
        finally:
            cursor.execute("PRAGMA temp_store=MEMORY")
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return True


def _database_bytes() -> int:
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()")
        else:
            cursor.execute("SELECT pg_database_size(current_database())")
        return int(cursor.fetchone()[0])
