"""Stores a harness's files, and gives them back."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evalweb.blobs import store
from evalweb.catalog.harness_secrets import without_secrets
from evalweb.catalog.models import Harness, StoredFile
from evalweb.catalog.start_trees import store_folders
from evalweb.core.storable import storable
from runners import limits
from runners.agent_files import find_agent_files
from runners.failures import InputError
from runners.redaction import Redactor
from runners.skills import copy_skills
from runners.textfiles import shown
from runners.workspace import trees
from runners.workspace.git import GitError

MOST_BYTES = limits.AGENT_FILES_BYTES


@dataclass
class Freezer:
    """No secret that `redact` knows, and none that looks like one, gets into a blob."""

    redact: Redactor
    warnings: list[str] = field(default_factory=list)

    def project(self, root: Path, skills_folder: str | None) -> dict[str, StoredFile]:
        way_out = "or set `agent_files = false` in suite.toml"
        try:
            found = find_agent_files(root, skills_folder)
            sizes = {name: file.stat().st_size for name, file in found.files.items()}
            if sum(sizes.values()) > MOST_BYTES:
                raise InputError(
                    f"The project's agent files hold more than {MOST_BYTES // 10**6} MB; the largest is "
                    f"{max(sizes, key=sizes.__getitem__)}. Have git ignore it, {way_out}."
                )
            self.warnings += found.warnings
            return {
                storable(name): {
                    "blob": store.put(self._clean(name, file)),
                    "executable": os.access(file, os.X_OK),
                }
                for name, file in sorted(found.files.items())
            }
        except (OSError, GitError) as error:
            raise InputError(
                f"{shown(root)}: its agent files cannot be read ({error}). Fix that, {way_out}."
            ) from None

    def skills(self, skills: Sequence[Path]) -> str:
        if not skills:
            return ""
        with tempfile.TemporaryDirectory() as folder:
            copy_skills(skills, Path(folder, "skills"))
            for file in filter(Path.is_file, Path(folder).rglob("*")):
                mode, content = file.stat().st_mode, self._clean(str(file.relative_to(folder)), file)
                file.chmod(0o600)
                file.write_bytes(content)
                file.chmod(mode)
            return store_folders(Path(folder))

    def _clean(self, name: str, file: Path) -> bytes:
        content, warning = without_secrets(name, file.read_bytes(), self.redact)
        self.warnings += [warning] if warning else []
        return content


def unpack_skills(harness: Harness, folder: Path) -> list[Path]:
    """Links are followed when a skill is copied, so none may lead out. `Freezer` stores none."""
    paths = [str(trees.inner_path(f"skills/{name}")) for name in harness.agent_options.skills or []]
    if harness.files:
        folder.mkdir(exist_ok=True)
        with store.open_blob(harness.files) as archive:
            for path in trees.unpack(archive, folder):
                if (folder / path).is_symlink():
                    raise trees.BadTree(f"The harness's {path!r} is a link. Store the file itself")
    return [folder / path for path in paths]


@dataclass(frozen=True)
class File:
    content: bytes
    executable: bool


def read_files(harness: Harness) -> dict[str, File]:
    """The project's by their paths, and those of the `skills` option under `skills/`."""
    files = {
        path: File(store.read(file["blob"]), file["executable"])
        for path, file in (harness.agent_files or {}).items()
    }
    if harness.files:
        with store.open_blob(harness.files) as archive:
            for entry, content in trees.entries(archive):
                if entry.isfile():
                    files[storable(entry.name)] = File(content, bool(entry.mode & 0o100))
    return dict(sorted(files.items()))
