"""Keeps the garbage collector from searching what a command loads at its start, all of which stays."""

import atexit
import gc
import io
from contextlib import suppress

# New objects between two collections.
_WHILE_LOADING, _AFTERWARDS = 100_000, 2000


def loading() -> None:
    gc.set_threshold(_WHILE_LOADING)
    atexit.register(_spare_the_last_collection)


def loaded() -> None:
    """It does nothing in a process that is not the `evalweb` command."""
    if gc.get_threshold()[0] == _WHILE_LOADING:
        gc.freeze()
        gc.set_threshold(_AFTERWARDS)


def _spare_the_last_collection() -> None:
    """All that we need of it is that the files which a custom agent left open are flushed."""
    buffered = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}
    for file in [each for each in gc.get_objects() if type(each) in buffered]:
        with suppress(OSError, ValueError, RuntimeError):
            file.flush()
    gc.freeze()
