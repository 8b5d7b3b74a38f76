"""The workspace as it is between an agent's steps.

Snapshots have their own index and objects beside the shadow's, so that nothing which goes wrong
here can touch the final patch. A file is redacted before git sees it: a diff may show too little of a
secret to recognise it.
"""

import os
import shutil
import stat
from dataclasses import dataclass, field
from enum import StrEnum

from runners import limits
from runners.redaction import Redactor
from runners.workspace import live_files
from runners.workspace.git import git
from runners.workspace.shadow import Shadow, create_store, write_object
from runners.workspace.templates import git_mode

_NO_OBJECT = b"0" * 40


class Kind(StrEnum):
    TEXT = "text"
    LINK = "link"
    BINARY = "binary"
    HUGE = "huge"
    UNREADABLE = "unreadable"
    DELETED = "deleted"


@dataclass(frozen=True)
class File:
    kind: Kind
    size: int = 0
    content: bytes = b""
    """Of text and links."""


@dataclass(frozen=True)
class Snapshot:
    files: dict[str, File]
    """Those that changed since the snapshot before."""
    step_diff: bytes = b""
    patch: bytes = b""
    """From the tree after setup."""
    flaws: list[str] = field(default_factory=list)
    """Why the patch does not rebuild the workspace, if it does not."""


class TooLarge(Exception):
    pass


class Snapshots:
    """Make it before anything but setup and the harness has changed the workspace."""

    def __init__(self, shadow: Shadow, redact: Redactor) -> None:
        self._shadow, self._redact = shadow, redact
        self._store = shadow.store.with_name(f"{shadow.store.name}-steps")
        self._base = self._tree = shadow.base
        self._seen = shadow.seen
        self._flaws: dict[str, str] = {}

    def start(self) -> Snapshot:
        """How setup has changed the start tree."""
        files, room = {}, limits.SNAPSHOT_BYTES
        for path in self._shadow.changed_by_setup():
            if not self._shadow.skips(path):
                files[path] = self._read(path, room)[0]
                room -= len(files[path].content)
        return Snapshot(files)

    def take(self) -> Snapshot | None:
        """None if nothing has changed. After TooLarge or any other exception, take no more."""
        before, flawed = self._seen, dict(self._flaws)
        self._seen, closed = live_files.scan(self._shadow.workspace, self._shadow.skips)
        if closed:
            self._seen |= {path: seen for path, seen in before.items() if path.startswith(tuple(closed))}
        self._flaws = {path: flaw for path, flaw in flawed.items() if path in self._seen}
        self._flaws |= {folder or "./": "could not be read" for folder in closed}
        touched = [path for path in before | self._seen if before.get(path) != self._seen.get(path)]
        if not touched:
            return None
        files = self._record(touched)
        earlier, self._tree = self._tree, self._git("write-tree").decode().strip()
        names = self._git("diff-tree", "-r", "--name-only", "-z", earlier, self._tree)
        differing = {*map(os.fsdecode, names.split(b"\0")), *flawed, *self._flaws}
        if not (files := {path: file for path, file in files.items() if path in differing}):
            return None
        step_diff = self._git("diff-tree", "-M", "-p", earlier, self._tree)
        patch = self._git("diff-tree", "--binary", "--full-index", "-M", "-p", self._base, self._tree)
        if max(len(patch), len(step_diff)) > limits.SNAPSHOT_BYTES:
            raise TooLarge
        flaws = [f"{self._redact(path)} {flaw}" for path, flaw in sorted(self._flaws.items())]
        if (redacted := self._redact.patch(patch)) != patch:
            flaws.append("a secret was redacted")
        return Snapshot(files, self._redact.patch(step_diff), redacted, flaws)

    def _record(self, touched: list[str]) -> dict[str, File]:
        sizes = [self._seen[path][1] for path in touched if path in self._seen]
        if sum(size for size in sizes if size <= limits.SNAPSHOT_FILE_BYTES) > limits.SNAPSHOT_BYTES:
            raise TooLarge
        if not self._store.exists():
            create_store(self._store)
            lenders = self._shadow.stores
            objects = b"\n".join(bytes(store / "objects") for store in lenders)
            (self._store / "objects/info/alternates").write_bytes(objects)
            shutil.copy(lenders[0] / "index", self._store / "index")
        files, entries = {}, []
        for path in touched:
            file, mode, content, flaw = self._read(path, limits.SNAPSHOT_FILE_BYTES)
            files[path] = file
            self._flaws.pop(path, None)
            if flaw:
                self._flaws[path] = flaw
            if file.kind is Kind.DELETED:
                self._seen.pop(path, None)
                entries.append((b"0", _NO_OBJECT, path))
            elif content is not None:
                name = write_object(self._store, [b"blob %d\0" % len(content), content])
                entries.append((git_mode(mode), name, path))
        # Removals first: a file may have taken the place of a folder.
        listing = (b"%s %s\t%s\0" % (mode, name, os.fsencode(path)) for mode, name, path in sorted(entries))
        self._git("update-index", "--replace", "-z", "--index-info", stdin=b"".join(listing))
        return files

    def _read(self, path: str, room: int) -> tuple[File, int, bytes | None, str]:
        """The file, its mode, what git may have of it, and how that falls short."""
        if path not in self._seen:
            return File(Kind.DELETED), 0, None, ""
        most, size, raw = min(room, limits.SNAPSHOT_FILE_BYTES), self._seen[path][1], b""
        try:
            mode, raw = live_files.read(self._shadow.workspace, path, most + 1) if size <= most else (0, b"")
        except PermissionError:
            return File(Kind.UNREADABLE, size), 0, None, "could not be read"
        except OSError:
            return File(Kind.DELETED), 0, None, ""
        if max(size, len(raw)) > most:
            return File(Kind.HUGE, max(size, len(raw))), 0, None, "is too large to keep"
        if b"\0" in raw:
            if self._redact.find_in_binary(raw):
                return File(Kind.BINARY, len(raw)), 0, None, "holds a secret"
            return File(Kind.BINARY, len(raw)), mode, raw, ""
        content = self._redact(raw)
        file = File(Kind.LINK if stat.S_ISLNK(mode) else Kind.TEXT, len(raw), content)
        return file, mode, content, "" if content == raw else "holds a secret, which was redacted"

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return git("--git-dir=.", *arguments, cwd=self._store, stdin=stdin)
