"""Lays a harness's agent files into a workspace, in place of the start tree's own."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from evalweb.blobs import store
from evalweb.catalog import contents
from evalweb.catalog.models import Harness, StoredFile, TaskVersion
from runners.agent_files import owner_of
from runners.diffs import read_diff
from runners.process import Checkpoint, Command, Transcript
from runners.sandboxes.base import Box
from runners.workspace import trees
from runners.workspace.ignores import Patterns

_GIT_TIMEOUT_S = 30


def replaces(harness: Harness, version: TaskVersion, skills_folder: str | None) -> Callable[[str], bool]:
    """Whether a path of the start tree is the harness's to replace or remove."""
    own = Patterns(version.spec.own_agent_files)

    def claims(path: str) -> bool:
        if harness.agent_files is None or own.match(path):
            return False
        # Another code base's files are part of the task, as far as the harness has none of that name.
        return path in harness.agent_files or (
            version.task.from_project and bool(owner_of(path, skills_folder))
        )

    return claims


def unsolvable(
    harness: Harness, versions: Mapping[str, TaskVersion], skills_folder: str | None
) -> Iterator[str]:
    """Warns of tasks whose own solution changes a file that no patch would hold."""
    for name, version in versions.items() if harness.agent_files is not None else ():
        claims, start = replaces(harness, version, skills_folder), contents.start_template
        changed = {
            path for file in read_diff(contents.reference_patch(version) or b"") for path in file.paths
        }
        for path in sorted(filter(claims, changed)):
            if path in (harness.agent_files or {}) or os.path.lexists(start(version).tree / path):
                yield (
                    f"{name}: its reference patch changes {path}, which the harness replaces and keeps "
                    "out of the agent's patch. If that edit is the job, list the file in `own_agent_files`."
                )


class Laying:
    def __init__(self, harness: Harness, version: TaskVersion, box: Box, skills_folder: str | None) -> None:
        self._box, self._root = box, box.workspace.root
        self._aside = box.workspace.folder / "set-aside"
        for path in harness.agent_files or {}:
            trees.inner_path(path)
        claims = replaces(harness, version, skills_folder)
        self._files = {
            path: file
            for path, file in (harness.agent_files or {}).items()
            if claims(path) and self._is_folder(owner_of(path, skills_folder) or ".")
        }
        tracked = contents.start_template(version).files() if harness.agent_files is not None else []
        self.paths = sorted({self._obstacle(path) for path in [*self._files, *filter(claims, tracked)]})
        """All that it adds, replaces or removes. None of it may be in the patch."""
        self._tracked = sorted(set(self.paths).intersection(tracked))

    def lay(self, checkpoint: Checkpoint) -> None:
        self._aside.mkdir(exist_ok=True)
        for number, path in enumerate(self.paths):
            if os.path.lexists(self._root / path):
                (self._root / path).rename(self._aside / str(number))
        for path, file in self._files.items():
            trees.write_file(self._root, path, store.read(file["blob"]))
            (self._root / path).chmod(0o755 if file["executable"] else 0o644)
        if self._tracked:
            # Else `git status` shows them as the agent's changes, and `git stash` brings the old ones back.
            # Inside the sandbox, since setup may have configured that repository. An image may have no git.
            argv = [self._box.shell, "-c", "git update-index --skip-worktree -z --stdin"]
            names = os.fsencode("".join(f"{path}\0" for path in self._tracked))
            command = Command(argv, self._box.root, self._box.env, _GIT_TIMEOUT_S, names)
            self._box.run(command, stdout=Transcript(1000), checkpoint=checkpoint)

    def edited(self) -> list[str]:
        return [path for path, file in self._files.items() if not self._holds(path, file)]

    def take_back(self) -> None:
        """Put the start tree's own files back, for a verifier that runs in this same workspace."""
        for number, path in enumerate(self.paths):
            if self._is_folder(str(PurePosixPath(path).parent)):
                trees.remove(self._root / path)
                if os.path.lexists(self._aside / str(number)):
                    (self._aside / str(number)).rename(self._root / path)

    def _holds(self, path: str, file: StoredFile) -> bool:
        found, content = self._root / path, store.read(file["blob"])
        plain = self._is_real(found) and found.is_file() and os.access(found, os.R_OK)
        return plain and found.stat().st_size == len(content) and found.read_bytes() == content

    def _is_folder(self, path: str) -> bool:
        return self._is_real(self._root / path) and (self._root / path).is_dir()

    def _is_real(self, path: Path) -> bool:
        """Whether no link, which could lead out of the workspace, lies on the way to it."""
        return Path(os.path.realpath(path)) == path and os.access(path.parent, os.X_OK)

    def _obstacle(self, path: str) -> str:
        """The path itself, or the link or file that stands where one of its folders must be."""
        for folder in map(str, reversed(PurePosixPath(path).parents[:-1])):
            if os.path.lexists(self._root / folder) and not self._is_folder(folder):
                return folder
        return path
