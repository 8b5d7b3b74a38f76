"""Brings folders of tasks into the store: all of them, or none."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from django.db import transaction
from django.db.models import OuterRef, Subquery

from evalweb.catalog.contents import current_solution_tree, solution_tree
from evalweb.catalog.files import read_folder
from evalweb.catalog.models import Project, Solution, Suite, Tag, Task, TaskVersion
from evalweb.catalog.specs import LABEL_KEYS, PROBLEM_KEYS
from evalweb.catalog.task_files import SuiteFiles, TaskFiles
from evalweb.core.storable import storable
from runners.complaints import read_all
from runners.failures import InputError
from runners.textfiles import shown


@dataclass(frozen=True)
class Imported:
    task: Task
    change: Literal["new", "changed", "unchanged"]


def digest(*content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


def import_folders(folders: Iterable[Path]) -> list[Imported]:
    try:
        suites = [
            suite for found in read_all(partial(read_folder, each) for each in folders) for suite in found
        ]
        _refuse_shared_names(suites)
    except InputError as error:
        raise InputError(f"{error}\nNothing was imported.") from None
    with transaction.atomic():
        return [imported for suite in suites for imported in save_suite(suite)]


def suites_of(imported: Iterable[Imported]) -> list[Suite]:
    return list({each.task.suite_id: each.task.suite for each in imported}.values())


def refresh(suite: Suite) -> Suite:
    """The suite as its folder has it now, where this machine has that folder."""
    if suite.folder and Path(suite.folder).is_dir():
        return suites_of(import_folders([Path(suite.folder)]))[0]
    return suite


def _refuse_shared_names(suites: list[SuiteFiles]) -> None:
    owners: dict[tuple[str, ...], Path] = {}
    for suite in suites:
        named = [((suite.project, suite.name), suite.folder)] if suite.folder else []
        for key, folder in [*named, *(((suite.project, suite.name, t.name), t.folder) for t in suite.tasks)]:
            if owners.setdefault(key, folder) != folder:
                raise InputError(
                    f'{shown(folder)} and {shown(owners[key])} are both named "{key[-1]}". '
                    'Give one of them another "name".'
                )


def save_suite(files: SuiteFiles) -> list[Imported]:
    project, _ = Project.objects.get_or_create(name=files.project)
    # This locks the suite's row, so two imports of one suite take turns.
    suite, _ = Suite.objects.update_or_create(
        project=project,
        name=files.name,
        defaults={
            "settings": files.spec.model_dump(mode="json", exclude_defaults=True),
            "folder": storable(str(files.folder or "")),
        },
    )
    if files.whole:
        suite.tasks.exclude(name__in=[task.name for task in files.tasks]).update(removed=True)
    if files.spec.cases:
        return _save_cases(suite, files.tasks)
    return [save_task(suite, task) for task in files.tasks]


def _save_cases(suite: Suite, cases: list[TaskFiles]) -> list[Imported]:
    """There may be thousands, and every run reads them again: only a changed one costs queries of its own."""
    rows = suite.tasks.select_related("current").prefetch_related("tags")
    stored: dict[str, Task] = {task.name: task for task in rows.annotate(solution=current_solution_tree())}
    added = _add_tasks(suite, [files for files in cases if files.name not in stored])

    def imported(files: TaskFiles) -> Imported:
        if files.name in added:
            return Imported(added[files.name], "new")
        task = stored[files.name]
        unchanged = (
            task.current
            and task.current.digest == _version_fields(files)["digest"]
            and vars(task)["solution"] == files.solution
            and {tag.name for tag in task.tags.all()} == _tags(suite, files)
            and all(getattr(task, name) == value for name, value in _task_fields(files).items())
        )
        return Imported(task, "unchanged") if unchanged else save_task(suite, files)

    return [imported(files) for files in cases]


def _add_tasks(suite: Suite, new: list[TaskFiles]) -> dict[str, Task]:
    tasks = {files.name: Task(suite=suite, name=files.name, **_task_fields(files)) for files in new}
    Task.objects.bulk_create(tasks.values())
    versions = [TaskVersion(task=tasks[files.name], **_version_fields(files)) for files in new]
    for version in TaskVersion.objects.bulk_create(versions):
        version.task.current = version
    only = TaskVersion.objects.filter(task=OuterRef("pk")).values("pk")[:1]
    suite.tasks.filter(current=None).update(current=Subquery(only))
    Solution.objects.bulk_create(
        Solution(version=tasks[each.name].current, tree=each.solution) for each in new
    )
    Tag.objects.bulk_create(
        Tag(task=tasks[each.name], name=tag) for each in new for tag in _tags(suite, each)
    )
    return tasks


def save_task(suite: Suite, files: TaskFiles) -> Imported:
    task, is_new = suite.tasks.get_or_create(name=files.name)
    fields = _version_fields(files)
    version, _ = task.versions.get_or_create(digest=fields["digest"], defaults=fields)
    changed = task.current_id != version.pk
    if new_solution := solution_tree(version) != files.solution:
        version.solutions.create(tree=files.solution)
    if changed or new_solution:
        task.current, task.status = version, Task.Status.DRAFT
    vars(task).update(_task_fields(files))
    task.save()
    tags = _tags(suite, files)
    task.tags.exclude(name__in=tags).delete()
    Tag.objects.bulk_create([Tag(task=task, name=name) for name in tags], ignore_conflicts=True)
    return Imported(task, "new" if is_new else "changed" if changed else "unchanged")


def _task_fields(files: TaskFiles) -> dict[str, Any]:
    return {
        "work_class": files.spec.work_class or "",
        "folder": storable(str(files.folder)),
        "removed": False,
        "origins": storable(files.origins),
        "from_project": files.from_project,
        "own_files": files.own_files or {},
    }


def _tags(suite: Suite, files: TaskFiles) -> set[str]:
    return {*files.spec.tags, *([f"suite:{suite.name}"] if suite.folder else [])}


def version_digests(
    instruction: str, settings: dict[str, Any], start_tree: str, hidden_tests: str, build_context: str
) -> dict[str, Any]:
    asked = {key: value for key, value in settings.items() if key in PROBLEM_KEYS}
    asked |= {"build_context": build_context} if build_context else {}
    rules = {key: value for key, value in settings.items() if key not in PROBLEM_KEYS}
    problem, grading = digest(instruction, start_tree, asked), digest(hidden_tests, rules)
    return {"digest": digest(problem, grading), "problem_digest": problem, "grading_digest": grading}


def _version_fields(files: TaskFiles) -> dict[str, Any]:
    # Without defaults, so that a key added by a later release renames no version.
    settings = files.spec.model_dump(mode="json", exclude_defaults=True, exclude=set(LABEL_KEYS))
    trees = (files.start_tree, files.hidden_tests, files.build_context)
    return version_digests(files.instruction, settings, *trees) | {
        "instruction": files.instruction,
        "settings": settings,
        "start_tree": files.start_tree,
        "start_commit": files.start_commit,
        "hidden_tests": files.hidden_tests,
        "build_context": files.build_context,
    }
