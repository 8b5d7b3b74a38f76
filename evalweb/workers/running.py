"""Runs a worker until it is told to stop."""

import signal
import threading
import time
from collections.abc import Callable

from evalweb.core import formats, upgrading
from evalweb.core.startup import applied_migrations
from evalweb.experiments.abilities import lack_of, this_machine_has
from evalweb.jobs import broker
from evalweb.jobs.crew import Crew
from evalweb.jobs.heartbeat import every
from runners.failures import InputError

_GIVING_UP_S = 15
_SCHEMA_CHECK_S = 2


def new_crew(places: int) -> Crew:
    return Crew(places, lack_of=lack_of, has=this_machine_has)


def run_worker(places: int, say: Callable[[str], None]) -> None:
    """The first SIGTERM or Ctrl-C lets the running jobs finish. The second hands them to other workers."""
    crew, signals, refusals = new_crew(places), list[int](), list[InputError]()

    def check_schema() -> None:
        try:
            upgrading.refuse_newer(applied_migrations(), "The database")
        except InputError as error:
            refusals.append(error)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: signals.append(received))
    broker.listen(crew)
    working = threading.Thread(target=crew.work, daemon=True)
    working.start()
    with every(_SCHEMA_CHECK_S, check_schema):
        while working.is_alive() and not (signals or refusals):
            working.join(0.1)
    crew.stop()
    if crew.running:
        say(f"Stopping once {formats.count(crew.running, 'job')} can end. Ctrl-C again hands them back now.")
    while working.is_alive() and len(signals) < 2:
        working.join(0.1)
    deadline = time.monotonic() + _GIVING_UP_S
    while working.is_alive() and time.monotonic() < deadline:
        crew.give_up()
        working.join(0.1)
    if refusals:
        raise refusals[0]
