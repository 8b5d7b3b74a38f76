"""A temporary folder for each process, which a later one clears away if this one is killed."""

import atexit
import contextlib
import fcntl
import os
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

from runners.workspace import trees

_PREFIX = "evalweb-process-"
_making = threading.Lock()
# Few, so that trees which wait to be deleted cannot fill the disk.
_removals = threading.BoundedSemaphore(4)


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


def remove_in_background(tree: Path) -> None:
    """Moves it out of the way, to be deleted while work goes on. If that cannot be done, it stays."""
    _removals.acquire()
    try:
        aside = Path(tempfile.mkdtemp(dir=process_folder(), prefix="removing-"))
        with contextlib.suppress(OSError):
            tree.rename(aside / "tree")
        # No daemon, so that the process waits for it before it exits.
        threading.Thread(target=_remove, args=[aside], daemon=False).start()
    except (OSError, RuntimeError):
        _removals.release()


def _remove(aside: Path) -> None:
    try:
        with contextlib.suppress(OSError):
            # A process, since in a thread each file would take the interpreter from the trials.
            subprocess.run(["rm", "-rf", aside], stderr=subprocess.DEVNULL, start_new_session=True)
        _clear(aside, os.getpid())
    finally:
        _removals.release()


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
