"""Runs a task's own shell commands in a workspace, and shows each as a live step."""

import codecs
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from evalweb.catalog.models import TaskVersion
from runners import limits
from runners.events import Action, Emit, ToolCall, ToolOutput, ToolResult
from runners.process import Checkpoint, Command, Transcript
from runners.sandboxes.base import Box, Sandbox
from runners.workspace import trees
from runners.workspace.copies import Workspace

LIVE_OUTPUT_BYTES = 512_000
KEPT_OUTPUT_BYTES = 4_000_000
_TAIL_CHARACTERS = 16_000
_GATHER_S = 0.1


@dataclass(frozen=True)
class Ran:
    command: str
    exit_code: int
    timed_out: bool
    output: str

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and not self.timed_out

    @property
    def complaint(self) -> str:
        how = "ran out of time" if self.timed_out else f"exited with status {self.exit_code}"
        last_lines = "\n".join(self.output.strip().splitlines()[-5:])[-600:]
        return f"`{self.command}` {how}." + (f"\n{last_lines}" if last_lines else "")


@dataclass(frozen=True)
class Surroundings:
    """Where commands run, and who hears of them."""

    sandbox: Sandbox
    host: Mapping[str, str]
    emit: Emit
    checkpoint: Checkpoint


@dataclass(frozen=True)
class TaskShell:
    version: TaskVersion
    box: Box
    around: Surroundings

    @property
    def workspace(self) -> Workspace:
        return self.box.workspace

    @property
    def cwd(self) -> Path:
        """On the host."""
        return self.workspace.root / self.version.spec.cwd

    def set_up(self, commands: list[str], timeout_s: float) -> list[Ran]:
        """Run setup commands in turn, within one time limit, up to the first that fails."""
        deadline, ran = time.monotonic() + timeout_s, []
        for command in commands:
            ran.append(self.run(command, Action.SETUP, deadline - time.monotonic()))
            if not ran[-1].ok:
                break
        return ran

    def run(
        self,
        command: str,
        action: Action,
        timeout_s: float,
        *,
        at_root: bool = False,
        env: Mapping[str, str] | None = None,
    ) -> Ran:
        call = ToolCall(
            call_id=f"{action}-{secrets.token_hex(4)}", name=action, action=action, subject=command
        )
        self.around.emit(call)
        output = _LiveOutput(call.call_id, self.around)
        if at_root or trees.holds_folder(self.workspace.root, self.version.spec.cwd):
            started = Command(
                [self.box.shell, "-c", command],
                self.box.root if at_root else self.box.start / self.version.spec.cwd,
                {**self.box.env, **(env or {})},
                timeout_s,
            )
            exited = self.box.run(started, stdout=output.add, checkpoint=output.checkpoint)
            if exited.overflowed:
                output.add(f"\nStopped for printing more than {limits.OUTPUT_BYTES // 10**6} MB.\n".encode())
            ran = Ran(command, exited.code or int(exited.overflowed), exited.timed_out, output.kept.text)
        else:
            output.add(f'The task\'s "cwd", {self.version.spec.cwd}, is not a folder.\n'.encode())
            ran = Ran(command, 127, False, output.kept.text)
        rest = output.finish() + (
            f"\nStopped at the time limit of {timeout_s:.0f} s.\n" if ran.timed_out else ""
        )
        self.around.emit(
            ToolResult(call_id=call.call_id, output=rest, is_error=not ran.ok, exit_code=ran.exit_code)
        )
        return ran


class _LiveOutput:
    """Shows the start of an output as it comes, a few pieces a second, and its end once that is known."""

    def __init__(self, call_id: str, around: Surroundings) -> None:
        self.kept = Transcript(KEPT_OUTPUT_BYTES)
        self._call_id, self._around = call_id, around
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unsent, self._sent_at = "", 0.0
        self._overflow = Transcript(2 * _TAIL_CHARACTERS)

    def add(self, chunk: bytes) -> None:
        room = max(0, LIVE_OUTPUT_BYTES - self.kept.size)
        self._unsent += self._decoder.decode(chunk[:room])
        self._overflow(chunk[room:])
        self.kept(chunk)

    def checkpoint(self) -> None:
        if time.monotonic() - self._sent_at >= _GATHER_S:
            self._send()
        self._around.checkpoint()

    def finish(self) -> str:
        self._unsent += self._decoder.decode(b"", final=True)
        self._send()
        return self._overflow.text

    def _send(self) -> None:
        if self._unsent:
            self._around.emit(ToolOutput(call_id=self._call_id, text=self._unsent))
            self._unsent, self._sent_at = "", time.monotonic()
