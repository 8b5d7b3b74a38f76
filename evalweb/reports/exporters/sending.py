"""Queues finished trials, and sends them on a thread for each destination, so that no trial waits."""

import atexit
import logging
import threading
import time
from collections import deque
from contextlib import suppress
from importlib.util import find_spec

from django.conf import settings
from django.db import connection

from evalweb.core import extras, outages
from evalweb.core.formats import count
from evalweb.experiments.models import Experiment, Trial
from evalweb.reports.exporters.destinations import SWITCH, Destination, merged, read_destinations
from runners import config
from runners.exporter_keys import exporter_secrets
from runners.redaction import Redactor

logger = logging.getLogger(__name__)

FLUSH_S, FLUSH_WHILE_FAILING_S = 8.0, 2.0
_MOST_WAITING, _TRIALS_PER_ROUND = 10_000, 25
_ENCODER = "opentelemetry.exporter.otlp.proto.common"

_lock = threading.Lock()
_lanes: dict[Destination, "_Lane"] = {}
_warned: set[object] = set()


def usable_destinations() -> list[Destination]:
    """Warns, once, of those that are set and cannot be used."""
    destinations, problems = read_destinations(merged(*config.layers()))
    if destinations and not _installed():
        names = " or ".join(each.name for each in destinations)
        problems.append(
            f"No trial is sent to {names}: OpenTelemetry is not installed. "
            f"Set {SWITCH}=off, or add the otel extra: {extras.install_command('otel')}"
        )
        destinations = []
    for problem in problems:
        _warn_once(problem, problem)
    return destinations


def destinations_in_words(*, worker: bool = False) -> str:
    """Empty if the trials stay here."""
    if settings.EVALWEB_REDIS_URL and not worker:
        return "Each worker exports trials by its own variables, and says where when it starts."
    if places := " and ".join(map(str, usable_destinations())):
        return f"Finished trials are sent to {places}. {SWITCH}=off keeps them here."
    return ""


def on_trial_finished(trial: Trial, experiment: Experiment) -> None:
    for destination in usable_destinations():
        with _lock:
            lane = _lanes.setdefault(destination, _Lane(destination))
        lane.add(trial.pk)


@atexit.register
def flush() -> None:
    """Waits for what is queued, but not for long."""
    began, lanes = time.monotonic(), list(_lanes.values())
    with suppress(KeyboardInterrupt):
        while any(lane.worth_waiting(time.monotonic() - began) for lane in lanes):
            time.sleep(0.02)
    for lane in lanes:
        if unsent := lane.unsent:
            said = f"{lane.destination} was too slow, so {count(unsent, 'trial')} may not have reached it."
            _warn_once(lane.destination, said)


class _Lane:
    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self._waiting: deque[str] = deque(maxlen=_MOST_WAITING)
        self._sending: list[str] = []
        self._running = self._failing = False

    def add(self, trial_id: str) -> None:
        with _lock:
            self._waiting.append(trial_id)
            if not self._running:
                threading.Thread(target=self._work, name="exporter", daemon=True).start()
                self._running = True

    @property
    def unsent(self) -> int:
        with _lock:
            return len(self._waiting) + len(self._sending)

    def worth_waiting(self, waited_s: float) -> bool:
        return self._running and waited_s < (FLUSH_WHILE_FAILING_S if self._failing else FLUSH_S)

    def _take(self) -> bool:
        with _lock:
            self._sending = [
                self._waiting.popleft() for _ in range(min(len(self._waiting), _TRIALS_PER_ROUND))
            ]
            self._running = bool(self._sending)
            return self._running

    def _work(self) -> None:
        redact = Redactor({})
        while self._take():
            try:
                redact = Redactor(exporter_secrets(config.environment()))
                self._send(redact)
                self._failing = False
            except Exception as error:
                why = redact(str(error) or repr(error))[:300]
                said = f"Trials could not be sent to {self.destination} ({why}). Their results stand."
                _warn_once(self.destination, said)
                self._failing = True

    def _send(self, redact: Redactor) -> None:
        from evalweb.reports.exporters import encoding, spans, transport

        try:
            with outages.patience():
                trials = outages.patiently(lambda: [spans.trial_spans(pk, redact) for pk in self._sending])
        finally:
            connection.close()
        for request in encoding.requests_for(self.destination.name, trials):
            transport.deliver(self.destination, request)


def _installed() -> bool:
    try:
        return find_spec(_ENCODER) is not None
    except ImportError:
        return False


def _warn_once(about: object, text: str) -> None:
    with _lock:
        if about in _warned:
            return
        _warned.add(about)
    logger.warning("warning: %s", text)
