"""Names a process so that another one on the same machine can see at once that it has died."""

import os
import socket
from functools import cache
from pathlib import Path

import psutil

# On a machine that nobody has, so whatever it holds is lost once the lease has run out.
BEFORE_RESTORE = "before-the-restore 0 0"


@cache
def _machine() -> str:
    # Two containers can share a host name and still not see each other's processes.
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}/{namespace.stat().st_ino if namespace.exists() else 0}"


def this_process() -> str:
    return _name(os.getpid())


@cache
def _name(pid: int) -> str:
    return f"{_machine()} {pid} {psutil.Process(pid).create_time():.0f}"


def _parts(name: str) -> list[str]:
    return name.rsplit(" ", 2)


def host_and_pid(name: str) -> tuple[str, int]:
    machine, pid, _ = _parts(name)
    return machine.partition("/")[0], int(pid)


def is_alive(name: str) -> bool | None:
    """None when that cannot be seen from here; then only its lease can tell."""
    machine, pid, started = _parts(name)
    if machine != _machine():
        return None
    try:
        process = psutil.Process(int(pid))
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        # Another start time means that the pid was used again, or that the clock was set.
        return True if abs(process.create_time() - int(started)) < 2 else None
    except psutil.NoSuchProcess:
        return False
    except psutil.Error:
        return None
