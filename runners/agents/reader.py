"""Turns what a CLI prints into events, and into a report of how its run went."""

import json
import posixpath
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from runners import limits
from runners.agents.skill_loads import SkillEvidence, SkillLoads
from runners.agents.turn import Places, Turn
from runners.events import Emit, Event, Message, Raw, Thinking, ToolCall, ToolResult, Usage
from runners.failures import Failure
from runners.nesting import deeper_than

MISSHAPEN = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, RecursionError)
"""What reading a record raises when it is not in the shape that its format promises."""


@dataclass
class Report:
    """What the CLI itself said about its run."""

    spoke_json: bool = False
    model_acted: bool = False
    answer: str = ""
    usage: Usage | None = None
    """Of this turn alone. Its cost is the agent's own figure, if it has a real one."""
    denied_calls: int = 0
    turns: int = 0
    """Replies of the model, not counting a sub-agent's."""
    out_of_turns: bool = False
    skills: SkillLoads = field(default_factory=SkillLoads)
    session_id: str = ""
    model: str = ""
    cli_version: str = ""
    error: str = ""
    """The agent's own report that it failed."""
    provider_failure: Failure | None = None
    """The provider's error that ended the run, or that the CLI is still retrying."""


class Reader(ABC):
    """Turns one run's stdout into events, a line at a time, and fills in its report."""

    stderr_noise = r"(?!)"
    """Matches the start of each line on stderr that every healthy run prints."""
    skill_evidence: SkillEvidence | None = None
    """How its events show that a skill was loaded. None: they do not."""

    def __init__(self, emit: Emit, turn: Turn, on_host: Places) -> None:
        """`on_host` is where this process finds the folders that the agent knows as `turn.places`."""
        self.report = Report(skills=SkillLoads(self.skill_evidence))
        self.emitted = 0
        self.turn, self.on_host = turn, on_host
        self.reply: object = None
        """What tells the model's current reply from the one before, where the CLI says."""
        self._emit = emit
        self._counted_reply: object = None
        self._awaiting_reply = True

    @abstractmethod
    def read(self, record: dict[str, Any]) -> bool:
        """Handle one JSON object; False if it is of a kind that this reader does not know."""

    def poll(self) -> None:  # noqa: B027 - most CLIs say everything on stdout
        """Called many times a second while the CLI runs, for one that reports through a file."""

    def finish(self, exit_code: int | None, stderr: str) -> int | None:
        """Called at the end, with None if the run was cut off. Returns the exit code, set right."""
        return exit_code

    def feed(self, line: str) -> None:
        if self.emitted > limits.EVENTS:
            return
        try:
            record = json.loads(line.lstrip("\ufeff"), strict=False)
            if isinstance(record, dict) and not deeper_than(record, limits.NESTING):
                self.report.spoke_json = True
                if self.read(record):
                    return
        except MISSHAPEN:
            pass  # Not JSON, or not in the shape that this version of the reader expects.
        self.emit(Raw(text=line))

    def emit(self, event: Event) -> None:
        match event:
            case Message(role="agent") | Thinking() | ToolCall():
                self.report.model_acted = True
            case ToolResult(denied=True):
                self.report.denied_calls += 1
        self._count_turn(event)
        self.report.skills.see(event)
        self.emitted += 1
        if self.emitted <= limits.EVENTS:
            self._emit(event)

    def _count_turn(self, event: Event) -> None:
        """A turn begins with the first thing that the model does after a tool has answered it."""
        match event:
            case ToolResult(parent=None):
                self._awaiting_reply = True
            case Message(role="agent", parent=None) | Thinking(parent=None) | ToolCall(parent=None):
                # Some CLIs tell the calls of one reply singly, each followed by its result.
                if self._awaiting_reply and (self.reply is None or self.reply != self._counted_reply):
                    self.report.turns += 1
                    self._awaiting_reply, self._counted_reply = False, self.reply

    def relative(self, path: str) -> str:
        """The path as the patch names it, so that trials in different folders read alike."""
        return path.removeprefix(f"{self.turn.places.workspace}/")

    def from_cwd(self, path: str) -> str:
        """The same for a path that may start at the agent's working folder."""
        whole = posixpath.normpath(posixpath.join(self.turn.cwd, path))
        return (self.relative(f"{whole}/").rstrip("/") or ".") if path else ""
