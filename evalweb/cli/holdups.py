"""Says why work waits, while a command stays with it."""

import time
from collections.abc import Mapping

from rich.console import Console

from evalweb.cli.common import plain
from evalweb.jobs.holdups import holdups
from evalweb.jobs.models import Batch

_LOOK_EVERY_S = 1.0


class Teller:
    """Each holdup is told when it begins, and not again while it lasts."""

    def __init__(self, labels: Mapping[int, str], console: Console) -> None:
        """`labels` has the id of each batch, with what tells it from the others."""
        self._labels, self._console = labels, console
        self._told: set[str] = set()
        self._once: set[str] = set()
        self._next_look = 0.0

    def update(self) -> None:
        if time.monotonic() < self._next_look:
            return
        self._next_look, lasting = time.monotonic() + _LOOK_EVERY_S, set[str]()
        for batch, found in holdups(list(Batch.objects.filter(pk__in=self._labels).order_by("pk"))).items():
            for holdup in found:
                label = self._labels[batch] if holdup.lacks or holdup.kind == "rate_limit" else ""
                title = f"{label}: {holdup.title}" if label else holdup.title
                lacks = [f"  {lack}".replace("\n", "\n    ") for lack in holdup.lacks]
                if (key := repr([title, lacks])) not in self._told | lasting:
                    said = plain("\n".join([f"{title} {holdup.text}", *lacks]))
                    self._console.print(said, style="dim" if holdup.kind == "workers_busy" else "yellow")
                lasting.add(key)
                # Places come free all the time, so once is enough.
                if holdup.kind == "workers_busy":
                    self._once.add(key)
        self._told = lasting | self._once
