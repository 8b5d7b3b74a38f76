"""Writes drafted tasks and suites as folders: all of their files, or none."""

import hashlib
import json
import os
import re
import secrets
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import tomlkit

from evalweb.catalog.layout import nearest_evals_folder
from evalweb.catalog.specs import SuiteSpec
from evalweb.catalog.task_files import REFERENCE_FILE, read_spec
from evalweb.core.formats import some_of
from runners.complaints import validated
from runners.failures import InputError
from runners.textfiles import shown
from runners.workspace import trees
from runners.workspace.git import checkout_around

RECORD = ".evalweb-init.json"
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Executable:
    content: bytes


Content = str | bytes | Executable
Files = dict[str, Content]
"""By relative path, with forward slashes."""


@dataclass
class DraftTask:
    name: str
    """Any text: `safe_name` makes the folder's name of it."""
    instruction: str
    settings: dict[str, Any]
    """What task.json says."""
    tests: Files = field(default_factory=dict)
    reference: bytes | None = None
    near_misses: dict[str, bytes] = field(default_factory=dict)
    files: Files = field(default_factory=dict)
    """Whatever else its folder holds, such as `repo/main.py`."""
    notes: list[str] = field(default_factory=list)
    """What its author should know, such as what was guessed."""


@dataclass
class DraftSuite:
    """What a source gives `init`. The name, purpose and agents are defaults, which flags override."""

    name: str
    purpose: str
    tasks: list[DraftTask]
    agents: list[str] = field(default_factory=lambda: ["claude-code"])
    trials: int = 3
    settings: dict[str, Any] = field(default_factory=dict)
    """What else suite.toml says."""
    files: Files = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def safe_name(text: str, taken: Collection[str] = (), *, fallback: str = "task") -> str:
    """A folder's name that every file system keeps apart from those `taken`."""
    letters = "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    name = re.sub(r"[^a-z0-9_.]+", "-", letters.lower())[:_LONGEST_NAME].strip("-.") or fallback
    unique, number = name, 1
    while unique in taken:
        number += 1
        unique = f"{name}-{number}"
    return unique


def checked_name(name: str) -> str:
    """A name that the user chose is used as it is, or not at all."""
    if re.fullmatch(r"\w[\w.-]*", name) and len(name.encode()) <= 200:
        return name
    raise InputError(
        f'"{name}" cannot name a folder. Use letters, digits and hyphens, as in "{safe_name(name)}".'
    )


def evals_folder(start: Path) -> Path:
    """The one that `run` finds from `start`, else a new one at the repository's root."""
    return nearest_evals_folder(start) or (checkout_around(start) or start) / "evals"


def toml_text(settings: Mapping[str, Any]) -> str:
    return tomlkit.dumps({key: value for key, value in settings.items() if value is not None})


def json_text(document: Any) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def under(folder: str, files: Mapping[str, Content]) -> Files:
    return {f"{folder}/{path}": content for path, content in files.items()}


def task_files(task: DraftTask) -> Files:
    misses: dict[str, bytes] = {}
    for name, patch in task.near_misses.items():
        misses[safe_name(name, misses)] = patch
    return {
        "task.json": json_text(task.settings),
        "instruction.md": task.instruction.strip() + "\n",
        **under("tests", task.tests),
        **({} if task.reference is None else {f"solution/{REFERENCE_FILE}": task.reference}),
        **{f"solution/near-misses/{name}.patch": patch for name, patch in misses.items()},
        **task.files,
    }


def suite_files(suite: DraftSuite) -> Files:
    """Gives each task the name of its folder, and refuses settings that could not be read back."""
    agent = suite.agents[0] if len(suite.agents) == 1 else suite.agents or None
    settings = {"purpose": suite.purpose, "trials": suite.trials, "agent": agent} | suite.settings
    settings = {key: value for key, value in settings.items() if value is not None}
    spec = validated(SuiteSpec, settings, lambda _: "suite.toml")
    files: Files = {"suite.toml": toml_text(settings), **suite.files}
    taken: set[str] = set()
    # Cases are rows of a file, not folders.
    for task in [] if spec.cases else suite.tasks:
        task.name = safe_name(task.name, taken)
        taken.add(task.name)
        check_task(task, spec.defaults)
        files |= under(f"tasks/{task.name}", task_files(task))
    return files


def check_task(task: DraftTask, defaults: dict[str, Any]) -> None:
    read_spec(task.settings, defaults, lambda _: task.name)
    if not task.instruction.strip():
        raise InputError(f"{task.name}: has no instruction. Say what the agent should do.")


def write_suite(folder: Path, files: Files, *, force: bool = False, force_all: bool = False) -> None:
    """With a record of what was written, by which a later `force` tells it from the user's own work."""
    check_replaceable(folder, force=force, force_all=force_all)
    record = {path: _digest(_as_bytes(content)) for path, content in sorted(files.items())}
    write_folder(folder, files | {RECORD: json_text({"written": record})})


def check_replaceable(folder: Path, *, force: bool, force_all: bool) -> None:
    evals = folder.parent
    if not evals.resolve().is_relative_to(evals.parent.resolve()):
        raise InputError(f"{shown(evals)} is a link to a place outside the project. Run init there instead.")
    if force_all or not os.path.lexists(folder):
        return
    if folder.is_symlink() or not folder.is_dir():
        raise InputError(
            f"{shown(folder)} is a link or a file. Choose another name, or replace it with --force-all."
        )
    if not force and any(folder.iterdir()):
        raise InputError(f"{shown(folder)} already exists. Choose another name, or replace it with --force.")
    if own := list(_own_work(folder)):
        raise InputError(
            f"{shown(folder)} holds work that init did not write: {some_of(own)}. "
            "Move it away, choose another name, or delete it too with --force-all."
        )


def write_folder(folder: Path, files: Mapping[str, Content]) -> None:
    """Replaces whatever is there. A link is replaced, never followed."""
    staged = folder.with_name(f".new-{secrets.token_hex(4)}")
    former = folder.with_name(f".old-{secrets.token_hex(4)}")
    missing = [each for each in folder.parents if not os.path.lexists(each)]
    try:
        staged.mkdir(parents=True)
        for path, content in files.items():
            _write(staged, path, content)
        if os.path.lexists(folder):
            folder.rename(former)
        staged.rename(folder)
    except BaseException as error:
        if os.path.lexists(former) and not os.path.lexists(folder):
            former.rename(folder)
        if (made := missing[-1] if missing else staged).is_dir():
            trees.remove(made)
        if isinstance(error, OSError):
            raise InputError(f"{shown(folder)}: cannot be written ({error}). Nothing was changed.") from None
        raise
    trees.remove(former)


def _write(root: Path, path: str, content: Content) -> None:
    inside = PurePosixPath(path)
    if inside.is_absolute() or "\0" in path or {"..", ".git"} & {part.lower() for part in inside.parts}:
        raise InputError(f'"{path}" would land outside its folder. Nothing was changed.')
    file = root / inside
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("xb") as stream:
        stream.write(_as_bytes(content))
    if isinstance(content, Executable):
        file.chmod(0o755)


def _as_bytes(content: Content) -> bytes:
    if isinstance(content, Executable):
        return content.content
    return content.encode(errors="replace") if isinstance(content, str) else content


def _digest(content: bytes) -> str:
    # git may have changed the line ends on checkout, which is nobody's work.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _own_work(folder: Path) -> Iterator[str]:
    try:
        written = dict(json.loads((folder / RECORD).read_bytes())["written"])
    except (OSError, ValueError, KeyError, TypeError):
        written = {}
    for file in sorted(_files_in(folder)):
        path = file.relative_to(folder).as_posix()
        if path not in written:
            yield from [] if path == RECORD else [path]
        elif file.is_symlink() or not file.is_file() or _digest(file.read_bytes()) != written[path]:
            yield f"{path} (changed)"


def _files_in(folder: Path) -> Iterator[Path]:
    for each in folder.iterdir():
        if each.name == ".git":
            yield each
        elif each.name not in trees.LITTER:
            yield from _files_in(each) if each.is_dir() and not each.is_symlink() else [each]
