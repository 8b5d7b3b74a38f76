"""A private copy of a start tree, with a HOME and a temporary folder of its own."""

import contextlib
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from runners.workspace import trees
from runners.workspace.copying import copy_tree
from runners.workspace.git import GitError, git
from runners.workspace.removal import remove_in_background
from runners.workspace.shadow import Shadow, create_store
from runners.workspace.templates import Template
from runners.workspace.temporary import process_folder

_PREFIX = "evalweb-trial-"


def _refuse_outer_sources(listed: bytes) -> None:
    """git checks every path of a patch but the one that a file is copied from. Reversed, it lists those."""
    for line in filter(None, listed.split(b"\0")):
        try:
            trees.inner_path(name := os.fsdecode(line.split(b"\t", 2)[-1]))
        except trees.BadTree:
            raise GitError(f"the patch reads {name!r}, which is outside the workspace") from None


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @classmethod
    def create(cls, *, keep: bool = False) -> "Workspace":
        """Unless it is one to `keep`, it does not outlast this process."""
        # Not under the user's home: agents read the instruction files of every parent folder.
        workspace = cls(
            Path(tempfile.mkdtemp(prefix=_PREFIX, dir=None if keep else process_folder())).resolve()
        )
        for folder in (workspace.home, workspace.tmp, workspace.scratch):
            folder.mkdir()
        return workspace

    @property
    def root(self) -> Path:
        return self.folder / "workspace"

    @property
    def home(self) -> Path:
        return self.folder / "home"

    @property
    def tmp(self) -> Path:
        return self.folder / "tmp"

    @property
    def scratch(self) -> Path:
        """For the files through which evalweb and the agent's CLI talk to each other."""
        return self.folder / "scratch"

    def fill(self, tree: Path, counts: Mapping[str, int] | None = None) -> None:
        copy_tree(tree, self.root, counts)

    def detach_from(self, original: Path) -> None:
        """A worktree's `.git` only points to its repository, where the copy's commits would then land."""
        pointer = self.root / ".git"
        if pointer.is_file() or pointer.is_symlink():
            pointer.unlink()
            git("init", "--quiet", cwd=self.root)
            with contextlib.suppress(GitError):  # It may have no commit yet.
                git("fetch", "--quiet", "--update-shallow", original, "HEAD", cwd=self.root)
                git("reset", "--quiet", "FETCH_HEAD", cwd=self.root)

    def follow(self, template: Template, *, base: Path | None = None) -> Shadow:
        """Start noticing changes, straight after `fill`. `base`: the shadow of the tree that was copied."""
        return Shadow(self.folder / "shadow", self.root, template, base)

    def apply(self, diff: bytes) -> None:
        """Apply all of a patch, byte for byte, or none of it and raise GitError."""
        if diff:
            store = self.folder / "applying"
            create_store(store)
            applying = ("--git-dir", store, "--work-tree=.", "apply", "--whitespace=nowarn")
            try:
                if b"\ncopy " in diff:
                    _refuse_outer_sources(git(*applying, "-R", "--numstat", "-z", cwd=self.root, stdin=diff))
                git(*applying, cwd=self.root, stdin=diff)
            finally:
                trees.remove(store)

    def discard(self) -> None:
        # The path may come from a stored row, so only a folder of our own naming is ever deleted.
        if self.folder.name.startswith(_PREFIX):
            remove_in_background(self.folder)
