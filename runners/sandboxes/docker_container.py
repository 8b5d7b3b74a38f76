"""One running container: its start, the commands in it, and its end, even after a crash."""

import contextlib
import os
import re
import secrets
import selectors
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import psutil

from runners import limits, process
from runners.process import Checkpoint, Command, Exit, Sink, Transcript
from runners.sandboxes.base import SandboxError
from runners.sandboxes.docker_engine import Engine, ending
from runners.supervisor import GRACE_S
from runners.workspace.temporary import process_folder

_KEEPER = Path(__file__).with_name("docker_keeper.sh")
_OWNER, _NAME = "evalweb.owner", re.compile(r"evalweb-(\d+)-[0-9a-f]{12}")
_PATIENCE_S = 120
# The variables come as the first line of stdin, so that no command line or engine's record holds them.
_ENTER = 'IFS= read -r evalweb_line && evalweb_newline="\n" && eval "$evalweb_line" && exec "$@"'
# A client whose input is left unread may fail, and lose the command's exit status.
_TAKE_STDIN = "cat >/dev/shm/stdin && exec </dev/shm/stdin && rm /dev/shm/stdin || exit"
_STARTED = b"evalweb: started\n"


class _Overdue(Exception):
    pass


def identity() -> tuple[str, list[str]]:
    """A name for a new container, and the options that mark it as this process's."""
    name = f"evalweb-{os.getpid()}-{secrets.token_hex(6)}"
    return name, ["--name", name, "--label", f"{_OWNER}={_account()}"]


def _account() -> str:
    """A process id means something only on one machine, in one namespace."""
    namespace = Path("/proc/self/ns/pid")
    return f"{os.getuid()}@{socket.gethostname()}/{namespace.stat().st_ino if namespace.exists() else 0}"


def remove_abandoned(engine: Engine) -> None:
    listed = engine.call("ps", "--all", "--filter", f"label={_OWNER}={_account()}", "--format", "{{.Names}}")
    for name in listed.split():
        if (ours := _NAME.fullmatch(name)) and not psutil.pid_exists(int(ours[1])):
            remove(engine, name)


def remove(engine: Engine, name: str) -> None:
    # It may be gone already. If the engine is down, a later process sweeps it.
    with contextlib.suppress(SandboxError):
        at_once = ["--time", "0"] if engine.traits.is_podman else []
        replace(engine, checkpoint=lambda: None).call(
            "rm", "--force", "--volumes", *at_once, name, timeout_s=60
        )


@contextlib.contextmanager
def created(engine: Engine, image: str) -> Iterator[str]:
    """The name of a container that never starts, to copy an image's files from."""
    name, marks = identity()
    try:
        engine.call("create", *marks, "--entrypoint=/bin/sh", image)
        yield name
    finally:
        remove(engine, name)


class Container:
    def __init__(self, engine: Engine, options: Sequence[str], image: str, keeper: Sequence[str]) -> None:
        self._engine, self._heard = engine, ""
        self.name, marks = identity()
        self.out_of_memory_kills = 0
        start = ["run", "--rm", "--interactive", *marks, *options, "--entrypoint", "/bin/sh", image]
        self._client = subprocess.Popen(
            [engine.traits.cli, *start, "-c", _KEEPER.read_text(), "keeper", *keeper],
            env=engine.host,
            # Podman leaves a file named oom wherever it was started.
            cwd=process_folder(),
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def wait_until_ready(self) -> tuple[str, dict[str, str]]:
        """The host's user as the container sees it, and the paths of the programs that it has."""
        if not (ready := self._hear(r"^ready (\S+)\n", self._engine.checkpoint)):
            needs = "Its image needs /bin/sh and stat."
            raise SandboxError(f"The container did not start. {needs}\n{ending(self._heard)}")
        return ready[1], dict(re.findall(r"^found (.+?)=(/.*)$", ready.string, re.MULTILINE))

    def run(
        self,
        command: Command,
        user: str,
        unset: Iterable[str],
        stdout: Sink,
        stderr: Sink | None,
        checkpoint: Checkpoint,
    ) -> Exit:
        """Whether the engine failed is settled before the command starts and after it ends, never by it."""
        watch = _Watch(command.timeout_s, stdout, stderr, checkpoint, lambda: self._order("terminate"))
        client = ["exec", "--interactive", "--user", user, self.name, "/bin/sh", "-c", _ENTER, "sh"]
        outside = Command(
            [self._engine.traits.cli, *client, *command.argv],
            Path("/"),
            self._engine.host,
            command.timeout_s + 2 * _PATIENCE_S,
            _preamble(command, unset, joined=stderr is None) + command.stdin,
        )
        try:
            exited = process.run(outside, stdout=watch.stdout, stderr=watch.stderr, checkpoint=watch.check)
        except _Overdue:
            exited = Exit(128 + signal.SIGKILL)
        finally:
            alive = self._sweep()
        if not watch.started:
            raise SandboxError(f"The container engine could not start a command.\n{ending(watch.said.text)}")
        if not alive:
            raise SandboxError(f"The container was stopped from outside.\n{ending(watch.said.text)}".strip())
        return replace(exited, timed_out=watch.timed_out)

    def close(self) -> None:
        assert self._client.stdin
        with self._client:
            self._client.stdin.close()
            try:
                ended_well = self._client.wait(30) == 0
            except subprocess.TimeoutExpired:
                ended_well = False
                self._client.kill()
            if not ended_well:
                remove(self._engine, self.name)

    def _sweep(self) -> bool:
        """End every process and hand the files back. False if the container was gone."""
        self._order("sweep")
        if swept := self._hear(r"^swept (\d+)\n", lambda: None):
            self.out_of_memory_kills = int(swept[1])
            return True
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._client.wait(5)
        # Still there, but deaf: a command has stopped its keeper, which is no failure of the engine's.
        was_running = self._client.returncode is None
        remove(self._engine, self.name)
        return was_running

    def _order(self, word: str) -> None:
        assert self._client.stdin
        with contextlib.suppress(BrokenPipeError):
            self._client.stdin.write(f"{word}\n".encode())

    def _hear(self, pattern: str, checkpoint: Checkpoint) -> re.Match[str] | None:
        assert self._client.stdout
        deadline, self._heard = time.monotonic() + _PATIENCE_S, ""
        with selectors.DefaultSelector() as selector:
            selector.register(self._client.stdout, selectors.EVENT_READ)
            while (
                not (found := re.search(pattern, self._heard, re.MULTILINE)) and time.monotonic() < deadline
            ):
                checkpoint()
                if selector.select(0.05):
                    if not (chunk := self._client.stdout.read(1 << 16)):
                        break
                    self._heard = self._heard[-(1 << 16) :] + os.fsdecode(chunk)
        return found


def _preamble(command: Command, unset: Iterable[str], *, joined: bool) -> bytes:
    def quoted(text: str) -> str:
        return "'" + text.replace("'", "'\\''").replace("\n", "'\"$evalweb_newline\"'") + "'"

    steps = [
        *([_TAKE_STDIN] if command.stdin else []),
        # A shell can pass on no other names.
        *(f"unset {name}" for name in unset if name.isidentifier()),
        *(f"export {name}={quoted(value)}" for name, value in command.env.items() if name.isidentifier()),
        f"ulimit -f {limits.FILE_BYTES // 512}",
        # When memory runs out, the kernel should pick the command and not the keeper.
        "{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null",
        f"printf %s {quoted(_STARTED.decode())}",
        "exec 2>&1" if joined else f"printf %s {quoted(_STARTED.decode())} >&2",
        f"cd {quoted(str(command.cwd))} || exit 127",
    ]
    return os.fsencode("; ".join(steps) + "\n")


class _Watch:
    """Parts the engine's words from the command's, and keeps the command's clock from when it starts."""

    def __init__(
        self,
        timeout_s: float,
        stdout: Sink,
        stderr: Sink | None,
        checkpoint: Checkpoint,
        terminate: Callable[[], None],
    ) -> None:
        self._timeout_s, self._checkpoint, self._terminate = timeout_s, checkpoint, terminate
        self._deadline = time.monotonic() + _PATIENCE_S
        self.started = self.timed_out = False
        self.said = Transcript(8000)
        self.stdout = self._once_started(stdout)
        self.stderr = self._once_started(stderr) if stderr else self.said

    def _once_started(self, sink: Sink) -> Sink:
        before: bytes | None = b""

        def take(chunk: bytes) -> None:
            nonlocal before
            if before is not None:
                self.said(chunk.partition(_STARTED)[0])
                before, marker, chunk = (before + chunk).partition(_STARTED)
                if marker:
                    before = None
                    self.started, self._deadline = True, time.monotonic() + self._timeout_s
            if chunk:
                sink(chunk)

        return take

    def check(self) -> None:
        # Not earlier: a command that is given up on while the engine starts it would run unwatched.
        if self.started:
            self._checkpoint()
        if time.monotonic() < self._deadline:
            return
        if self.timed_out or not self.started:
            raise _Overdue
        self.timed_out, self._deadline = True, time.monotonic() + GRACE_S
        self._terminate()
