"""Higher apps say here what their jobs do. Functions are named by path, so they load only when needed."""

import logging
from contextlib import suppress

from django.db import Error, connection
from django.utils.module_loading import import_string

from evalweb.core import outages
from evalweb.core.faults import log_fault
from evalweb.jobs.queue import LEASE_S, Claim, Overtaken

logger = logging.getLogger(__name__)

_handlers: dict[str, str] = {}
_sweepers: list[str] = []


def register_handler(kind: str, function: str) -> None:
    """It gets a Claim, and finishes or releases it in the transaction that stores its result."""
    _handlers[kind] = function


def register_sweeper(function: str) -> None:
    """It is called every few seconds, to deal with work whose worker has died."""
    _sweepers.append(function)


def handle(claim: Claim) -> None:
    try:
        with outages.patience():
            import_string(_handlers[claim.job.kind])(claim)
    except Overtaken:
        return
    except Exception as error:
        if not claim.spoiled(error):
            log_fault(logger, f"{claim.job} broke off; it will be taken back as lost")
        connection.close()
        claim.held_until = 0
        # Failing that, the lease has run out by itself.
        with suppress(Error), outages.patience(LEASE_S):
            outages.patiently(lambda: claim.row.update(lease_until=0))
        sweep()


def sweep() -> None:
    for function in _sweepers:
        try:
            outages.if_possible(import_string(function))
        except Exception:
            log_fault(logger, f"{function} failed")
            connection.close()
