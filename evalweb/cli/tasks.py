"""Bringing tasks in, listing them, and writing them out."""

import shlex
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalweb.cli import completion
from evalweb.cli.common import Json, Yes, command, console, plain, print_json, say

if TYPE_CHECKING:
    from evalweb.catalog.models import Task

app = typer.Typer()
_MOST_NAMED = 5


@app.command("import", epilog="Example: evalweb import evals/billing")
def import_(
    folders: Annotated[
        list[Path],
        typer.Argument(
            metavar="DIR", help="A task's folder (ours or Harbor's), a suite's, or a folder of either."
        ),
    ],
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Store task folders, ours or Harbor's. A change makes a new version. One broken file stops all."""
    with command(as_json):
        from evalweb.catalog.importing import import_folders
        from evalweb.cli.report import print_table, table
        from evalweb.core.formats import count
        from evalweb.experiments.harbor import refusal
        from runners.config import environment

        imported = import_folders(folders)
        if as_json:
            print_json({"tasks": [_as_json(each.task) | {"change": each.change} for each in imported]})
            return
        rows = table("task", "suite", "version", "id", "")
        for each in imported:
            task = each.task
            rows.add_row(plain(task.name), plain(task.suite.name), str(task.current), task.pk, each.change)
        print_table(rows, console())
        runnable = []
        for each in imported:
            if each.task.current and (why := refusal(each.task.current, environment())):
                say(f"{each.task} {why} It stays a draft.", style="yellow")
            else:
                runnable.append(each.task)
        changes = ", ".join(
            f"{n} {change}" for change, n in Counter(each.change for each in imported).items()
        )
        say(f"{count(len(imported), 'task')}: {changes}. {_how_to_run(runnable, len(imported))}")


def _how_to_run(runnable: list["Task"], imported: int) -> str:
    if not runnable:
        return "Nothing here can run yet."
    words = ["evalweb", "run", *dict.fromkeys(task.suite.name for task in runnable)]
    if len(runnable) == imported:
        return f"Run {'it' if imported == 1 else 'them'}: {shlex.join(words)}"
    # One task that cannot run stops a run of its whole suite.
    chosen = [word for task in runnable[:_MOST_NAMED] for word in ("--task", task.name)]
    return f"Run {'some' if len(runnable) > _MOST_NAMED else 'those'} that can: {shlex.join(words + chosen)}"


@app.command(epilog="Example: evalweb export fix-rounding -o out/fix-rounding --format harbor")
def export(
    task: Annotated[
        str,
        typer.Argument(
            metavar="TASK", autocompletion=completion.tasks, help="A stored task's name, SUITE/NAME, or id."
        ),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The folder to write.")],
    kind: Annotated[
        str,
        typer.Option(
            "--format", metavar="evalweb|harbor|atif", help="atif: the session that it was made from."
        ),
    ] = "evalweb",
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Replace the task that DIR holds. An agent passes this only once its user approves.",
        ),
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Write a stored task as a folder that stands alone."""
    with command(as_json):
        from evalweb.authoring.exporting import ExportFormat, export_task
        from evalweb.catalog.queries import find_task
        from runners.failures import InputError
        from runners.textfiles import shown

        if not (chosen := ExportFormat.__members__.get(kind.strip().lower())):
            raise InputError(f'There is no format "{kind}". Choose from: {", ".join(ExportFormat)}.')
        found = find_task(task)
        assert found.current
        written = export_task(found.current, output, chosen, force=force)
        for note in written.notes:
            say(note, style="yellow")
        say(f"Wrote version {found.current} of {found} to {shown(written.path)}")
        if as_json:
            where = {"format": chosen, "path": str(written.path), "notes": written.notes}
            print_json({"id": found.pk, "version": found.current.digest} | where)


@app.command("list", epilog="Example: evalweb list --tag suite:billing")
def list_(
    status: Annotated[str | None, typer.Option(metavar="NAME", help="draft, validated or invalid.")] = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only tasks with any of these tags. Repeatable.")
    ] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """List the stored tasks."""
    with command(as_json):
        from evalweb.catalog.queries import filter_tasks
        from evalweb.cli.report import print_table, table

        tasks = list(filter_tasks(status=status, tags=tag or []))
        if as_json:
            print_json({"tasks": [_as_json(task) for task in tasks]})
        elif tasks:
            rows = table("task", "suite", "class", "status", "version", "tags")
            for task in tasks:
                cells = [task.name, f"{task.suite.project}/{task.suite}", task.work_class, task.status]
                rows.add_row(*map(plain, [*cells, str(task.current), ", ".join(map(str, task.tags.all()))]))
            print_table(rows, console())
        elif status or tag:
            say("No stored task fits that filter.")
        else:
            say("No task is stored yet. Try `evalweb import DIR`, or `evalweb run` beside an evals/ folder.")


def _as_json(task: "Task") -> dict[str, Any]:
    from evalweb.catalog.api import TaskDocument

    return TaskDocument.from_orm(task).model_dump(mode="json")
