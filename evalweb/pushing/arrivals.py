"""Traces come ahead of their experiment, a little in each transaction, and stay unseen until it lands."""

from collections.abc import Collection, Mapping
from datetime import timedelta

from django.contrib.auth.hashers import make_password
from django.db import IntegrityError, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from evalweb.accounts.models import User
from evalweb.accounts.people import NOBODY
from evalweb.blobs import holding, references, store
from evalweb.core.batches import in_batches
from evalweb.pushing.documents import Again, Conflict
from evalweb.pushing.holdings import claim_blobs
from evalweb.pushing.models import Arrival, Part, Upload
from evalweb.pushing.parcels import Reader, damaged
from evalweb.pushing.rows import Row, Rows, insert
from evalweb.pushing.tables import ABSENT
from evalweb.traces.indexing import passages
from evalweb.traces.models import Event, Passage, Trace

KEPT_FOR = timedelta(days=2)


def missing_traces(user: User, offered: Mapping[str, int]) -> dict[str, int]:
    """How many events are here of each trace that is not whole."""
    own = Arrival.objects.filter(user=user, trace__in=offered)
    # It was purged or imported again since a push was cut off.
    if changed := [each.pk for each in own if each.events != offered[each.pk]]:
        _discard(own.filter(pk__in=changed))
    here = dict(Trace.objects.filter(pk__in=offered).values_list("pk", "last_seq"))
    partial = set(own.filter(trace__last_seq__lt=F("events")).values_list("pk", flat=True))
    return {pk: here.get(pk, 0) for pk in offered if pk in partial or pk not in here}


def take_traces(user: User, parcel: Reader) -> None:
    """Each trace is followed by a stretch of its events."""
    rows = Rows(parcel)
    unusable = {"is_active": False, "password": make_password(None)}
    nobody = User.objects.get_or_create(username=NOBODY, defaults=unusable)[0]
    while not rows.ended:
        trace = _begin(user, rows.one(Trace), nobody)
        for batch in rows.batches(Event):
            with holding.kept():
                _append(user, trace, batch)


def publish_traces(user: User, ids: Collection[str]) -> None:
    """In the transaction that lands their attempts."""
    whole = Arrival.objects.filter(user=user, trace__in=ids, trace__last_seq=F("events"))
    if lacking := set(ids) - set(whole.select_for_update(of=["self"]).values_list("pk", flat=True)):
        pk = min(lacking)
        if Trace.objects.filter(pk=pk).exists() and not Arrival.objects.filter(pk=pk, user=user).exists():
            raise Conflict(f"The trace {pk} is someone else's, or another experiment's, on this server.")
        raise Again(f"The trace {pk} has not been sent whole.")
    Trace.objects.filter(pk__in=ids).update(private_to=None)
    Arrival.objects.filter(pk__in=ids).delete()


def clear_abandoned() -> None:
    """What pushes left that nobody repeated."""
    long_ago = timezone.now() - KEPT_FOR
    Part.objects.filter(at__lt=long_ago).delete()
    _discard(Arrival.objects.filter(at__lt=long_ago))


def abandoned_blobs() -> list[str]:
    """Those that were sent long ago, or are gone, and that no row names. It reads every row that could."""
    long_ago = timezone.now() - KEPT_FOR
    unnamed = set(Upload.objects.filter(public=False).values_list("digest", flat=True))
    unnamed.difference_update(references.blobs_in_use() if unnamed else ())
    return [each for each in unnamed if not (entry := store.find(each)) or entry.written_at < long_ago]


def _discard(arrivals: QuerySet[Arrival]) -> None:
    for pk in list(arrivals.values_list("pk", flat=True)):
        with transaction.atomic():
            if arrivals.select_for_update().filter(pk=pk).first():
                Event.objects.filter(trace=pk).only("pk").delete()
                Trace.objects.filter(pk=pk).delete()


def _begin(user: User, row: Row, nobody: User) -> str:
    trace = Trace(**row.values | {"last_seq": 0}, private_to=nobody)
    # These tie it to an import or a captured session of the store that it came from.
    trace.source = {key: value for key, value in trace.source.items() if key not in ("events", "captured")}
    if not Trace.objects.filter(pk=trace.pk).exists():
        try:
            with transaction.atomic():
                insert(Trace, [trace])
                Arrival.objects.create(trace=trace, user=user, events=row.values["last_seq"])
        except IntegrityError:
            pass  # Another push of the same experiment was quicker.
    return trace.pk


@transaction.atomic
def _append(user: User, trace_id: str, batch: list[Row]) -> None:
    if not (arrival := Arrival.objects.select_for_update().filter(pk=trace_id, user=user).first()):
        return  # It has landed meanwhile or is someone else's, as landing will find.
    last_seq = Trace.objects.values_list("last_seq", flat=True).get(pk=trace_id)
    new = [row.values for row in batch if row.values["seq"] > last_seq]
    expected = range(last_seq + 1, arrival.events + 1)[: len(new)]
    if [(each["trace"], each["seq"]) for each in new] != [(trace_id, seq) for seq in expected]:
        raise Again(f"The events of {trace_id} do not follow those that are here.")
    events = [Event(**{k: v for k, v in each.items() if k != "trace"}, trace_id=trace_id) for each in new]
    claim_blobs(user, (event.blob for event in events if event.blob), publish=False)
    for event in events:
        event.blob = "" if event.blob == ABSENT else event.blob
        try:
            fits = event.preview().kind == event.kind and (not event.blob or event.whole().kind == event.kind)
        except (ValueError, RecursionError):
            fits = False
        if not fits:
            raise damaged(f"event {event.seq} of {trace_id} cannot be read")
    insert(Event, events)
    for some in in_batches(events, 50):
        # An event's blob can be large, so not all of their text is held at once.
        Passage.objects.bulk_create(passages(some))
    Trace.objects.filter(pk=trace_id).update(last_seq=last_seq + len(events))
