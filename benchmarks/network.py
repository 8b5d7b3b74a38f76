"""Keeps the measured programs off the network, where the system has network namespaces."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess

_INSIDE = "BENCH_UNSHARED"
_SET_FLAGS, _UP = 0x8914, 0x1


def leave(again: list[str]) -> bool:
    """Replaces this process by `again` in a namespace with loopback alone. There it returns True."""
    if os.environ.get(_INSIDE):
        with socket.socket() as handle:
            fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        return True
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else [])]
    if shutil.which("unshare") and subprocess.run([*unshare, "true"], capture_output=True).returncode == 0:
        os.execvpe("unshare", [*unshare, *again], os.environ | {_INSIDE: "1"})
    return False
