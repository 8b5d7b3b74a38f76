"""Stays with a run: shows its progress, then its report."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from evalweb.cli.common import console, plain, print_json, say
from evalweb.cli.holdups import Teller
from evalweb.cli.report import STYLES, dashboard_link, print_matrix, print_report
from evalweb.cli.skill_report import print_skill_report
from evalweb.core import formats
from evalweb.core.statements import Select
from evalweb.experiments import waiting
from evalweb.experiments.models import Attempt, Experiment, Trial
from evalweb.reports.documents import run_document
from evalweb.reports.markdown import append_summary
from evalweb.reports.matrix import Matrix, cell_name, find_matrix
from evalweb.reports.wording import SYMBOLS
from evalweb.skills.queries import run_of
from evalweb.skills.results import report_of

_MOST_SHOWN_RUNNING = 8
_CHANGED = Select(
    lambda pk, seen: Trial.objects.filter(experiment=pk, revision__gt=seen).order_by("revision")
)


def follow(experiments: Sequence[Experiment], *, summary: Path | None = None, as_json: bool) -> int:
    """Returns the exit status."""
    watch(experiments, {each.pk: cell_name(each) for each in experiments if each.matrix})
    for attempt in (
        Attempt.objects.filter(trial__experiment__in=experiments).exclude(folder="").order_by("pk")
    ):
        say(f"kept {attempt}: {Path(attempt.folder, 'workspace')}")
    document = run_document(experiments)
    if as_json:
        print_json(document.model_dump(mode="json"))
    for experiment in experiments:
        print_report(experiment, console(stderr=as_json))
    for run in dict.fromkeys(filter(None, map(run_of, experiments))):
        print_skill_report(report_of(run), console(stderr=as_json))
    for matrix in _matrices(experiments):
        print_matrix(matrix, console(stderr=as_json))
    if summary:
        append_summary(summary, experiments)
    return 130 if any(experiment.active for experiment in experiments) else document.exit_status


def watch(experiments: Sequence[Experiment], labels: Mapping[str, str]) -> None:
    """Until they end. `labels` tell the trials of one experiment from another's."""
    progress = _Progress(experiments, labels)
    # On Ctrl-C the experiments are stopped, and their report says so.
    with suppress(KeyboardInterrupt), progress.live:
        waiting.wait(experiments, progress.update)


def _matrices(experiments: Sequence[Experiment]) -> list[Matrix]:
    return [find_matrix(each) for each in dict.fromkeys(each.matrix for each in experiments) if each]


class _Progress:
    """A line for each trial that ends or is retried and, on a terminal, what the running ones are doing."""

    def __init__(self, experiments: Sequence[Experiment], labels: Mapping[str, str]) -> None:
        self._trials = Trial.objects.filter(experiment__in=experiments)
        self._revisions = {experiment.pk: experiment.revision for experiment in experiments}
        self._total = self._trials.count()
        self._done: set[str] = set()
        self._retries: dict[str, int] = {}
        self._cells = {experiment: f" · {label}" for experiment, label in labels.items()}
        self.live = Live(console=console(stderr=True), auto_refresh=False, transient=True)
        for experiment in experiments:
            earlier = experiment.trials.filter(revision__lte=experiment.revision).exclude(outcome="")
            self._done |= set(earlier.values_list("pk", flat=True))
            if experiment.active and not experiment.matrix:
                say(f"Watch {experiment.suite.name}: {dashboard_link(experiment)}")
        for matrix in _matrices(experiments):
            if matrix.active:
                say(f"Watch {matrix.first.suite.name}: {dashboard_link(matrix)}")
        named = {each.batch_id: labels.get(each.pk, each.suite.name) for each in experiments}
        self._holdups = Teller(named if len(named) > 1 else dict.fromkeys(named, ""), self.live.console)

    def update(self) -> None:
        self._holdups.update()
        for experiment, seen in self._revisions.items():
            for trial in _CHANGED.all(experiment, seen):
                self._revisions[experiment] = trial.revision
                self._tell(trial)
        if self.live.console.is_terminal:
            self.live.update(self._running(), refresh=True)

    def _name(self, trial: Trial) -> str:
        return f"{trial}{self._cells.get(trial.experiment_id, '')}"

    def _tell(self, trial: Trial) -> None:
        if trial.outcome and trial.pk not in self._done:
            self._done.add(trial.pk)
            counter = f"[{len(self._done):>{len(str(self._total))}}/{self._total}] "
            result = Text(f"{SYMBOLS[trial.outcome]} {trial.outcome}", style=STYLES[trial.outcome])
            details = "  ".join(
                filter(None, [self._name(trial), trial.code, formats.duration(trial.duration_s)])
            )
            if trial.outcome != "cancelled":
                self.live.console.print(Text.assemble((counter, "dim"), result, "  ", plain(details)))
        elif not trial.outcome and len(trial.retried) > self._retries.get(trial.pk, 0):
            self._retries[trial.pk] = len(trial.retried)
            self.live.console.print(
                plain(f"{self._name(trial)}: {trial.retried[-1]}; trying again"), style="yellow"
            )

    def _running(self) -> Group:
        bar = Table.grid(padding=(0, 1))
        done = len(self._done)
        bar.add_row(
            ProgressBar(self._total, done, width=30), f"{done}/{self._total}  Ctrl-C stops, for `resume`"
        )
        running = self._trials.filter(status=Trial.Status.RUNNING).select_related("trace")[
            :_MOST_SHOWN_RUNNING
        ]
        width = self.live.console.width - 1
        lines = (f"● {self._name(trial)}  {trial.trace.activity if trial.trace else ''}" for trial in running)
        return Group(bar, *(Text(plain(line)[:width], style="dim") for line in lines))
