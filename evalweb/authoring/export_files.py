"""The stored parts of a task version, as the files of an export."""

import tarfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from evalweb.blobs import store
from evalweb.catalog import harbor
from evalweb.catalog.models import Task, TaskVersion
from runners.textfiles import decode
from runners.workspace import trees


def unpack(tree: str, folder: Path, *, leave_out: Collection[str] = ()) -> list[str]:
    """Returns the paths of its files and links. An empty tree leaves no folder."""
    if not tree:
        return []
    with store.open_blob(tree) as archive:
        if not any(archive.read(tarfile.BLOCKSIZE)):
            return []
    folder.mkdir(parents=True, exist_ok=True)
    with store.open_blob(tree) as archive:
        return trees.unpack(
            archive, folder, skip=lambda name: trees.inner_path(name).parts[0].lower() in leave_out
        )


def tags_of(task: Task) -> list[str]:
    return [tag.name for tag in task.tags.all() if tag.name != f"suite:{task.suite.name}"]


def own_settings(version: TaskVersion) -> dict[str, Any]:
    """Its task.json, with the suite's defaults in it."""
    labels = {"name": version.task.name, "tags": tags_of(version.task), "work_class": version.task.work_class}
    # In the order of the spec, which a database need not keep.
    settings = version.spec.model_dump(mode="json", exclude_defaults=True)
    return {key: value for key, value in labels.items() if value} | settings


def instruction_of(version: TaskVersion) -> bytes:
    """A Harbor task's canary goes along, since it is there to mark every copy."""
    if version.spec.harbor and (blob := version.task.own_files.get("instruction")):
        saved = decode(store.read(blob), source="instruction.md")
        if harbor.without_canary(saved) == version.instruction:
            return saved.encode()
    return f"{version.instruction}\n".encode()
