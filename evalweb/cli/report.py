"""An experiment, or one trial, as the terminal shows it."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from evalweb.catalog.models import Harness
from evalweb.cli.common import plain
from evalweb.core import formats
from evalweb.core.address import absolute_url, running_server_url
from evalweb.experiments import control
from evalweb.experiments.models import Experiment, Trial
from evalweb.experiments.trial_findings import shown_findings
from evalweb.experiments.trial_reasons import disposition
from evalweb.reports import wording
from evalweb.reports.classes import by_class
from evalweb.reports.conversations import BOUNDARY_HEADINGS, boundaries, boundary_figures
from evalweb.reports.gate import Result, gate
from evalweb.reports.matrix import Matrix
from evalweb.reports.rows import ExperimentRow
from evalweb.reports.summary import summarize
from evalweb.traces.models import Trace

STYLES = {
    "pass": "green",
    "fail": "red",
    "error": "yellow",
    "cancelled": "dim",
    "running": "blue",
    "queued": "dim",
}
RESULT_STYLES = {Result.OK: "green", Result.FAILED: "bold red"}
_MOST_FINDINGS = 10
_MOST_SYMBOLS = 20


def dashboard_link(page: Experiment | Harness | Matrix | Trace | str) -> str:
    link = absolute_url(page if isinstance(page, str) else page.get_absolute_url())
    return link if running_server_url() else f"{link} (once `evalweb serve` is running)"


def table(*columns: str | Column) -> Table:
    return Table(*columns, box=None, pad_edge=False, header_style="dim", show_header=any(columns))


def print_table(rows: Table, console: Console) -> None:
    console.print(rows, soft_wrap=False)


def one_line(text: str, longest: int) -> str:
    line = plain(" ".join(text.split()))
    return line if len(line) <= longest else f"{line[: longest - 1]}…"


def print_report(experiment: Experiment, console: Console) -> None:
    summary, trials = summarize(experiment), wording.trials_by_task(experiment)
    console.print(
        Text.assemble("\n", (plain(wording.title(experiment)), "bold"), (f"  {experiment.pk}\n", "dim"))
    )

    numbers = (Column(heading, justify="right", no_wrap=True) for heading in ("passed", "cost", "time"))
    tasks = table(Column("task", overflow="fold"), "trials", *numbers, Column(style="yellow"))
    for task in summary.tasks:
        states = [state for state, _ in trials[task.name]]
        symbols = Text.assemble(
            *((wording.SYMBOLS[state], STYLES[state]) for state in states[:_MOST_SYMBOLS])
        )
        symbols.append("…" if len(states) > _MOST_SYMBOLS else "")
        remarks = wording.remarks(task, trials[task.name])
        tasks.add_row(plain(task.name), symbols, *wording.task_figures(task), plain(remarks))
    print_table(tasks, console)
    console.print()

    if not experiment.imported_from:
        _print_classes(experiment, console)

    _print_boundaries(experiment, console)

    figures = table("", "", "")
    for name, value, caveat in wording.figures(summary):
        figures.add_row(name, Text(value, style="bold", justify="right"), Text(caveat, style="dim"))
    print_table(figures, console)

    errors = dict(experiment.trials.filter(outcome="error").order_by("pk").values_list("code", "message"))
    for code, message in errors.items():
        console.print(plain(f"\n{code}: {message[:600]}"), style="yellow")
    for line in _findings(experiment)[:_MOST_FINDINGS]:
        console.print(plain(line), style="yellow")
    decided = gate(summary)
    console.print(plain(f"\n{decided.reason}"), style=RESULT_STYLES.get(decided.result, "yellow"))
    if experiment.stop_reason == Experiment.StopReason.BUDGET:
        console.print(f"Finish it: evalweb resume {experiment.pk} --max-cost USD (or --no-budget)")
    elif control.can_retry_errors(experiment):
        console.print(f"Try the errors again: evalweb resume {experiment.pk} --retry-errors")
    elif control.can_resume(experiment):
        console.print(f"Finish it: evalweb resume {experiment.pk}")
    console.print(f"Replay: {dashboard_link(experiment)}")


def _findings(experiment: Experiment) -> list[str]:
    """Each once for a task. Links come first: without a sandbox they lead somewhere."""
    flagged = experiment.trials.exclude(findings=[]).order_by("pk").values_list("task_name", "findings")
    each = sorted(
        ((task, one) for task, found in flagged for one in found), key=lambda f: f[1]["kind"] != "link"
    )
    return list(dict.fromkeys(f"{task}: {shown_findings([one])[0]}" for task, one in each))


def _print_boundaries(experiment: Experiment, console: Console) -> None:
    if figures := boundary_figures(boundaries(experiment)):
        kind, *numbers, _ = BOUNDARY_HEADINGS
        rows = table(kind, *(Column(each, justify="right") for each in numbers), Column(style="yellow"))
        for cells in figures:
            rows.add_row(*map(plain, cells))
        print_table(rows, console)
        console.print()


def _print_classes(experiment: Experiment, console: Console) -> None:
    classes, (first, *others) = by_class(experiment), wording.CLASS_HEADINGS
    rows = table(Column(first, overflow="fold"), *(Column(each, justify="right") for each in others))
    rows.collapse_padding = True
    for cells in wording.class_figures(classes):
        rows.add_row(*map(plain, cells))
    print_table(rows, console)
    console.print(f"{wording.coverage(classes)}\n".lstrip(), style="dim")


def print_matrix(matrix: Matrix, console: Console) -> None:
    console.print(Text.assemble("\n", (plain(str(matrix)), "bold"), (f"  {matrix.id}\n", "dim")))
    models = (Column(plain(model or "its default model"), overflow="fold") for model in matrix.models)
    cells = table(Column("agent", overflow="fold"), *models)
    cells.padding = (0, 2)
    for agent, of_agent in matrix.table:
        cells.add_row(plain(agent), *(_cell(row) if row else Text("not run", "dim") for row in of_agent))
    print_table(cells, console)
    console.print("\npass@1 (95% interval), then cost and time in trials. ~ marks an estimate.", style="dim")
    console.print(plain(matrix.reading))
    console.print(f"Side by side: {dashboard_link(matrix)}")


def _cell(row: ExperimentRow) -> Text:
    rate, usage, errors = row.summary.rate, row.summary.usage, row.counts["errors"]
    cost = formats.DASH
    if usage and usage.cost_usd is not None:
        cost = ("≥ " if row.counts["unpriced"] else "") + formats.dollars(
            usage.cost_usd, usage.cost_estimated
        )
    return Text.assemble(
        (formats.percent(rate.mean), "bold"),
        f" ({formats.interval(rate.interval)})" if rate.interval else "",
        (f" {formats.count(errors, 'error')}" if errors else "", "yellow"),
        (f"\n{cost} · {formats.duration(row.summary.trial_time_s)}", "dim"),
    )


def print_trial(trial: Trial, console: Console) -> None:
    console.print(Text.assemble((plain(str(trial)), "bold"), "  ", (trial.state, STYLES[trial.state])))
    console.print(f"{disposition(trial)} Harness {trial.experiment.harness.label}.", style="dim")
    for done in trial.interventions.all():
        console.print(
            plain(f"{done.get_kind_display()} by {done.by or 'someone'}, {done.at:%Y-%m-%d %H:%M} UTC")
        )
        if done.outcome:
            console.print(plain(f"  to {done.outcome}: {done.why}"))
    for attempt in trial.attempts.select_related("trace"):
        took = (attempt.finished_at - attempt.started_at).total_seconds() if attempt.finished_at else None
        result = " ".join(filter(None, [attempt.outcome or "running", attempt.code]))
        console.print(f"\nAttempt {attempt.number}: {result}, {formats.duration(took)}")
        changed = attempt.changed_files and f"Changed: {', '.join(attempt.changed_files)}"
        verdict = attempt.verdicts.last()
        differs = (
            verdict
            and verdict.outcome not in ("", attempt.outcome)
            and f"The verifier's last word: {verdict.outcome}"
        )
        findings = map(str, shown_findings(verdict.findings if verdict else []))
        for line in filter(
            None, [attempt.message, differs, *findings, changed, f"Replay: {dashboard_link(attempt.trace)}"]
        ):
            console.print(plain(f"  {line}".replace("\n", "\n  ")))
