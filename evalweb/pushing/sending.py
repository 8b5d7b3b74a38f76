"""Pushes an experiment: the blobs that the server lacks, then its traces, and last its rows."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from pydantic import Field

from evalweb.blobs import store
from evalweb.blobs.references import blobs_in, blobs_of_values
from evalweb.core.batches import in_batches
from evalweb.experiments.models import Experiment
from evalweb.pushing import packing
from evalweb.pushing.client import Refused, Server
from evalweb.pushing.documents import MOST_OFFERED, Again, Announcement, Landed, Offer, Reception, Wanted
from evalweb.pushing.parcels import Reader, Writer
from evalweb.pushing.tables import ABSENT, BY_LABEL
from evalweb.traces.models import Event, Trace
from runners.failures import InfrastructureError

# What the server takes in one go, well within a proxy's patience.
PARCEL_BYTES, PARCEL_RECORDS = 4 * 10**6, 2000
_TRIES = 3


class Pushed(Landed):
    id: str
    url: str
    blobs: int = Field(description="How many were sent")
    traces: int
    bytes: int


def push(server: Server, experiment: Experiment) -> list[Pushed]:
    """The last is the experiment's own. Those before it are of experiments that it points to."""
    first = Experiment.objects.filter(pk__in=packing.depended_on(experiment)).order_by("pk")
    pushed = [done for other in first for done in push(server, other) if done.change != "unchanged"]
    sending, tries = _Sending(server, experiment), 0
    while True:
        try:
            return [*pushed, sending.send()]
        except Again as error:
            if (tries := tries + 1) == _TRIES:
                raise InfrastructureError(f"{error} Push again.") from None


class _Outbox(AbstractContextManager["_Outbox"]):
    """Fills parcels for one route, and sends each when it is full."""

    def __init__(self, server: Server, path: str) -> None:
        self._server, self._path = server, path
        self.parcel, self.records = Writer(), 0

    def __exit__(self, failed: object, *_: object) -> None:
        with self.parcel:
            if self.records and not failed:
                self._server.send(self._path, self.parcel.sealed())

    def make_room(self) -> None:
        if self.parcel.size >= PARCEL_BYTES or self.records >= PARCEL_RECORDS:
            with self.parcel:
                self._server.send(self._path, self.parcel.sealed())
            self.parcel, self.records = Writer(), 0

    def add(self, record: list[Any]) -> None:
        self.parcel.line(record)
        self.records += 1


class _Sending:
    def __init__(self, server: Server, experiment: Experiment) -> None:
        self._server, self._experiment = server, experiment
        self._blobs, self._traces, self._bytes_before = 0, 0, server.sent_bytes

    def send(self) -> Pushed:
        server, experiment = self._server, self._experiment
        with Writer() as rows:
            revision = self._revision()
            packing.pack_experiment(experiment, rows)
            if self._revision() != revision:
                raise Again(f"{experiment.pk} changed while it was being read.")
            announced = Announcement(experiment=experiment.pk, fingerprint=rows.fingerprint)
            if server.post("/push/announcements", announced, Reception).unchanged:
                landed = Landed(change="unchanged")
            else:
                lines = Reader(rows.sealed()).lines()
                self._send_blobs(
                    blob
                    for label, _, values in lines
                    for blob in blobs_of_values(BY_LABEL[label].model, values)
                )
                self._send_traces()
                landed = server.deliver(
                    "/push/experiments", rows.sealed(), Landed, fingerprint=rows.fingerprint
                )
        return Pushed(
            **dict(landed),
            id=experiment.pk,
            url=f"{server.url}{experiment.get_absolute_url()}",
            blobs=self._blobs,
            traces=self._traces,
            bytes=server.sent_bytes - self._bytes_before,
        )

    def _revision(self) -> int:
        self._experiment.refresh_from_db()
        if self._experiment.active:
            raise Refused(f"{self._experiment.pk} is still running. Push it once it has ended, or cancel it.")
        return self._experiment.revision

    def _send_blobs(self, digests: Iterable[str]) -> None:
        for batch in in_batches((each for each in digests if each != ABSENT), MOST_OFFERED):
            offered = set(batch)
            wanted = self._server.post("/push/offers", Offer(blobs=sorted(offered)), Wanted)
            with _Outbox(self._server, "/push/blobs") as outbox:
                # A server gets only what it was offered, whatever it asks for.
                for digest in sorted(offered.intersection(wanted.blobs)):
                    outbox.make_room()
                    with store.open_compressed(digest) as packed:
                        outbox.add([digest, packed.seek(0, 2)])
                        packed.seek(0)
                        outbox.parcel.copy(packed)
                    self._blobs += 1

    def _send_traces(self) -> None:
        traces = Trace.objects.filter(attempt__trial__experiment=self._experiment).order_by("pk")
        for batch in in_batches(packing.records(traces), MOST_OFFERED):
            offer = Offer(traces={pk: values["last_seq"] for _, pk, values in batch})
            there = self._server.post("/push/offers", offer, Wanted).traces
            wanted = [header for header in batch if header[1] in there]
            events = Event.objects.filter(trace__in=[pk for _, pk, _ in wanted])
            self._send_blobs(filter(store.exists, blobs_in(events)))
            with _Outbox(self._server, "/push/traces") as outbox:
                for header in wanted:
                    outbox.make_room()
                    outbox.add(header)
                    rest = Event.objects.filter(trace=header[1], seq__gt=there[header[1]]).order_by("seq")
                    for event in packing.records(rest):
                        outbox.make_room()
                        if not outbox.records:
                            outbox.add(header)
                        outbox.add(event)
            self._traces += len(wanted)
