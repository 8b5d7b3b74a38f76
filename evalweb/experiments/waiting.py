"""Waits for experiments to end, wherever their trials run."""

import time
from collections.abc import Callable, Sequence

from evalweb.core import outages
from evalweb.core.statements import Select
from evalweb.experiments import control
from evalweb.experiments.models import Experiment
from evalweb.experiments.recovery import recover
from evalweb.jobs.threads import wait_for_pools

_POLL_S = 0.1
_POLLS_BETWEEN_SWEEPS = 20
_ACTIVE = Select(lambda pk: Experiment.objects.filter(pk=pk, status__in=Experiment.ACTIVE).only("pk"))


def wait(experiments: Sequence[Experiment], on_poll: Callable[[], None] = lambda: None) -> None:
    """Ctrl-C stops them for `resume`, and is raised again once that is on record."""
    try:
        with outages.patience():
            until_ended(experiments, on_poll)
    except BaseException:
        for experiment in experiments:
            control.interrupt(experiment)
        until_ended(experiments, timeout_s=15)
        raise
    wait_for_pools(1)


@outages.interruptible()
def until_ended(
    experiments: Sequence[Experiment],
    on_poll: Callable[[], None] = lambda: None,
    timeout_s: float = float("inf"),
) -> None:
    def any_is_active() -> bool:
        return any(_ACTIVE.count(each.pk) for each in experiments)

    deadline, polls = time.monotonic() + timeout_s, 0
    while outages.patiently(any_is_active) and time.monotonic() < deadline:
        outages.if_possible(on_poll)
        time.sleep(_POLL_S)
        polls += 1
        if polls % _POLLS_BETWEEN_SWEEPS == 0:
            outages.if_possible(recover)
    outages.patiently(on_poll)
    for experiment in experiments:
        outages.patiently(experiment.refresh_from_db)
