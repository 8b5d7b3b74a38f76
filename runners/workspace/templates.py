"""A start tree, unpacked once and committed, from which every workspace is copied."""

import os
import shutil
import stat
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO

from runners.workspace import trees
from runners.workspace.copying import count_files
from runners.workspace.git import GitError, create_repository, git
from runners.workspace.ignores import IgnoreRules

# The agent's HOME is fresh, and git refuses to commit for nobody.
_CONFIG = (
    "[user]\n\tname = evalweb\n\temail = evalweb@localhost\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n"
)
# A fixed author and date give the start commit the same id on every machine.
_COMMIT = b"commit refs/heads/main\ncommitter evalweb <evalweb@localhost> 946684800 +0000\ndata 6\nStart\n\n"
_building: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)


@dataclass(frozen=True)
class Template:
    folder: Path

    @property
    def tree(self) -> Path:
        return self.folder / "tree"

    @property
    def commit(self) -> str:
        return (self.tree / ".git/refs/heads/main").read_text().strip()

    @property
    def history(self) -> Path:
        """The `.git` that an adopted tree came with, if any."""
        return self.folder / "history"

    @cached_property
    def ignores(self) -> IgnoreRules:
        return IgnoreRules(self.tree, self.files())

    @cached_property
    def counts(self) -> Mapping[str, int]:
        return count_files(self.files())

    @cached_property
    def links(self) -> list[str]:
        return [file for file in self.files() if (self.tree / file).is_symlink()]

    def files(self) -> list[str]:
        return [file for file in os.fsdecode((self.folder / "files").read_bytes()).split("\0") if file]


def template(folder: Path, open_archive: Callable[[], IO[bytes]]) -> Template:
    """The template kept in `folder`, built from the archive on first use."""

    def unpack(tree: Path) -> list[str]:
        with open_archive() as archive:
            return trees.unpack(archive, tree)

    return _built_once(folder, unpack)


def adopted(folder: Path, fetch: Callable[[Path], None]) -> Template:
    """Of a folder that was worked in. What it ignores, such as a build, stays but is not followed."""

    def take(tree: Path) -> list[str]:
        fetch(tree)
        history = Template(tree.parent).history
        if os.path.lexists(tree / ".git"):
            (tree / ".git").rename(history)
        present, tracked = sorted(_files_under(tree, "")), _in_index(history, tree.parent / "reading")
        ignoring = [path for path in present if path.endswith(".gitignore") and "node_modules/" not in path]
        rules = IgnoreRules(tree, [path for path in present if path in tracked] or ignoring)
        return [path for path in present if not rules.hides(path)]

    return _built_once(folder, take)


def _files_under(folder: Path, prefix: str) -> Iterator[str]:
    for entry in list(os.scandir(folder)):
        if entry.name.lower() == ".git":
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _files_under(Path(entry.path), f"{prefix}{entry.name}/")
        elif entry.is_symlink() or entry.is_file():
            yield prefix + entry.name


def _in_index(history: Path, scratch: Path) -> set[str]:
    """Read in a repository of our own, since that one's settings may run commands."""
    index = history / "index"
    if history.is_symlink() or index.is_symlink() or not index.is_file():
        return set()
    create_repository(scratch, "")
    try:
        shutil.copy(index, scratch)
        return set(os.fsdecode(git("--git-dir=.", "ls-files", "-z", cwd=scratch)).split("\0"))
    except GitError:
        return set()
    finally:
        trees.remove(scratch)


def _built_once(folder: Path, fill: Callable[[Path], list[str]]) -> Template:
    with _building[folder]:
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            draft = Path(tempfile.mkdtemp(dir=folder.parent, prefix="draft-"))
            try:
                _build(draft, fill)
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # Else another process was quicker.
                    raise
            finally:
                trees.remove(draft)
    return _remembered(folder)


@lru_cache(maxsize=32)
def _remembered(folder: Path) -> Template:
    return Template(folder)


def _build(folder: Path, fill: Callable[[Path], list[str]]) -> None:
    """`fill` writes the tree, and returns the files to commit."""
    tree = folder / "tree"
    tree.mkdir()
    files = fill(tree)
    (folder / "files").write_bytes(os.fsencode("\0".join(files)))
    create_repository(tree / ".git", _CONFIG)
    # fast-import writes one pack, which copies quickly, and applies no ignore rule or line-end filter.
    with tempfile.TemporaryFile() as stream:
        stream.write(_COMMIT)
        for path in files:
            _write_file(stream, path, tree / path)
        stream.seek(0)
        git("-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", cwd=tree, stdin=stream)
    git("-c", "core.protectNTFS=false", "read-tree", "main", cwd=tree)
    trees.remove(tree / ".git/logs")


def git_mode(mode: int) -> bytes:
    return b"120000" if stat.S_ISLNK(mode) else b"100755" if mode & stat.S_IXUSR else b"100644"


def _write_file(stream: IO[bytes], path: str, file: Path) -> None:
    status = file.lstat()
    quoted = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
    stream.write(b'M %s inline "%s"\ndata %d\n' % (git_mode(status.st_mode), quoted, status.st_size))
    if file.is_symlink():
        stream.write(os.readlink(bytes(file)))
    else:
        with file.open("rb") as content:
            shutil.copyfileobj(content, stream)
    stream.write(b"\n")
