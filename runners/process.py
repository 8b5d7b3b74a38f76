"""Runs a command under a time limit, streams what it prints, and leaves none of its processes behind."""

import contextlib
import io
import os
import secrets
import selectors
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from runners import limits
from runners.supervisors import Supervisor

_MARKER = "EVALWEB_PROCESS"
_TICK_S = 0.05

Sink = Callable[[bytes], None]
Checkpoint = Callable[[], None]
"""Called many times a second while a command runs. Whatever it raises stops the command."""


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    """The first is a path: it is not looked up on PATH."""
    cwd: Path
    env: Mapping[str, str]
    timeout_s: float
    stdin: bytes = b""


@dataclass(frozen=True)
class Exit:
    code: int
    """128 + n for signal n, as in a shell."""
    timed_out: bool = False
    overflowed: bool = False
    """It was stopped for printing more than `limits.OUTPUT_BYTES`."""


def run(command: Command, *, stdout: Sink, stderr: Sink | None = None, checkpoint: Checkpoint) -> Exit:
    """Without a sink of its own, stderr joins stdout. Raises OSError if the system refuses to start it."""
    marker, started = secrets.token_hex(8), time.time()
    with contextlib.ExitStack() as ours:
        with contextlib.ExitStack() as theirs:
            watched_end, lifeline = _pipe(theirs, ours)
            stdin = theirs.enter_context(tempfile.TemporaryFile())
            stdin.write(command.stdin)
            stdin.seek(0)
            pipes = [_pipe(ours, theirs) for _ in range(2 if stderr else 1)]
            given = [file.fileno() for file in (watched_end, stdin, pipes[0][1], pipes[-1][1])]
            supervisor = Supervisor.available()
            supervisor.start(command.argv, command.cwd, {**command.env, _MARKER: marker}, given)
        try:
            sinks = {pipes[0][0]: stdout} | ({pipes[1][0]: stderr} if stderr else {})
            printed = _pump(supervisor, sinks, lifeline, command.timeout_s, checkpoint)
            stopped, overflowed = lifeline.closed, printed > limits.OUTPUT_BYTES
        finally:
            lifeline.close()
            code = supervisor.finish()
            if code < 0 or sys.platform != "linux":
                _kill_marked(marker, since=started)
    return Exit(code if code >= 0 else 128 - code, stopped and not overflowed, overflowed)


def _pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    read_end, write_end = os.pipe()
    return reader.enter_context(io.FileIO(read_end)), writer.enter_context(io.FileIO(write_end, "w"))


def _pump(
    supervisor: Supervisor,
    sinks: Mapping[IO[bytes], Sink],
    lifeline: IO[bytes],
    timeout_s: float,
    checkpoint: Checkpoint,
) -> int:
    """Feed the sinks until the command has ended, closing the lifeline at a limit. Returns the bytes read."""
    deadline, printed = time.monotonic() + timeout_s, 0
    # A process that could not be killed may hold the pipes open, so the end is not always their end.
    give_up_at = deadline + 10
    with selectors.PollSelector() as selector:
        for pipe, sink in sinks.items():
            selector.register(pipe, selectors.EVENT_READ, sink)
        while selector.get_map():
            checkpoint()
            ended = supervisor.has_ended()
            if not ended and (time.monotonic() >= deadline or printed > limits.OUTPUT_BYTES):
                lifeline.close()
            ready = selector.select(0 if ended else _TICK_S)
            for key, _ in ready:
                if chunk := os.read(key.fd, 1 << 20):
                    printed += len(chunk)
                    if printed <= limits.OUTPUT_BYTES:
                        key.data(chunk)
                else:
                    selector.unregister(key.fileobj)
            if (ended and not ready) or time.monotonic() >= give_up_at:
                break
            if ended:
                give_up_at = min(give_up_at, time.monotonic() + 2)
    return printed


def _kill_marked(marker: str, *, since: float) -> None:
    """Where the supervisor could not (it was killed, or this is macOS), find its orphans by a variable."""
    import psutil

    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.create_time() >= since - 2 and process.environ().get(_MARKER) == marker:
                process.kill()


class Lines:
    """A sink that hands on whole lines of any length, with invalid UTF-8 replaced."""

    def __init__(self, on_line: Callable[[str], None]) -> None:
        self._on_line = on_line
        self._pieces: list[bytes] = []

    def __call__(self, chunk: bytes) -> None:
        *ended, rest = chunk.split(b"\n")
        for piece in ended:
            self._pieces.append(piece)
            self.close()
        self._pieces.append(rest)

    def close(self) -> None:
        """Hand on what is left: a killed process leaves half a line, and that is evidence."""
        line, self._pieces = b"".join(self._pieces), []
        if line.strip():
            self._on_line(line.decode(errors="replace").rstrip("\r"))


class Transcript:
    """A sink that keeps the start and the end of an output of any length."""

    def __init__(self, keep_bytes: int) -> None:
        self._half = keep_bytes // 2
        self._head, self._tail = bytearray(), bytearray()
        self.size = 0

    def __call__(self, chunk: bytes) -> None:
        room = self._half - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[: -self._half]
        self.size += len(chunk)

    @property
    def text(self) -> str:
        left_out = self.size - len(self._head) - len(self._tail)
        gap = f"\n… {left_out:,} bytes left out …\n".encode() if left_out else b""
        return (self._head + gap + self._tail).decode(errors="replace")
