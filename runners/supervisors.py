"""Starts supervisors and talks to them. One that is done takes the next command: Python is slow to start."""

import atexit
import contextlib
import errno
import marshal
import os
import select
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path

from runners import limits
from runners.supervisor import LENGTH_BYTES

_PROGRAM = Path(__file__).with_name("supervisor.py")
_MOST_IDLE = 8

_idle: deque["Supervisor"] = deque()


class Supervisor:
    def __init__(self) -> None:
        self._file_bytes, self._cwd = limits.FILE_BYTES, ""
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-IS", _PROGRAM, str(self._file_bytes)],
                cwd="/",
                env={name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ},
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._answer = select.poll()
        self._answer.register(self._control, select.POLLIN)

    @classmethod
    def available(cls) -> "Supervisor":
        with contextlib.suppress(IndexError):
            while True:
                idle = _idle.pop()
                if idle._file_bytes == limits.FILE_BYTES and not idle.has_ended():
                    return idle
                idle.dismiss()
        return cls()

    def start(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], descriptors: list[int]) -> None:
        """`descriptors` are the lifeline, stdin, stdout and stderr."""
        self._cwd = str(Path(cwd).absolute())
        words = [os.fsencode(word) for word in argv]
        variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
        request = marshal.dumps((words, os.fsencode(self._cwd), variables))
        try:
            if b"\0" in b"".join([*words, *variables, *variables.values()]) or b"=" in b"".join(variables):
                raise ValueError("A command cannot hold a null byte, nor a variable's name an equals sign.")
            socket.send_fds(self._control, [len(request).to_bytes(LENGTH_BYTES)], descriptors)
            self._control.sendall(request)
        except BaseException:
            self.dismiss()
            raise

    def has_ended(self) -> bool:
        """The command, or the supervisor itself."""
        return bool(self._answer.poll(0))

    def finish(self) -> int:
        """The command's exit status, or minus a signal's number if the supervisor died before it could tell.

        Raises OSError if the system refused to start the command.
        """
        try:
            answer = self._control.recv(256) if self._answer.poll(10_000) else b""
        except ConnectionError:
            answer = b""
        if not answer:
            self._process.kill()
            return min(self.dismiss(), -1)
        code, refusal, is_free = marshal.loads(answer)
        cwd = self._cwd  # Another thread may take it at once.
        if is_free and len(_idle) < _MOST_IDLE:
            _idle.append(self)
        else:
            self.dismiss()
        if refusal:
            raise OSError(refusal, os.strerror(refusal), None if refusal == errno.E2BIG else cwd)
        return int(code)

    def dismiss(self) -> int:
        with contextlib.suppress(OSError):
            # A forked process may hold the socket too, so closing it would not be enough.
            self._control.shutdown(socket.SHUT_RDWR)
        self._control.close()
        try:
            return self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()


@atexit.register
def _dismiss_idle() -> None:
    with contextlib.suppress(IndexError):
        while True:
            _idle.pop().dismiss()


def _disown_idle() -> None:
    while _idle:
        _idle.pop()._control.close()


os.register_at_fork(after_in_child=_disown_idle)
