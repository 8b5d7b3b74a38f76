"""Copies a tree with `cp -a`, which is twice as quick as shutil.copytree, and a large one with several."""

import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

# For each `cp`: worth a process, and few enough names for one command line.
_SHARE = 400
_AT_ONCE = 4


def count_files(files: Sequence[str]) -> Counter[str]:
    """How many lie under each folder. A folder's path ends in a slash, and the top's is empty."""
    names = (["", *(f"{name}/" for name in file.split("/")[:-1])] for file in files)
    return Counter(folder for on_the_way in names for folder in accumulate(on_the_way))


def copy_tree(source: Path, destination: Path, counts: Mapping[str, int] | None = None) -> None:
    """`counts`, from `count_files`, only divides the work: a file that it lacks is copied too."""
    source = Path(os.path.realpath(source))
    if not counts or counts[""] <= 2 * _SHARE:
        _copy([source], destination)
        return
    divided = sorted(folder for folder, count in counts.items() if count > _SHARE)
    for folder in divided:
        (destination / folder).mkdir()
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        copying = [
            pool.submit(_copy, share, destination / folder)
            for folder in divided
            for share in _shares(source, folder, counts)
        ]
    for each in copying:
        each.result()
    for folder in reversed(divided):
        shutil.copystat(source / folder, destination / folder)


def _shares(source: Path, folder: str, counts: Mapping[str, int]) -> Iterator[list[Path]]:
    share, size = list[Path](), 0
    for path in (source / folder).iterdir():
        if (count := counts.get(f"{folder}{path.name}/", 1)) > _SHARE:
            continue  # It is divided itself.
        if size + count > _SHARE:
            yield share
            share, size = [], 0
        share.append(path)
        size += count
    if share:
        yield share


def _copy(sources: Sequence[Path], destination: Path) -> None:
    command = [_program("cp", os.environ.get("PATH")), "-a", *map(str, sources), str(destination)]
    copy = subprocess.run(command, stderr=subprocess.PIPE, start_new_session=True)
    if copy.returncode:
        raise OSError(copy.stderr.decode(errors="replace").strip().partition("\n")[0])


@lru_cache(maxsize=4)
def _program(name: str, search_path: str | None) -> str:
    return shutil.which(name, path=search_path) or name
