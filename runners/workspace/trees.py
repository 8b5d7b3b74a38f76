"""A tree as a tar archive. Equal trees give equal bytes, so an archive's hash names its content."""

import contextlib
import io
import os
import shutil
import stat
import tarfile
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

from runners import limits
from runners.failures import InputError

# What tools leave behind in a folder that someone has worked in.
LITTER = {".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store", "Thumbs.db"}


class BadTree(InputError, OSError):
    """It is damaged, too large, or would not stay in its folder."""


def inner_path(name: str, *, under: str = ".") -> PurePosixPath:
    """For a name from outside. Raises BadTree unless a tree can hold it."""
    path = PurePosixPath(under, name)
    parts = {part.lower() for part in path.parts}
    if path.is_absolute() or not path.name or {"..", ".git"} & parts or "\0" in str(path):
        raise BadTree(f"{name!r} would land outside the tree")
    if len(path.parts) > limits.FOLDER_DEPTH:
        raise BadTree(f"{name[:80]!r}… lies more than {limits.FOLDER_DEPTH} folders deep. Flatten it")
    return path


def leads_out(root: Path, path: str) -> bool:
    """By a link on its way, too."""
    return not Path(os.path.realpath(root / path)).is_relative_to(os.path.realpath(root))


def holds_folder(root: Path, path: str) -> bool:
    return not leads_out(root, path) and os.path.isdir(root / path)  # noqa: PTH112 - it never raises


def write_link(root: Path, path: str, target: str) -> None:
    archive = io.BytesIO()
    with TreeWriter(archive) as tree:
        tree.add(path, stat.S_IFLNK, target=target)
    archive.seek(0)
    unpack(archive, root)


class TreeWriter(contextlib.AbstractContextManager["TreeWriter"]):
    def __init__(self, archive: IO[bytes]) -> None:
        self._tar = tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8")  # noqa: SIM115

    def __exit__(self, *_: object) -> None:
        self._tar.close()

    def add(
        self, path: str, mode: int, *, size: int = 0, content: IO[bytes] | None = None, target: str = ""
    ) -> None:
        entry = tarfile.TarInfo(path)
        if stat.S_ISLNK(mode):
            entry.type, entry.linkname, entry.mode = tarfile.SYMTYPE, target, 0o777
        elif stat.S_ISDIR(mode):
            entry.type, entry.mode = tarfile.DIRTYPE, mode & 0o755 | 0o700
        else:
            # Write access for group and others comes from the umask, not from the task's author.
            entry.size, entry.mode = size, mode & 0o755 | 0o400
        self._tar.addfile(entry, content)


def pack(folders: Sequence[Path], archive: IO[bytes], *, leave_out: Collection[str] = ()) -> None:
    """Archive the folders as one tree, later ones laid over earlier ones. A missing folder is empty."""
    try:
        files = {name: file for folder in folders if folder.is_dir() for name, file in _walk(folder, "")}
        files = {name: file for name, file in files.items() if name.split("/")[0].lower() not in leave_out}
        with TreeWriter(archive) as tree:
            for name in sorted(files, key=lambda name: name.split("/")):
                _add(tree, name, files[name])
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read ({error.strerror}). Fix or remove it.") from None


def _walk(folder: Path, prefix: str) -> Iterator[tuple[str, Path]]:
    if prefix.count("/") >= limits.FOLDER_DEPTH:
        raise InputError(
            f"{prefix[:80]}… is {limits.FOLDER_DEPTH} folders deep, which is too many. Flatten it."
        )
    for entry in list(os.scandir(folder)):
        if entry.name not in LITTER:
            yield prefix + entry.name, Path(entry.path)
            if entry.is_dir(follow_symlinks=False):
                yield from _walk(Path(entry.path), f"{prefix}{entry.name}/")


def _add(tree: TreeWriter, name: str, file: Path) -> None:
    status = file.lstat()
    if stat.S_ISREG(status.st_mode):
        with file.open("rb") as content:
            tree.add(name, status.st_mode, size=status.st_size, content=content)
    elif stat.S_ISLNK(status.st_mode):
        tree.add(name, status.st_mode, target=os.readlink(file))
    elif stat.S_ISDIR(status.st_mode):
        tree.add(name, status.st_mode)
    else:
        raise InputError(f"{file}: is a socket, pipe or device, which a task cannot hold. Remove it.")


def unpack(
    archive: IO[bytes], root: Path, *, under: str = ".", skip: Callable[[str], bool] = lambda name: False
) -> list[str]:
    """Lay the tree over `root/under`, replacing whatever is in its way and never following a link.

    Returns the paths of its files and links.
    """
    written, replaced = [], False
    real_folders = {PurePosixPath(".")}

    def make_folder(folder: PurePosixPath) -> None:
        nonlocal replaced
        if folder not in real_folders:
            make_folder(folder.parent)
            if (root / folder).is_symlink() or not (root / folder).is_dir():
                replaced |= os.path.lexists(root / folder)
                remove(root / folder)
                (root / folder).mkdir()
            real_folders.add(folder)

    with _opened(archive) as tar:
        for entry in _members(tar):
            if skip(entry.name):
                continue
            path = inner_path(entry.name, under=under)
            if entry.isdir():
                make_folder(path)
                (root / path).chmod(entry.mode & 0o777 | 0o700)
                continue
            make_folder(path.parent)
            if (root / path).is_dir():
                # It may be one of them, on macOS even under another spelling.
                real_folders, replaced = {PurePosixPath(".")}, True
            remove(root / path)
            if entry.issym():
                (root / path).symlink_to(entry.linkname)
            elif content := tar.extractfile(entry):
                with (root / path).open("xb") as file:
                    shutil.copyfileobj(content, file)
                    os.fchmod(file.fileno(), entry.mode & 0o777 | 0o400)
            written.append(str(path))
    return [path for path in written if _is_still_there(root, path)] if replaced else written


def _is_still_there(root: Path, path: str) -> bool:
    """A later entry may have put a link where its folder was, and callers would read through that."""
    file = Path(os.path.realpath(root), path)
    return os.path.realpath(file.parent) == str(file.parent) and (file.is_symlink() or file.is_file())


@contextlib.contextmanager
def _opened(archive: IO[bytes]) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(fileobj=archive, mode="r|", encoding="utf-8") as tar:
            yield tar
    except (tarfile.TarError, ValueError, RecursionError) as error:
        raise BadTree(f"The tree's archive is damaged ({error})") from None


def _members(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    size = 0
    for count, entry in enumerate(tar, 1):
        is_plain = entry.isfile() and not entry.issparse() and entry.size >= 0
        if not (is_plain or entry.isdir() or (entry.issym() and entry.linkname)):
            raise BadTree(f"{entry.name!r} is not a plain file, a folder or a symbolic link")
        if count > limits.TREE_ENTRIES or (size := size + entry.size) > limits.TREE_BYTES:
            most = f"{limits.TREE_ENTRIES:,} files and {limits.TREE_BYTES // 10**9} GB"
            raise BadTree(f"A tree holds at most {most}. Let `setup` fetch the rest")
        yield entry


def write_file(root: Path, path: str, content: bytes) -> None:
    """Write one file as `unpack` would, in a folder where an agent may have left links."""
    archive = io.BytesIO()
    with TreeWriter(archive) as tree:
        tree.add(path, stat.S_IFREG | 0o600, size=len(content), content=io.BytesIO(content))
    archive.seek(0)
    unpack(archive, root)


def read_file(archive: IO[bytes], path: str) -> bytes | None:
    with _opened(archive) as tar:
        for entry in _members(tar):
            if entry.name == path and entry.isfile() and (content := tar.extractfile(entry)):
                return content.read()
    return None


def entries(archive: IO[bytes]) -> Iterator[tuple[tarfile.TarInfo, bytes]]:
    """Its files with their content, and its links with their target."""
    with _opened(archive) as tar:
        for entry in _members(tar):
            if entry.issym():
                yield entry, os.fsencode(entry.linkname)
            elif entry.isfile() and (content := tar.extractfile(entry)):
                yield entry, content.read()


def remove(path: Path) -> None:
    """Delete a file, link or folder if it is there, read-only folders (Go's module cache) included."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(0o700)
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(0o700)
        shutil.rmtree(path)
