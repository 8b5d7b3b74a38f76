"""Follows a workspace from a git store of our own.

The workspace's `.git` belongs to the agent: its index may hide work, and its config may run commands.
So the files are found and read here, and git only ever sees the store.
"""

import hashlib
import os
import shutil
import stat
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

from runners import limits
from runners.workspace.git import create_repository, git
from runners.workspace.live_files import Fingerprint, fingerprint
from runners.workspace.templates import Template, git_mode

_CONFIG = "\tbare = true\n\tprotectNTFS = false\n\tprotectHFS = false\n"
_RAW_BYTES = "* -text -filter -ident -working-tree-encoding !eol !diff\n"


@dataclass(frozen=True)
class Patch:
    diff: bytes = b""
    files: list[str] = field(default_factory=list)
    """Every path that it adds, changes or deletes; a rename gives both."""
    warnings: list[str] = field(default_factory=list)
    """What the workspace held that a patch cannot."""
    too_large: dict[str, int] = field(default_factory=dict)
    """The files that did not fit within `limits.PATCH_BYTES`, with their sizes, the largest first."""


class Shadow:
    def __init__(self, store: Path, workspace: Path, template: Template, base: Path | None = None) -> None:
        """`workspace` is an untouched copy of the template, or of the tree that the store `base` followed."""
        self.store, self.workspace, self._template = store, workspace, template
        self._origin = base if base and base.exists() else template.tree / ".git"
        self._warnings: list[str] = []
        self._left_out: set[str] = set()
        self._hidden: set[str] = set()
        self._seen = dict(self._scan(workspace, ""))

    def leave_out(self, paths: Iterable[str]) -> None:
        """Keep these files and folders out of the patch, whatever becomes of them: they are the harness's."""
        self._left_out.update(paths)
        if not self._left_out:
            return
        inside = tuple(f"{path}/" for path in self._left_out)
        self._seen = {
            path: seen
            for path, seen in self._seen.items()
            if path not in self._left_out and not path.startswith(inside)
        }

    @property
    def left_out(self) -> list[str]:
        return sorted(self._left_out)

    @property
    def seen(self) -> dict[str, Fingerprint]:
        """The files that it follows, as they were at its last look."""
        return dict(self._seen)

    @property
    def stores(self) -> list[Path]:
        """Those that hold the base, the one with its index first."""
        return [store for store in (self.store, self._origin) if store.exists()]

    @property
    def base(self) -> str:
        bases = (self.store / "base", self._origin / "base", self._origin / "refs/heads/main")
        return next(file for file in bases if file.exists()).read_text().strip()

    def skips(self, path: str) -> bool:
        """Whether no patch holds it. A folder's path ends in a slash."""
        return self._is_foreign(path.removesuffix("/")) or self._template.ignores.hides(path)

    def changed_by_setup(self) -> list[str]:
        start = (self._template.tree / ".git/refs/heads/main").read_text().strip()
        if start == self.base:
            return []
        names = git(
            "--git-dir=.", "diff-tree", "-r", "--name-only", "-z", start, self.base, cwd=self.stores[0]
        )
        return [os.fsdecode(name) for name in names.split(b"\0") if name]

    def set_base(self) -> None:
        """Make the workspace as it is now the state that `patch` starts from."""
        if self._record(*self._changes()):
            (self.store / "base").write_bytes(self._git("write-tree"))

    def patch(self) -> Patch:
        hidden_before = self._hidden
        removed, changed = self._changes()
        unhidden = sorted(self._hidden - hidden_before)[:10]
        if unhidden and any(Path(path).name == ".gitignore" for path in (*removed, *changed)):
            self._warnings.append(
                f"The start tree's ignore rules keep these out of the patch: {', '.join(unhidden)}"
            )
        # The smallest first, so that one huge file does not cost the record of the rest.
        changed.sort(key=lambda path: self._seen[path][1])
        totals = accumulate(self._seen[path][1] for path in changed)
        fitting = sum(total <= limits.PATCH_BYTES for total in totals)
        too_large = {path: self._seen[path][1] for path in reversed(changed[fitting:])}
        if not self._record(removed, changed[:fitting]) and not self.store.exists():
            return Patch(warnings=self._warnings, too_large=too_large)
        base = self.base
        names = self._git("diff-index", "--cached", "--name-only", "-z", base)
        diff = self._git("diff-index", "--cached", "--binary", "--full-index", "-M", "-p", base)
        return Patch(
            diff, [os.fsdecode(name) for name in names.split(b"\0") if name], self._warnings, too_large
        )

    def _changes(self) -> tuple[list[str], list[str]]:
        """The paths removed, and those added or changed, since the last look."""
        self._warnings, self._hidden = [], set()
        present = self.workspace.is_dir() and not self.workspace.is_symlink()
        before, self._seen = self._seen, dict(self._scan(self.workspace, "")) if present else {}
        changed = [path for path, fingerprint in self._seen.items() if before.get(path) != fingerprint]
        return sorted(before.keys() - self._seen.keys()), changed

    def _record(self, removed: list[str], changed: list[str]) -> bool:
        if not removed and not changed:
            return False
        if not self.store.exists():
            create_store(self.store)
            (self.store / "objects/info/alternates").write_bytes(bytes(self._origin / "objects"))
            shutil.copy(self._origin / "index", self.store / "index")
        entries = [(b"0", b"0" * 40, path) for path in removed]
        entries += [(git_mode(self._seen[path][0]), self._add_object(path), path) for path in changed]
        listing = b"".join(b"%s %s\t%s\0" % (mode, blob, os.fsencode(path)) for mode, blob, path in entries)
        self._git("update-index", "--replace", "-z", "--index-info", stdin=listing)
        return True

    def _is_foreign(self, path: str) -> bool:
        return path in self._left_out or path.rpartition("/")[2].lower() == ".git"

    def _scan(self, folder: Path, prefix: str) -> Iterator[tuple[str, Fingerprint]]:
        if not os.access(folder, os.R_OK | os.X_OK):
            folder.chmod(0o700)
        for entry in list(os.scandir(folder)):
            path = prefix + entry.name
            is_folder = entry.is_dir(follow_symlinks=False)
            if self._is_foreign(path):
                continue
            if self._template.ignores.hides(f"{path}/" if is_folder else path):
                self._hidden.add(path)
                continue
            if is_folder:
                yield from self._scan(Path(entry.path), f"{path}/")
            elif entry.is_symlink() or entry.is_file():
                yield path, fingerprint(entry.stat(follow_symlinks=False))
            else:
                self._warnings.append(f"{path} is a socket, pipe or device, which a patch cannot hold.")

    def _add_object(self, path: str) -> bytes:
        return write_object(self.store, _as_blob(self.workspace / path))

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return git("--git-dir=.", *arguments, cwd=self.store, stdin=stdin)


def create_store(store: Path) -> None:
    create_repository(store, _CONFIG)
    (store / "info/attributes").write_text(_RAW_BYTES)


def write_object(store: Path, pieces: Iterable[bytes]) -> bytes:
    """Write a loose object, a piece at a time, and return its id."""
    hashed, compressor = hashlib.sha1(usedforsecurity=False), zlib.compressobj(1)
    draft = store / "draft"
    with draft.open("wb") as loose:
        for piece in pieces:
            hashed.update(piece)
            loose.write(compressor.compress(piece))
        loose.write(compressor.flush())
    name = hashed.hexdigest()
    (store / "objects" / name[:2]).mkdir(exist_ok=True)
    draft.replace(store / "objects" / name[:2] / name[2:])
    return name.encode()


def _as_blob(file: Path) -> Iterator[bytes]:
    status = file.lstat()
    yield b"blob %d\0" % status.st_size
    if stat.S_ISLNK(status.st_mode):
        yield os.readlink(bytes(file))
        return
    if not os.access(file, os.R_OK):
        file.chmod(status.st_mode | stat.S_IRUSR)
    with file.open("rb") as content:
        while piece := content.read(1 << 20):
            yield piece
