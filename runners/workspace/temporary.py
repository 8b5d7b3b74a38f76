"""A temporary folder for each process, which a later one clears away if this one is killed."""

import atexit
import contextlib
import fcntl
import os
import tempfile
import threading
from functools import cache
from pathlib import Path

from runners.workspace import trees

_PREFIX = "evalweb-process-"
_making = threading.Lock()


def process_folder() -> Path:
    with _making:
        folder = _folder_of(os.getpid(), tempfile.gettempdir())
        if not folder.exists():  # The system clears old temporary files, even those of a live server.
            _folder_of.cache_clear()
        return _folder_of(os.getpid(), tempfile.gettempdir())


@cache
def _folder_of(pid: int, parent: str) -> Path:
    clear_abandoned()
    draft = Path(tempfile.mkdtemp(dir=parent, prefix="evalweb-new-")).resolve()
    # Never closed: the system frees the lock when this process dies, however it dies.
    fcntl.flock(os.open(draft, os.O_RDONLY), fcntl.LOCK_EX)
    folder = draft.rename(draft.with_name(_PREFIX + draft.name.removeprefix("evalweb-new-")))
    atexit.register(_clear, folder, pid)
    return folder


def clear_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            held = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if os.fstat(held).st_uid == os.getuid():
                    fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _clear(folder, os.getpid())
            finally:
                os.close(held)


def _clear(folder: Path, pid: int) -> None:
    if pid == os.getpid():
        with contextlib.suppress(OSError, RecursionError):
            trees.remove(folder)
