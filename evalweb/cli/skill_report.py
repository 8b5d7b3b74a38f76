"""A skill run as the terminal shows it."""

from rich.console import Console
from rich.table import Column
from rich.text import Text

from evalweb.cli.common import plain
from evalweb.cli.report import STYLES, dashboard_link, one_line, print_table, table
from evalweb.core import formats
from evalweb.reports.wording import SYMBOLS
from evalweb.skills import wording
from evalweb.skills.models import SkillRun
from evalweb.skills.results import SkillReport, SkillRow

_LONGEST_PROMPT = 70


def print_skill_report(report: SkillReport, console: Console) -> None:
    last = report.arms[-1]
    about = [report.skill, last.agent, "scripted model" if last.scripted else last.model]
    about += [f"beside {formats.some_of(last.siblings)}"] if last.siblings else []
    console.print(
        Text.assemble("\n", (plain(" · ".join(filter(None, about))), "bold"), (f"  {report.id}\n", "dim"))
    )
    if report.kind == SkillRun.Kind.TRIGGER:
        _print_prompts(report, console)
    else:
        _print_tasks(report, console)
    if lines := wording.verdict(report):
        console.print(plain(f"\n{lines[0]}"), style="bold")
        console.print(plain("\n".join(lines[1:])))
    if errors := wording.errors(report):
        console.print(plain(f"\n{errors}"), style="yellow")
    console.print(f"\nOn a page: {dashboard_link(SkillRun(pk=report.id).get_absolute_url())}")


def _print_prompts(report: SkillReport, console: Console) -> None:
    names = [name for name, _ in report.sides]
    rows = table(
        "should", Column("prompt", overflow="fold"), *(f"{name} loaded".strip() for name in names), ""
    )
    for sides in report.grid:
        taken = (
            f"{f'{side}: ' if side else ''}taken by {name} ({times})"
            for side, row in zip(names, sides, strict=True)
            for name, times in row.taken_by.items()
        )
        cells = (Text.assemble(_symbols(row), f" {row.loaded}/{row.graded}") for row in sides)
        should = "load" if sides[0].should_load else "not"
        rows.add_row(should, _line(sides[0].prompt), *cells, Text(plain(", ".join(taken)), "yellow"))
    print_table(rows, console)
    console.print(
        f"{SYMBOLS['pass']} right  {SYMBOLS['fail']} wrong  {SYMBOLS['error']} error\n", style="dim"
    )
    figures = table("", *(heading for name in names for heading in (Column(name, justify="right"), "")))
    figures.show_header = len(names) > 1
    for sides_of_figure in zip(*map(wording.figures, report.arms), strict=True):
        shown = (
            cell for _, value, basis in sides_of_figure for cell in (Text(value, "bold"), Text(basis, "dim"))
        )
        figures.add_row(sides_of_figure[0][0], *shown)
    print_table(figures, console)


def _print_tasks(report: SkillReport, console: Console) -> None:
    rows = table(Column("task", overflow="fold"), "without", "with", "invoked in each trial")
    for bare, skilled in report.grid:
        invoked = ({True: "yes", False: "no", None: formats.DASH}[run.loaded] for run in skilled.runs)
        rows.add_row(plain(bare.task), _symbols(bare), _symbols(skilled), " ".join(invoked))
    print_table(rows, console)
    judged = table(
        Column("rubric", overflow="fold"), Column("criterion", overflow="fold"), "met without", "met with"
    )
    for sides in report.grid:
        graded = [[run.rubric for run in row.runs if run.rubric] for row in sides]
        for place, grade in enumerate(next((rubric for side in graded for rubric in side), [])):
            met = (
                f"{sum(each[place].met for each in side)}/{len(side)}" if side else formats.DASH
                for side in graded
            )
            judged.add_row("" if place else plain(sides[0].task), _line(grade.criterion), *met)
    if judged.row_count:
        console.print()
        print_table(judged, console)
    if report.comparison:
        figures = table("", "without", "with")
        for name, values in wording.outcomes(report.comparison):
            figures.add_row(name, *values)
        console.print()
        print_table(figures, console)


def _symbols(row: SkillRow) -> Text:
    return Text.assemble(*((SYMBOLS[run.state], STYLES[run.state]) for run in row.runs))


def _line(text: str) -> str:
    return one_line(text, _LONGEST_PROMPT)
