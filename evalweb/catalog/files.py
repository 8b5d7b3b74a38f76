"""Finds suites and tasks in a folder and reads them, without changing a row."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from evalweb.catalog import harbor, triggers
from evalweb.catalog.case_files import read_cases
from evalweb.catalog.cases import case_tasks
from evalweb.catalog.layout import is_suite, subfolders
from evalweb.catalog.layout import nearest_evals_folder as nearest_evals_folder
from evalweb.catalog.layout import suite_folders as suite_folders
from evalweb.catalog.specs import SuiteSpec, TaskSpec
from evalweb.catalog.start_trees import store_folders
from evalweb.catalog.task_files import (
    SuiteFiles,
    TaskFiles,
    as_name,
    is_from_project,
    origins_of,
    read_spec,
    read_task,
    store_start_tree,
)
from evalweb.core.storable import storable
from runners.complaints import read_all, validated
from runners.failures import InputError
from runners.skill_file import TRIGGERS_FILE, Skill
from runners.textfiles import parse_toml, place, read_text, shown, typed_path
from runners.workspace.git import ask

LOOSE_TASKS = "imported"


def read_folder(folder: Path) -> list[SuiteFiles]:
    """A task, a suite, a folder of either, or a repository with `evals/`."""
    folder = typed_path(folder).resolve()
    if folder.name in ("task.json", "suite.toml", harbor.SETTINGS_FILE) and folder.is_file():
        folder = folder.parent
    if not folder.is_dir():
        raise InputError(f"{shown(folder)}: is not a folder. Name a task's folder, or a suite's.")
    if _is_task(folder):
        return [_with_tasks(_suite_around(folder), [folder])]
    if suites := [folder] if is_suite(folder) else suite_folders(folder) or suite_folders(folder / "evals"):
        return list(read_all(partial(_read_suite, suite) for suite in suites))
    if tasks := _task_folders(folder) or _task_folders(folder / "tasks"):
        return [_with_tasks(_suite_around(tasks[0]), tasks)]
    raise InputError(f"{shown(folder)}: holds no task. A task is a folder with task.json and instruction.md.")


def _is_task(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("task.json", "instruction.md", harbor.SETTINGS_FILE))


def _task_folders(folder: Path) -> list[Path]:
    return [each for each in subfolders(folder) if _is_task(each)]


def _suite_around(task: Path) -> SuiteFiles:
    if task.parent.name == "tasks" and is_suite(task.parent.parent):
        return _read_suite_file(task.parent.parent)
    return SuiteFiles(project=_repository_name(task) or "default", name=LOOSE_TASKS)


def _read_suite(folder: Path) -> SuiteFiles:
    suite = _read_suite_file(folder)
    suite.whole = True
    if suite.spec.skill:
        return _read_skill_suite(folder, suite, suite.spec.skill)
    if suite.spec.cases:
        suite.tasks = _read_cases(folder, suite, suite.spec.cases)
        return suite
    if tasks := _task_folders(folder / "tasks"):
        return _with_tasks(suite, tasks)
    raise InputError(f"{shown(folder)}: holds no task. Add tasks/<name>/ with task.json and instruction.md.")


def _read_cases(folder: Path, suite: SuiteFiles, name: str) -> list[TaskFiles]:
    """The cases share the suite's `repo/`, `tests/` and `solution/`, so each is stored once."""
    locate = partial(place, shown(folder / "suite.toml"), suite.text)
    if _task_folders(folder / "tasks"):
        raise InputError(f'{locate("cases")}: "cases": the suite also has tasks/. Make two suites of them.')
    cases = case_tasks(read_cases(folder / typed_path(name.replace("\\", "/"))), suite.spec, locate)
    shared = _shared_by_rows(folder, cases[0].spec, suite)
    return [replace(shared, **case._asdict()) for case in cases]


def _shared_by_rows(folder: Path, spec: TaskSpec, suite: SuiteFiles) -> TaskFiles:
    start_tree, start_commit = store_start_tree(folder, spec, suite)
    return TaskFiles(
        folder=folder,
        name="",
        spec=spec,
        instruction="",
        start_tree=start_tree,
        start_commit=start_commit,
        hidden_tests=store_folders(folder / "tests"),
        solution=store_folders(folder / "solution"),
        build_context="",
        origins=origins_of(folder, spec, suite),
        from_project=is_from_project(folder, spec, start_commit),
        own_files=None,
    )


def _read_skill_suite(folder: Path, suite: SuiteFiles, path: str) -> SuiteFiles:
    locate = partial(place, shown(folder / "suite.toml"), suite.text)
    if suite.spec.cases or _task_folders(folder / "tasks"):
        raise InputError(f'{locate("skill")}: "skill": the suite also has tasks or cases. Make two suites.')
    skill = triggers.skill_of_suite(folder, path)
    own = folder / TRIGGERS_FILE
    found = triggers.read_triggers(own if own.exists() else skill.folder / TRIGGERS_FILE, skill)
    return _with_prompts(suite, folder, skill.name, found, locate)


def read_skill_folder(skill: Skill, found: triggers.Triggers) -> SuiteFiles:
    """The suite of a skill that has no suite.toml."""
    spec = SuiteSpec(skill=storable(str(skill.folder)))
    project = as_name(_repository_name(skill.folder) or "default")
    suite = SuiteFiles(project, f"trigger:{skill.name}", spec, whole=True)
    return _with_prompts(suite, skill.folder, skill.name, found, lambda _: TRIGGERS_FILE)


def _with_prompts(
    suite: SuiteFiles, folder: Path, skill: str, found: triggers.Triggers, locate: Callable[[str], str]
) -> SuiteFiles:
    defaults = {"timeout_s": found.timeout_s or triggers.DEFAULT_TIMEOUT_S} | suite.spec.defaults
    specs = {
        should: read_spec({"trigger": {"skill": skill, "should_load": should}}, defaults, locate)
        for should in (True, False)
    }
    shared = replace(_shared_by_rows(folder, specs[True], suite), hidden_tests=store_folders())
    suite.spec = suite.spec.model_copy(update={"trials": suite.spec.trials or found.k})
    suite.tasks = [
        replace(shared, name=triggers.task_name(prompt, should), instruction=prompt, spec=specs[should])
        for prompt, should in found.prompts.items()
    ]
    return suite


def _read_suite_file(folder: Path) -> SuiteFiles:
    file = folder / "suite.toml"
    text = read_text(file) if file.exists() else ""
    spec = validated(
        SuiteSpec, storable(parse_toml(text, source=shown(file))), partial(place, shown(file), text)
    )
    around = folder.parent.parent if folder.parent.name == "evals" else folder.parent
    project = spec.project or _repository_name(folder) or around.name or "default"
    return SuiteFiles(as_name(project), spec.name or as_name(folder.name), spec, folder, text)


def _repository_name(folder: Path) -> str:
    # The remote's name is the same in every teammate's clone, and the common folder's in every worktree.
    if not (common := ask(folder, "rev-parse", "--git-common-dir")):
        return ""
    origin = ask(folder, "config", "remote.origin.url").rstrip("/").removesuffix(".git")
    return origin.replace(":", "/").rpartition("/")[2] or (folder / common).resolve().parent.name


def _with_tasks(suite: SuiteFiles, folders: list[Path]) -> SuiteFiles:
    suite.tasks = list(read_all(partial(read_task, folder, suite) for folder in folders))
    return suite
