from django.http import HttpRequest
from ninja import Query, Router

from evalweb.core.pagination import Listing, Window
from evalweb.workers.overview import WaitingWork, WorkerDocument, all_workers, waiting_work

router = Router(tags=["workers"])


@router.get("/workers", response=Listing[WorkerDocument])
def list_workers(request: HttpRequest, window: Query[Window]) -> Listing[WorkerDocument]:
    """Each with what it has and what it runs. A process that runs its own work on threads is listed too."""
    return window.listing(all_workers(), list)


@router.get("/workers/waiting", response=Listing[WaitingWork])
def list_waiting_work(request: HttpRequest, window: Query[Window]) -> Listing[WaitingWork]:
    """The experiments and inspections that have jobs queued, and why those wait."""
    return window.listing(waiting_work(), list)
