"""The server's end of `evalweb push`. A member may push, as a member may import: it runs nothing."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.http import HttpRequest, JsonResponse
from ninja import Query, Router, Status
from pydantic import BaseModel, Field

from evalweb.accounts.permissions import Permission, View, needs
from evalweb.accounts.sessions import signed_in
from evalweb.core.version import __version__
from evalweb.pushing import arrivals, documents, holdings, landing
from evalweb.pushing.documents import Again, Announcement, Conflict, Digest, Offer
from evalweb.pushing.parts import keep_part, whole_parcel
from evalweb.pushing.standing import Subject, standing_of

router = Router(tags=["push"])


class Place(BaseModel):
    parcel: str = Field(pattern="^[0-9a-f]{32}$", description="The same in all of a parcel's requests")
    start: int = Field(0, ge=0, lt=2**53, description="Where in the parcel this request's body belongs")


class LastPlace(Place):
    fingerprint: Digest


def _pushing(view: View) -> View:
    @wraps(view)
    def answering(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        try:
            return view(request, *args, **kwargs)
        except (Conflict, Again) as error:
            return JsonResponse({"detail": str(error)}, status=409 if isinstance(error, Conflict) else 410)

    return needs(Permission.TRIAGE)(cast(View, answering))


def _take(request: HttpRequest, place: Place, take: Callable[..., Any], *more: str) -> Any:
    with whole_parcel(signed_in(request), place.parcel, place.start, request.body) as parcel:
        return take(signed_in(request), parcel, *more)


@router.get("/push", response=documents.Welcome)
@_pushing
def get_welcome(request: HttpRequest) -> documents.Welcome:
    """Shows that the token may push, and in which format."""
    return documents.Welcome(format=documents.FORMAT, version=__version__, user=signed_in(request).username)


@router.get("/push/standing", response=documents.Standing)
def get_standing(request: HttpRequest, subject: Query[Subject]) -> documents.Standing:
    """A suite's quarantines, and the main branch's last result with that agent."""
    return standing_of(subject)


@router.post("/push/announcements", response=documents.Reception)
@_pushing
def announce_push(request: HttpRequest, announced: Announcement) -> documents.Reception:
    return landing.receive(signed_in(request), announced)


@router.post("/push/offers", response=documents.Wanted)
@_pushing
def offer_content(request: HttpRequest, offer: Offer) -> documents.Wanted:
    """Which of these to send."""
    return documents.Wanted(
        blobs=holdings.missing_blobs(signed_in(request), offer.blobs),
        traces=arrivals.missing_traces(signed_in(request), offer.traces),
    )


@router.post("/push/parts", response={204: None})
@_pushing
def push_part(request: HttpRequest, place: Query[Place]) -> Status[None]:
    """The body is a part of a parcel. Its last part goes to the route for what the parcel holds."""
    keep_part(signed_in(request), place.parcel, place.start, request.body)
    return Status(204, None)


@router.post("/push/blobs", response={204: None})
@_pushing
def push_blobs(request: HttpRequest, place: Query[Place]) -> Status[None]:
    return Status(204, _take(request, place, holdings.take_blobs))


@router.post("/push/traces", response={204: None})
@_pushing
def push_traces(request: HttpRequest, place: Query[Place]) -> Status[None]:
    return Status(204, _take(request, place, arrivals.take_traces))


@router.post("/push/experiments", response=documents.Landed)
@_pushing
def push_experiment(request: HttpRequest, place: Query[LastPlace]) -> documents.Landed:
    """Its rows, once its blobs and traces are here. It appears whole, or not at all."""
    return cast(documents.Landed, _take(request, place, landing.land, place.fingerprint))
