"""Changes a task, in the store and in its folder alike.

    change = Change(
        instruction="Fix add in calc.py.",
        settings={"verifier": "pytest -q", "junit": None},  # None removes a key
        tests={"test_more.py": b"...", "old.py": None},  # paths inside tests/; None deletes
        solution={"near-misses/off-by-one.patch": patch},  # paths inside solution/
    )
    edit = edit_task(task, change, base=digest_that_the_person_saw, by="ada", summary="Test negatives")

`edit.version` is the task's current version, and the task is `draft`. Unless `edit.written`, the folder is
not on this machine, and `edit.patch_url` downloads a patch for it (`catalog/edit_notice.html` says either).
Every refusal is an `InputError`, after which nothing has changed. `reread` picks up the folder as it is now.
"""

import json
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.db import transaction

from evalweb.blobs import store
from evalweb.catalog import harbor, rewriting
from evalweb.catalog.contents import solution_tree
from evalweb.catalog.importing import import_folders, refresh, save_task
from evalweb.catalog.models import Suite, Task, TaskEdit, TaskVersion
from evalweb.catalog.rewriting import Files
from evalweb.catalog.start_trees import store_folders
from evalweb.catalog.task_files import OwnFiles, TaskFiles, read_spec
from evalweb.core.storable import storable
from runners.failures import InputError
from runners.textfiles import decode, parse_json
from runners.workspace import trees

# These decide which task a folder is, and what else must be read for it.
_FIXED_KEYS = ("name", "source")


@dataclass(frozen=True)
class Change:
    instruction: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    tests: Files = field(default_factory=dict)
    solution: Files = field(default_factory=dict)


def edit_task(task: Task, change: Change, *, base: str, by: str = "", summary: str = "") -> TaskEdit:
    """`base` is the digest of the version that the change was made against."""
    seen = _solution(Task.objects.get(pk=task.pk))
    task = reread(task)
    with transaction.atomic(), tempfile.TemporaryDirectory() as scratch:
        # An import takes the same lock.
        Suite.objects.select_for_update().get(pk=task.suite_id)
        task = Task.objects.select_related("suite", "current").get(pk=task.pk)
        before = _editable_version(task, base)
        _refuse_overwriting(task, seen, change)
        staged = Path(scratch, "task")
        _unpack_own_files(task, staged)
        files = _new_contents(task, change, staged)
        patch = rewriting.as_patch(staged, files, prefix=task.own_files["path"])
        if written := has_folder(task):
            with rewriting.rewritten(Path(task.folder), files):
                task = _read_again(task)
        else:
            task = save_task(task.suite, _as_if_read(task, before, staged)).task
        Task.objects.filter(pk=task.pk).update(status=Task.Status.DRAFT)
        assert task.current
        return TaskEdit.objects.create(
            task=task,
            base=before,
            version=task.current,
            patch=store.put(patch),
            written=written,
            by=storable(by),
            summary=storable(summary),
        )


def has_folder(task: Task) -> bool:
    folder = Path(task.folder)
    return bool(task.folder) and harbor.instruction_file(folder).exists()


def reread(task: Task) -> Task:
    """The task as its folder has it now, where this machine has that folder."""
    if has_folder(task):
        return _read_again(task)
    if task.suite.spec.cases:
        refresh(task.suite)
    return Task.objects.select_related("suite", "current").get(pk=task.pk)


def own_settings(task: Task) -> dict[str, Any]:
    """What its task.json says, without the suite's defaults."""
    blob = task.own_files.get("settings")
    return _parsed(store.read(blob)) if blob else {}


def _read_again(task: Task) -> Task:
    found = import_folders([Path(task.folder)])[0].task
    if found.pk != task.pk:
        raise InputError(f"{task.folder} now holds the task {found.suite}/{found}. Use that one instead.")
    return found


def _editable_version(task: Task, base: str) -> TaskVersion:
    assert task.current
    if task.removed:
        raise InputError(f"{task} has left its suite, so it cannot be changed. Put its folder back first.")
    if cases := task.suite.spec.cases:
        raise InputError(f"{task} is a case. Change it in {cases}, in the folder of the suite {task.suite}.")
    if task.suite.spec.skill:
        raise InputError(f"{task} is a trigger prompt. Change it in its triggers.toml.")
    if not task.own_files:
        raise InputError(f"{task} was stored without its own files. Export it, and import that folder.")
    if task.current.digest != base:
        raise InputError(
            f"{task} has changed since version {base[:7]}: it is {task.current} now. "
            "Nothing was saved. Look at the current version, and make the change again."
        )
    return task.current


def _solution(task: Task) -> str:
    return solution_tree(task.current) if task.current else ""


def _refuse_overwriting(task: Task, seen: str, change: Change) -> None:
    """A solution is no part of the version's name, so `base` says nothing about it."""
    if not seen or (now := _solution(task)) == seen:
        return
    for path in change.solution:
        with store.open_blob(seen) as old, store.open_blob(now) as new:
            if trees.read_file(old, path) != trees.read_file(new, path):
                raise InputError(
                    f"solution/{path} has changed in the task's folder. Nothing was saved. Look at it first."
                )


def _unpack_own_files(task: Task, folder: Path) -> None:
    for name, tree in [("tests", task.own_files["tests"]), ("solution", _solution(task))]:
        _unpack(tree, folder / name)
    for name, key in [("task.json", "settings"), ("instruction.md", "instruction")]:
        if blob := task.own_files[key]:
            (folder / name).write_bytes(store.read(blob))


def _unpack(tree: str, folder: Path) -> None:
    folder.mkdir(parents=True)
    with store.open_blob(tree) as archive:
        trees.unpack(archive, folder)


def _new_contents(task: Task, change: Change, staged: Path) -> Files:
    """By path in the task's folder, and only what differs."""
    assert task.current
    files = {
        f"{part}/{rewriting.inside(path)}": content
        for part, contents in [("tests", change.tests), ("solution", change.solution)]
        for path, content in contents.items()
    }
    for path, content in files.items():
        if content is None and not (staged / path).is_file():
            raise InputError(f"The task has no file {path} of its own. A suite's is deleted in the suite.")
    if change.instruction is not None:
        instruction = re.sub(r"\r\n?", "\n", storable(change.instruction)).lstrip("\ufeff").strip()
        if not instruction:
            raise InputError("The instruction is empty. Write in it what the agent should do.")
        if instruction != task.current.instruction:
            files["instruction.md"] = _saved_like(staged / "instruction.md", instruction)
    if (given := _new_settings(task, change.settings)) != own_settings(task):
        files["task.json"] = _as_json(staged / "task.json", given)
    if changed := rewriting.differing(staged, files):
        return changed
    raise InputError("That changes nothing, so nothing was saved.")


def _new_settings(task: Task, changes: Mapping[str, Any]) -> dict[str, Any]:
    given, defaults = own_settings(task), task.suite.spec.defaults
    for key, value in storable(dict(changes)).items():
        if value == (defaults | given).get(key):
            continue
        if key in _FIXED_KEYS:
            raise InputError(f'"{key}" cannot be changed here. Edit task.json, and import the task again.')
        if value is None and key not in defaults:
            del given[key]
        else:
            given[key] = value
    read_spec(given, defaults, lambda key: "task.json")
    return given


def _parsed(content: bytes) -> dict[str, Any]:
    return dict(storable(parse_json(decode(content, source="task.json"), source="task.json")))


def _as_json(file: Path, given: dict[str, Any]) -> bytes:
    old = decode(file.read_bytes(), source=file.name) if file.exists() else ""
    indent = found[1] if (found := re.search(r'^([ \t]+)"', old, re.MULTILINE)) else "  "
    return _saved_like(file, json.dumps(given, indent=indent, ensure_ascii=False))


def _saved_like(file: Path, text: str) -> bytes:
    """With the line ends that the file has, so that a diff shows only what changed."""
    end = "\r\n" if file.exists() and b"\r\n" in file.read_bytes() else "\n"
    return f"{text}\n".replace("\n", end).encode()


def _as_if_read(task: Task, before: TaskVersion, staged: Path) -> TaskFiles:
    """What reading the folder will give once the patch is applied to it. `staged` is already patched."""
    own: OwnFiles = {
        "path": task.own_files["path"],
        "settings": store.put(file.read_bytes()) if (file := staged / "task.json").exists() else "",
        "instruction": store.put(instruction := (staged / "instruction.md").read_bytes()),
        "tests": store_folders(staged / "tests"),
        "shared_tests": task.own_files["shared_tests"],
    }
    _unpack(own["shared_tests"], shared := staged.with_name("shared"))
    given = _parsed(file.read_bytes()) if file.exists() else {}
    text = decode(instruction, source="instruction.md")
    if before.build_context and given.get("image"):
        raise InputError('task.json: "image": the task also has a Dockerfile. Keep one of the two.')
    return TaskFiles(
        folder=Path(task.folder),
        name=task.name,
        spec=read_spec(given, task.suite.spec.defaults, lambda key: "task.json"),
        instruction=harbor.without_canary(text) if before.spec.harbor else text.strip(),
        start_tree=before.start_tree,
        start_commit=before.start_commit,
        hidden_tests=store_folders(shared, staged / "tests"),
        solution=store_folders(staged / "solution"),
        build_context=before.build_context,
        origins=task.origins,
        from_project=task.from_project,
        own_files=own,
    )
