"""Finding stored tasks and suites."""

from collections.abc import Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path

from django.db.models import QuerySet

from evalweb.catalog.importing import import_folders, refresh, suites_of
from evalweb.catalog.layout import nearest_evals_folder, suite_folders
from evalweb.catalog.models import Suite, Tag, Task
from evalweb.core.storable import storable
from runners.failures import InputError
from runners.textfiles import typed_path


def filter_tasks(
    *, status: str | None = None, tags: Sequence[str] = (), suite: Suite | str | None = None
) -> QuerySet[Task]:
    """A task needs any one of the tags. A suite is a row or a name."""
    tasks = Task.objects.filter(removed=False)
    if status:
        if status not in Task.Status.values:
            raise InputError(f'There is no status "{status}". Choose from: {", ".join(Task.Status.values)}.')
        tasks = tasks.filter(status=status)
    if tags:
        tasks = tasks.filter(pk__in=Tag.objects.filter(name__in=storable(tags)).values("task"))
    if suite:
        tasks = (
            tasks.filter(suite=suite)
            if isinstance(suite, Suite)
            else tasks.filter(suite__name=storable(suite))
        )
    ordered = tasks.order_by("suite__project__name", "suite__name", "name")
    return ordered.select_related("suite__project", "current__task").prefetch_related("tags")


def pick_tasks(tasks: Sequence[Task], references: Sequence[str]) -> list[Task]:
    """Those named by a name, a name pattern, an id, a unique prefix of one, or `latest`."""
    picked = {task for reference in references for task in _matching(tasks, reference)}
    return [task for task in tasks if task in picked]


def find_task(reference: str) -> Task:
    """The one task that a name, SUITE/NAME or an id means."""
    tasks = list(filter_tasks())
    found = [each for each in tasks if reference == f"{each.suite}/{each}"] or pick_tasks(tasks, [reference])
    if len(found) > 1:
        listed = "".join(f"\n  {each.pk}  {each.suite}/{each}" for each in found[:10])
        raise InputError(f'"{reference}" matches more than one task. Name one of:{listed}')
    return found[0]


def _matching(tasks: Sequence[Task], reference: str) -> list[Task]:
    for fits in (lambda name: name == reference, lambda name: fnmatchcase(name, reference)):
        if named := [task for task in tasks if fits(task.name)]:
            return named
    if reference == "latest" and tasks:
        return [max(tasks, key=lambda task: task.pk)]
    by_id = [task for task in tasks if reference and task.pk.startswith(reference)]
    if len(by_id) > 1:
        listed = "".join(f"\n  {task.pk}  {task}" for task in by_id[:10])
        raise InputError(f'"{reference}" matches more than one task. Give more of the id:{listed}')
    if not by_id:
        hint = _did_you_mean(reference, [task.name for task in tasks]) or "`evalweb list` shows them."
        raise InputError(f'There is no task "{reference}" here. {hint}')
    return by_id


def find_suites(reference: str) -> list[Suite]:
    """A suite under `evals/`, a folder, or a stored suite by `name` or `project/name`; read afresh."""
    evals = nearest_evals_folder(Path.cwd())
    local = {folder.name: folder for folder in suite_folders(evals)} if evals else {}
    if reference in local:
        return suites_of(import_folders([local[reference]]))
    every = list(Suite.objects.select_related("project"))
    stored = [suite for suite in every if reference in (suite.name, f"{suite.project}/{suite.name}")]
    # An imported run's suite has no tasks, and must not hide one of the same name that has.
    stored = [suite for suite in stored if suite.tasks.exists()] or stored
    folder = typed_path(reference)
    # A source folder that happens to share a stored suite's name is not that suite.
    if (folder / "suite.toml").exists() or (folder.exists() and not stored):
        return suites_of(import_folders([folder]))
    if len(stored) > 1:
        listed = "".join(f"\n  {suite.project}/{suite.name}" for suite in stored)
        raise InputError(f'More than one project has a suite "{reference}". Name one of:{listed}')
    if not stored:
        hint = _did_you_mean(reference, [*local, *(suite.name for suite in every)])
        raise InputError(
            f'There is no suite or folder "{reference}". {hint or "Suites live in evals/<name>/."}'
        )
    return [refresh(stored[0])]


def _did_you_mean(given: str, known: Sequence[str]) -> str:
    return "".join(f'Did you mean "{nearest}"?' for nearest in get_close_matches(given, known, n=1))
