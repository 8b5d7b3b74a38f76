"""`evalweb validate`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalweb.cli import completion
from evalweb.cli.common import Json, Sandbox, Yes, command, console, plain, print_json, say

if TYPE_CHECKING:
    from rich.console import Console

    from evalweb.catalog.models import Task
    from evalweb.verifiers.models import Observation
    from evalweb.verifiers.validity import ValidationDocument

app = typer.Typer()


@app.command(epilog="Example: evalweb validate fix-lost-cents --mutants 10")
def validate(
    tasks: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TASK",
            autocompletion=completion.tasks,
            help="Names, patterns, ids, folders or suites. Default: all.",
        ),
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only tasks with any of these tags. Repeatable.")
    ] = None,
    k: Annotated[
        int, typer.Option("--k", "-k", metavar="N", min=1, max=100, help="How often the reference must pass.")
    ] = 5,
    mutants: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, max=500, help="Make up to N faulty references; list those that pass."
        ),
    ] = 0,
    strict_coupling: Annotated[
        bool,
        typer.Option("--strict-coupling", help="Fail, not warn, if a test needs a name of the reference's."),
    ] = False,
    keep: Annotated[
        bool, typer.Option("--keep", help="Keep the workspaces, and print where they are.")
    ] = False,
    sandbox: Sandbox = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Check that the reference passes, wrong solutions fail and nothing leaks. No model is called.

    Exits 1 if a task is invalid, and 3 if a broken set-up left one without a verdict.
    """
    with command(as_json):
        from evalweb.cli.inspecting import follow
        from evalweb.core.formats import count
        from evalweb.verifiers.validation import ValidateOptions, sandbox_for, start_validation
        from evalweb.verifiers.validity import document

        options = ValidateOptions(k=k, mutants=mutants, strict_coupling=strict_coupling, sandbox=sandbox)
        chosen, documents = _choose(tasks or [], tag or []), []
        for task in chosen:
            sandbox_for(task, options)
        for number, task in enumerate(chosen, 1):
            say(f"[{number}/{len(chosen)}] Validating {task.name}", style="dim")
            follow(inspection := start_validation(task, options, keep=keep), _describe)
            documents.append(document(inspection))
            _print(documents[-1], console(stderr=as_json))
        words = Counter(map(_word, documents))
        say(f"{count(len(chosen), 'task')}: {', '.join(f'{n} {word}' for word, n in words.items())}.")
        if as_json:
            print_json({"tasks": [each.model_dump(mode="json") for each in documents]})
    raise typer.Exit(1 if words["invalid"] else 0 if all(each.valid for each in documents) else 3)


def _choose(references: list[str], tags: list[str]) -> list["Task"]:
    """As their folders have them now."""
    from evalweb.catalog.editing import reread
    from evalweb.catalog.importing import import_folders, refresh, suites_of
    from evalweb.catalog.layout import nearest_evals_folder
    from evalweb.catalog.queries import filter_tasks, find_suites, pick_tasks
    from evalweb.core.storable import storable
    from runners.failures import InputError
    from runners.textfiles import typed_path

    evals = nearest_evals_folder(Path.cwd())
    local = suites_of(import_folders([evals])) if evals else []
    stored = list(filter_tasks())
    near = [task for task in stored if not local or task.suite in local or not task.suite.folder]

    def named(reference: str) -> list["Task"]:
        for tasks in (near, stored):
            if found := [task for task in tasks if task.name == reference]:
                return found
        if any(reference in (task.suite.name, f"{task.suite.project}/{task.suite}") for task in stored):
            return [task for suite in find_suites(reference) for task in filter_tasks(suite=suite)]
        if reference and typed_path(reference).exists():
            return [each.task for each in import_folders([Path(reference)])]
        return pick_tasks(stored if reference.startswith("tsk_") else near, [reference])

    chosen = dict.fromkeys(task for each in references for task in named(each)) if references else near
    # Rereading a case reads its whole suite, so once is enough.
    local += [refresh(suite) for suite in {task.suite for task in chosen} - {*local} if suite.spec.cases]
    current = filter_tasks().in_bulk([task.pk for task in chosen if task.suite.spec.cases])
    fresh = [current.get(task.pk, task) if task.suite in local else reread(task) for task in chosen]
    if tagged := [task for task in fresh if not tags or task.tags.filter(name__in=storable(tags)).exists()]:
        return tagged
    if chosen:
        raise InputError("No task fits that choice. `evalweb list` shows the tasks and their tags.")
    raise InputError(
        "There is no task to validate. Name a task's folder, or run this beside an evals/ folder."
    )


def _describe(run: "Observation") -> str:
    return {"pass": "passes", "fail": "fails"}.get(run.state, run.state)


def _word(found: "ValidationDocument") -> str:
    if found.stale and found.status != "invalid":
        return "changed meanwhile"
    return "without a verdict" if found.status == "draft" else found.status.value


def _print(found: "ValidationDocument", out: "Console") -> None:
    def line(text: str, style: str | None = None) -> None:
        out.print(plain(text).rstrip().replace("\n", "\n      "), style=style)

    tone = "green" if found.valid else "red" if found.status == "invalid" else "yellow"
    line(f"{found.name} at {found.version[:7]}: {_word(found)}", f"bold {tone}")
    for remarks, symbol, style in [
        (found.passed, "✓", None),
        (found.problems, "✗", "red"),
        (found.warnings, "!", "yellow"),
    ]:
        for remark in remarks:
            line(f"  {symbol} {remark.message}", style)
    for each in found.survivors:
        line(
            f"    {each.path}:{each.line}  {each.change}: {each.before}{each.after and f'  →  {each.after}'}"
        )
    for kept in found.kept:
        line(f"  kept {kept['label']}: {kept['workspace']}", "dim")
    out.print()
