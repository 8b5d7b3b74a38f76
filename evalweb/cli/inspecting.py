"""Stays with inspections, and shows their progress on stderr."""

from collections.abc import Callable

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from evalweb.cli.common import console, plain
from evalweb.cli.holdups import Teller
from evalweb.core import formats
from evalweb.verifiers import inspections
from evalweb.verifiers.models import Inspection, Observation
from evalweb.verifiers.progress import progress_of
from runners.failures import InfrastructureError


def follow(inspection: Inspection, describe: Callable[[Observation], str] = lambda each: each.state) -> None:
    """Inside `common.command`. Returns once it has finished, with its summary.

    Ctrl-C cancels it and exits 130. One that fails, or is cancelled elsewhere, exits 3.
    """
    told: set[int] = set()
    live = Live(console=console(stderr=True), auto_refresh=False, transient=True)
    holdups = Teller({inspection.batch_id: ""}, live.console)

    def update() -> None:
        holdups.update()
        ended = inspection.observations.filter(status__in=(Observation.Status.DONE, Observation.Status.ERROR))
        for each in ended.filter(pk__in=set(ended.values_list("pk", flat=True)) - told):
            told.add(each.pk)
            line = f"  {each.label}: {describe(each)}  {formats.duration(each.duration_s)}"
            live.console.print(plain(line), style="dim")
        if live.console.is_terminal:
            live.update(_running(inspection, live.console.width - 1), refresh=True)

    with live:
        inspections.wait([inspection], update)
    if not inspection.finished:
        raise InfrastructureError(f"{inspection} did not finish. {inspection.message}")


def _running(inspection: Inspection, width: int) -> Group:
    progress, bar = progress_of(inspection), Table.grid(padding=(0, 1))
    counted = f"{progress.ended}/{progress.total}  Ctrl-C cancels"
    bar.add_row(ProgressBar(progress.total, progress.ended, width=30), counted)
    return Group(bar, *(Text(plain(f"● {label}")[:width], style="dim") for label in progress.running))
