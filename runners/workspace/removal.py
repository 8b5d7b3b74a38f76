"""Deletes folders while work goes on, several with one `rm`.

In a thread of ours, each of their files would take the interpreter from the trials.
"""

import atexit
import contextlib
import os
import subprocess
import tempfile
import threading
from pathlib import Path

from runners.workspace import trees
from runners.workspace.temporary import process_folder

_GATHER_S = 0.2
# Few, so that trees which wait to be deleted cannot fill the disk.
_MOST_BINS = 3


class _Bins:
    def __init__(self) -> None:
        self._filling: Path | None = None
        self._lock, self._exiting = threading.Lock(), threading.Event()
        self._room = threading.BoundedSemaphore(_MOST_BINS)

    def take(self, folder: Path) -> None:
        with self._lock:
            self._filling = self._filling or self._open()
            folder.rename(self._filling / folder.name)

    def _open(self) -> Path:
        self._room.acquire()
        try:
            opened = Path(tempfile.mkdtemp(dir=process_folder(), prefix="removing-"))
            threading.Thread(target=self._empty, args=[opened], daemon=True).start()
        except BaseException:
            self._room.release()
            raise
        # Anew, so that it comes before the process's folder is cleared.
        atexit.unregister(self._finish)
        atexit.register(self._finish)
        return opened

    def _empty(self, opened: Path) -> None:
        try:
            self._exiting.wait(_GATHER_S)
            with self._lock:
                self._filling = None
            with contextlib.suppress(OSError, RuntimeError):
                subprocess.run(["rm", "-rf", opened], stderr=subprocess.DEVNULL, start_new_session=True)
            with contextlib.suppress(OSError, RecursionError):
                trees.remove(opened)
        finally:
            self._room.release()

    def _finish(self) -> None:
        self._exiting.set()
        with contextlib.ExitStack() as all_emptied:
            for _ in range(_MOST_BINS if self is _bins else 0):
                all_emptied.enter_context(self._room)


_bins = _Bins()


def remove_in_background(folder: Path) -> None:
    """It is gone from its place at once. What a container left as root stays in the temporary folder."""
    try:
        _bins.take(folder)
    except (OSError, RuntimeError):  # A full disk, another file system, or no thread to be had.
        with contextlib.suppress(OSError, RecursionError):
            trees.remove(folder)


def _start_afresh() -> None:
    global _bins
    _bins = _Bins()


os.register_at_fork(after_in_child=_start_afresh)
