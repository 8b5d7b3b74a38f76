"""Reads all that an agent could see of a task: its start tree, what setup adds, and any git history there."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from evalweb.core.batches import in_batches
from runners.process import Checkpoint
from runners.textfiles import likely_encodings
from runners.workspace.git import GitError, create_repository, git

LARGEST_FILE = 2_000_000
_MOST_HISTORY_BYTES, _OBJECTS_AT_ONCE = 500_000_000, 200


def texts(files: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, str]]:
    """Without binary files."""
    for path, content in files:
        text = content.decode(next(likely_encodings(content[:1000])), "replace").lstrip("\ufeff")
        if "\0" not in text:
            yield path, text


def read(root: Path, paths: Iterable[str], checkpoint: Checkpoint) -> Iterator[tuple[str, bytes]]:
    for path in paths:
        checkpoint()
        file = root / path
        with suppress(OSError):
            if not file.is_symlink() and file.is_file() and file.stat().st_size <= LARGEST_FILE:
                yield path, file.read_bytes()


def survey(root: Path) -> tuple[list[str], list[Path]]:
    """The paths of its files, and its git repositories and bundles, whatever they are called."""
    files, repositories = [], []
    for folder, subfolders, names in os.walk(root):
        if "objects" in subfolders and "HEAD" in names:
            repositories.append(Path(folder))
            subfolders.clear()
            continue
        subfolders.sort()
        files += [Path(folder, name).relative_to(root).as_posix() for name in sorted(names)]
        repositories += [Path(folder, name) for name in names if name.endswith(".bundle")]
    return files, repositories


def history(repository: Path, start: Path, scratch: Path, checkpoint: Checkpoint) -> Iterator[bytes]:
    """Every file and commit that it holds beyond those of the `start` repository, reachable or not."""
    # Through a store of our own, since a repository's settings can make git run programs.
    create_repository(scratch, "\tbare = true\n")
    with suppress(GitError):  # It only looked like one.
        if repository.is_dir():
            (scratch / "objects/info/alternates").write_bytes(bytes(repository / "objects"))
        else:
            git("--git-dir", scratch, "bundle", "unbundle", repository, cwd=scratch)
        known, wanted, size = _objects(start), [], 0
        for name, length in _objects(scratch).items():
            if (
                name not in known
                and length <= LARGEST_FILE
                and (size := size + length) <= _MOST_HISTORY_BYTES
            ):
                wanted.append(name)
        for batch in in_batches(wanted, _OBJECTS_AT_ONCE):
            checkpoint()
            asked = b"\n".join(batch)
            answer, at = git("--git-dir", scratch, "cat-file", "--batch", cwd=scratch, stdin=asked), 0
            while at < len(answer):
                begin = answer.index(b"\n", at) + 1
                end = begin + int(answer[at:begin].split()[2])
                yield answer[begin:end]
                at = end + 1


def _objects(repository: Path) -> dict[bytes, int]:
    listed = git("--git-dir", repository, "cat-file", "--batch-all-objects", "--batch-check", cwd=repository)
    rows = (line.split() for line in listed.splitlines())
    return {row[0]: int(row[2]) for row in rows if row[1] in (b"blob", b"commit")}
