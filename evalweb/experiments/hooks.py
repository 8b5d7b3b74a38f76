"""Higher apps hear of runs and trials here. Functions are named by path, so they load only when needed."""

import logging

from django.db import transaction
from django.utils.module_loading import import_string

from evalweb.core import outages, statements
from evalweb.core.faults import log_fault
from evalweb.experiments.models import Announcement, Experiment, Trial
from evalweb.jobs import clock, queue
from evalweb.jobs.processes import is_alive, this_process

logger = logging.getLogger(__name__)

_hooks: list[str] = []
_launch_hooks: list[str] = []


def register_launch_hook(function: str) -> None:
    """It gets each new experiment, with its trials, in the transaction that makes them."""
    if function not in _launch_hooks:
        _launch_hooks.append(function)


def experiment_created(experiment: Experiment) -> None:
    for function in _launch_hooks:
        import_string(function)(experiment)


def register_trial_hook(function: str) -> None:
    """It gets the trial and its experiment once the result is committed, and so cannot undo it.

    After a crash it may hear of a trial a second time, and in another process.
    """
    if function not in _hooks:
        _hooks.append(function)


def trial_finished(trial: Trial, experiment: Experiment) -> None:
    owed = statements.create(Announcement(trial=trial, **_mine()))
    transaction.on_commit(lambda: outages.if_possible(lambda: _announce(owed, experiment)))


def announce_forgotten() -> None:
    """For the trials whose process died, or lost the database, right after storing their result."""
    for owed in Announcement.objects.select_related("trial__experiment").order_by("pk"):
        unchanged = Announcement.objects.filter(pk=owed.pk, lease_until=owed.lease_until)
        if (owed.lease_until < clock.now() or is_alive(owed.worker) is False) and unchanged.update(**_mine()):
            _announce(owed, owed.trial.experiment)


def _mine() -> dict[str, str | float]:
    return {"worker": this_process(), "lease_until": clock.now() + queue.LEASE_S}


def _announce(owed: Announcement, experiment: Experiment) -> None:
    # One that a person has queued again meanwhile is announced when it ends anew.
    for function in _hooks if owed.trial.outcome else ():
        try:
            import_string(function)(owed.trial, experiment)
        except Exception as error:
            if outages.outage_in(error):
                raise
            log_fault(logger, f"{function} failed after {owed.trial_id}, whose result stands")
    statements.delete(owed)
