"""Writes a stored task out again: as our folder, as Harbor's, or as the session that it was made from."""

import os
import re
import secrets
import tarfile
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import IO

from evalweb.accounts.models import User
from evalweb.authoring import harbor_export
from evalweb.authoring.export_files import instruction_of, own_settings, unpack
from evalweb.authoring.scaffold import json_text, safe_name
from evalweb.blobs import store
from evalweb.catalog import contents, harbor, provenance
from evalweb.catalog.models import Task, TaskVersion
from evalweb.catalog.start_trees import store_folders
from evalweb.catalog.task_files import NOT_IN_BUILDS, START_ARCHIVE
from evalweb.core.formats import some_of
from evalweb.traces.privacy import is_kept_from
from runners.failures import InputError
from runners.textfiles import shown, typed_path
from runners.workspace import trees

TRAJECTORY = "trajectory.json"
_OF_AN_EXPORT = ("task.json", harbor.SETTINGS_FILE)
_PARTS_OF_A_TASK = {
    *NOT_IN_BUILDS,
    *trees.LITTER,
    *("repo", "Dockerfile", harbor.SETTINGS_FILE, harbor.ENVIRONMENT),
    *(provenance.FILE, provenance.START_ARCHIVE, provenance.BUILD_ARCHIVE),
}


class ExportFormat(StrEnum):
    evalweb = "evalweb"
    harbor = "harbor"
    atif = "atif"


@dataclass(frozen=True)
class Exported:
    path: Path
    notes: list[str]
    """What the format could not carry."""


def export_task(version: TaskVersion, folder: Path, kind: ExportFormat, *, force: bool = False) -> Exported:
    """`folder` becomes the task's own folder. For ATIF it only gains `trajectory.json`."""
    folder = Path(os.path.realpath(typed_path(folder)))
    try:
        if kind is ExportFormat.atif:
            return _write_session(version, folder / TRAJECTORY, force)
        _check_replaceable(folder, version.task, force)
        with tempfile.TemporaryDirectory(dir=_made(folder.parent), prefix=".export-") as staging:
            notes = _WRITERS[kind](version, staged := _made(Path(staging, "task")))
            if folder.is_dir() and not any(folder.iterdir()):
                # It may be the folder that its user's shell is in.
                for each in list(staged.iterdir()):
                    each.rename(folder / each.name)
            else:
                _replace(folder, staged)
    except OSError as error:
        raise InputError(f"{shown(folder)}: cannot be written ({error.strerror or error}).") from None
    return Exported(folder, notes)


def download(version: TaskVersion, kind: ExportFormat, user: User) -> tuple[str, IO[bytes]]:
    """A file's name and content. A folder comes as a tar archive, which keeps modes and links."""
    source = trace_copied_in(contents.solution_file(version, TRAJECTORY))
    private = source and is_kept_from(user, source)
    if private and kind is ExportFormat.atif:
        raise InputError(f"The session that {version.task} was made from is private. Its owner can share it.")
    name, file = safe_name(version.task.name), tempfile.TemporaryFile()  # noqa: SIM115
    try:
        if kind is ExportFormat.atif:
            file.write(source_session(version))
        else:
            with tempfile.TemporaryDirectory() as scratch, tarfile.open(fileobj=file, mode="w:gz") as tar:
                _WRITERS[kind](version, folder := _made(Path(scratch, name)))
                if private:
                    (folder / "solution" / TRAJECTORY).unlink(missing_ok=True)
                tar.add(folder, name, filter=_without_owner)
    except BaseException:
        file.close()
        raise
    file.seek(0)
    return f"{name}.atif.json" if kind is ExportFormat.atif else f"{name}.{kind}.tar.gz", file


def trace_copied_in(trajectory: bytes | None) -> str | None:
    found = re.search(rb'"trajectory_id":\s*"(\w+)"', trajectory or b"")
    return found[1].decode() if found else None


def _without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def source_session(version: TaskVersion) -> bytes:
    if (session := contents.solution_file(version, TRAJECTORY)) is None:
        raise InputError(
            f"{version.task} has no source session (solution/{TRAJECTORY}): it was not made from one. "
            "For a trial of it, use `evalweb trace export`."
        )
    return session


def _write_session(version: TaskVersion, file: Path, force: bool) -> Exported:
    session = source_session(version)
    if os.path.lexists(file) and not force:
        raise InputError(f"{shown(file)} already exists. Choose another folder, or replace it with --force.")
    _made(file.parent)
    file.unlink(missing_ok=True)
    file.write_bytes(session)
    return Exported(file, [])


def _check_replaceable(folder: Path, task: Task, force: bool) -> None:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if task.folder and Path(task.folder).is_relative_to(folder):
        raise InputError(f"{shown(folder)} holds the task's own folder. Choose another.")
    if not any((folder / name).is_file() for name in _OF_AN_EXPORT) or (folder / ".git").exists():
        raise InputError(
            f"{shown(folder)} holds other things than a task, so not even --force replaces it. "
            f"Name a new folder, such as {shown(folder / safe_name(task.name))}."
        )
    if not force:
        raise InputError(f"{shown(folder)} already holds a task. Choose another, or replace it with --force.")


def _replace(folder: Path, staged: Path) -> None:
    former = staged.with_name(secrets.token_hex(4))
    if folder.exists():
        expected = _PARTS_OF_A_TASK | {each.name for each in staged.iterdir()}
        if others := sorted(each.name for each in folder.iterdir() if each.name not in expected):
            raise InputError(
                f"{shown(folder)} also holds {some_of(others)}, which --force would delete. "
                "Move that away, or choose another folder."
            )
        folder.rename(former)
    staged.rename(folder)
    trees.remove(former)


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _write_own(version: TaskVersion, folder: Path) -> list[str]:
    """It stands alone: the suite's defaults and tests are in it, and a `source` is its tree."""
    if version.spec.harbor:
        unpack(version.build_context or version.start_tree, folder / harbor.ENVIRONMENT)
    else:
        _write_trees(version, folder)
    unpack(version.hidden_tests, folder / "tests")
    unpack(contents.solution_tree(version), folder / "solution")
    (folder / "task.json").write_bytes(json_text(own_settings(version)).encode())
    (folder / "instruction.md").write_bytes(instruction_of(version))
    return []


def _write_trees(version: TaskVersion, folder: Path) -> None:
    unpack(version.start_tree, folder / "repo")
    # A link under one of the task's own names would lead what is written next out of the folder.
    unpack(version.build_context, folder, leave_out=NOT_IN_BUILDS)
    same_context = not version.build_context or version.build_context == store_folders(
        folder, leave_out=NOT_IN_BUILDS
    )
    if (
        not same_context
        or (folder / "repo").is_symlink()
        or store_folders(folder / "repo") != version.start_tree
    ):
        # A commit may hold what a folder is read without, and was no part of the Dockerfile's context.
        trees.remove(folder / "repo")
        (folder / START_ARCHIVE).write_bytes(store.read(version.start_tree))


_WRITERS: dict[ExportFormat, Callable[[TaskVersion, Path], list[str]]] = {
    ExportFormat.evalweb: _write_own,
    ExportFormat.harbor: harbor_export.write,
}
