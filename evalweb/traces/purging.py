"""Takes a trace's content out of the database, the search index and the data folder."""

from collections.abc import Collection
from contextlib import suppress

from django.core.exceptions import ObjectDoesNotExist
from django.db import connection, transaction
from django.utils import timezone

from evalweb.blobs import holding, references, store
from evalweb.core.batches import in_batches
from evalweb.traces.models import Event, Trace
from runners.failures import InputError

_BATCH = 500


def purge(trace: Trace) -> None:
    with transaction.atomic():
        trace = Trace.objects.select_for_update().get(pk=trace.pk)
        if trace.ended_at is None:
            raise InputError(
                "This trace is still being written. Cancel its run or wait for it, then purge it."
            )
        empty(trace)
        with suppress(ObjectDoesNotExist):
            trace.session.delete()  # It quotes the first prompt.
        trace.source, trace.purged_at = {}, trace.purged_at or timezone.now()
        trace.save()
        transaction.on_commit(_scrub_sqlite)


def empty(trace: Trace) -> None:
    """Within a transaction. Once that is committed, the blobs go that nothing uses by then."""
    blobs = set(trace.events.exclude(blob="").values_list("blob", flat=True))
    fingerprints = trace.source.get("events") if trace.last_seq else None
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA secure_delete=ON")
    while batch := list(trace.events.values_list("pk", flat=True)[:_BATCH]):
        trace.events.filter(pk__in=batch).only("pk").delete()
    trace.last_seq, trace.step_count, trace.activity = 0, 0, ""
    transaction.on_commit(lambda: _remove_unused(trace, blobs, fingerprints))


def _remove_unused(trace: Trace, blobs: Collection[str], fingerprints: str | None) -> None:
    """These blobs hold events with their times, so only another copy of the same run can share one."""
    # A trace that was written again has most of them itself, which spares a search of all events.
    unused = sorted(set(blobs) - set(trace.events.exclude(blob="").values_list("blob", flat=True)))
    if not (unused or fingerprints):
        return
    with holding.removing():
        for batch in in_batches(unused, _BATCH):
            for digest in set(batch) - set(references.blobs_in(Event.objects.filter(blob__in=batch))):
                store.remove(digest)
        if fingerprints and not Trace.objects.filter(source__events=fingerprints).exists():
            store.remove(fingerprints)


def _scrub_sqlite() -> None:
    """The index keeps deleted words until it is merged, and the log keeps old pages until it is emptied."""
    if connection.vendor != "sqlite":
        return
    with connection.cursor() as cursor:
        # In small steps, so that running trials can write in between. A negative size begins a full merge.
        pages, merged = -_BATCH, True
        while merged:
            before = connection.connection.total_changes
            cursor.execute("INSERT INTO traces_words(traces_words, rank) VALUES ('merge', %s)", [pages])
            pages, merged = _BATCH, connection.connection.total_changes - before > 1
        if not connection.in_atomic_block:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
