"""A comparison as the terminal shows it."""

from collections import defaultdict

from rich.console import Console
from rich.table import Column
from rich.text import Text

from evalweb.cli.common import plain
from evalweb.cli.report import dashboard_link, one_line, print_table, table
from evalweb.core import formats
from evalweb.reports import comparison_wording as wording
from evalweb.reports.columns import COLUMNS
from evalweb.reports.comparison import CompareOptions, Comparison
from evalweb.stats.verdicts import points

_STYLES = {"better": "bold green", "worse": "bold red", "fixed": "green", "broken": "red"}
_LONGEST_SETTING = 80


def print_comparison(found: Comparison, options: CompareOptions, console: Console) -> None:
    for name, side in (("A", found.a), ("B", found.b)):
        about = filter(
            None, [side.name, "scripted model" if side.scripted else side.model, _short(side.note)]
        )
        console.print(Text.assemble((f"{name}  ", "bold"), plain(" · ".join(about)), (f"  {side.id}", "dim")))
    verdict = found.verdict
    console.print(f"\n{verdict.reading}", style=_STYLES.get(verdict.call, "bold"))
    if found.tasks:
        how = f"{'Exact' if verdict.exact else 'Sampled'} {verdict.test} test"
        console.print(f"{how} on {formats.count(len(found.tasks), 'paired task')}.", style="dim")
    for line in verdict.to_tell:
        console.print(line)
    for line in found.caveats:
        console.print(plain(line), style="yellow")
    _print_tasks(found, console)
    if found.tasks:
        _print_columns(found, console)
    _print_differences(found, console)
    console.print(f"\nOn a page: {dashboard_link(found.address(options))}")


def _print_tasks(found: Comparison, console: Console) -> None:
    numbers = (Column(heading, justify="right") for heading in ("A", "B", "points"))
    rows = table(Column("task", overflow="fold"), *numbers, "")
    for task in found.tasks:
        if task.difference:
            move = Text(task.move or "", _STYLES.get(task.move or "", "dim"))
            rows.add_row(plain(task.name), str(task.a), str(task.b), points(task.difference), move)
    console.print()
    if rows.row_count:
        print_table(rows, console)
    if same := len(found.tasks) - rows.row_count:
        console.print(f"{formats.count(same, 'task')} did not change.", style="dim")
    left_out = defaultdict(list)
    for task in found.not_paired:
        left_out[task.left_out].append(task.name)
    for why, names in left_out.items():
        console.print(plain(f"Left out, {why}: {', '.join(names)}"), style="yellow")


def _print_columns(found: Comparison, console: Console) -> None:
    # A row for each, since ten columns do not fit a terminal.
    rows = table("", Column("A", justify="right"), Column("B", justify="right"), "")
    rows.add_row("pass@1", formats.percent(found.a.pass_at_1), formats.percent(found.b.pass_at_1))
    for column in COLUMNS:
        shown = (side.columns[column.key].shown for side in (found.a, found.b))
        rows.add_row(column.heading.lower(), *shown, Text("a trial" if column.amount else "", "dim"))
    if score := found.score:
        rows.add_row("score", formats.percent(score.a), formats.percent(score.b), style="bold")
    console.print()
    print_table(rows, console)
    if score:
        console.print(wording.weights_in_words(score), style="dim")
    console.print(f"\n{found.cost_reading}")


def _print_differences(found: Comparison, console: Console) -> None:
    lines = [
        f"{each.name}: {_short(each.before)} → {_short(each.after)}" for each in wording.differing(found)
    ]
    lines += [f"{file.path}: {file.change}" for file in found.harness.files]
    console.print(
        "\nWhat differs" if lines else "\nNothing differs in how the two were set up.", style="bold"
    )
    for line in lines:
        console.print(plain(f"  {line}"))


def _short(text: str) -> str:
    return one_line(text, _LONGEST_SETTING)
