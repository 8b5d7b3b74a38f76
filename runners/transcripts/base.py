"""What every format's reader gives, and where it puts its events."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from runners.agents.reader import MISSHAPEN as MISSHAPEN
from runners.agents.reader import Reader
from runners.agents.turn import Places, Turn
from runners.events import Action, Emit, Event, Message, Raw, SessionStarted, ToolCall, Usage
from runners.failures import Outcome
from runners.transcripts import files

R = TypeVar("R", bound=Reader)


def seconds(stamp: Any) -> float | None:
    """From ISO 8601, or from seconds or milliseconds since 1970."""
    try:
        if isinstance(stamp, str):
            moment = datetime.fromisoformat(stamp)
            stamp = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        value = float(stamp / 1000 if stamp > 1e11 else stamp)
    except MISSHAPEN:
        return None
    return value if 0 < value < 1e11 else None


@dataclass
class Recording:
    """Gives each event the time that its file has reached, and keeps the totals."""

    sink: Emit
    agent: str = ""
    model: str = ""
    cli_version: str = ""
    session_id: str = ""
    usage: Usage | None = None
    answer: str = ""
    user_messages: int = 0
    tool_calls: int = 0
    warnings: list[str] = field(default_factory=list)
    nested: set[Path] = field(default_factory=set)
    """The sub-agents' files that were read into it."""
    parent: str | None = None
    now: float = 0
    """Zero until the file has told a time."""

    def emit(self, event: Event) -> None:
        event.at, event.parent = self.now, event.parent or self.parent
        match event:
            case SessionStarted() if event.parent:
                return
            case SessionStarted():
                self.session_id, self.model = event.session_id, event.model or self.model
                self.cli_version = event.cli_version or self.cli_version
            case ToolCall() if event.action not in (Action.SETUP, Action.VERIFIER):
                self.tool_calls += 1
            case Message(role="user", parent=None):
                self.user_messages += 1
            case Message(role="agent", parent=None):
                self.answer = event.text
        self.sink(event)

    def say(self, role: Any, text: str) -> None:
        if text.strip():
            self.emit(Message(role=role, text=text))

    def reach(self, stamp: Any) -> None:
        self.now = seconds(stamp) or self.now

    def spend(self, usage: Usage | None) -> None:
        if usage is not None:
            self.usage = usage if self.usage is None else self.usage + usage

    def keep_raw(self, record: Any) -> None:
        self.emit(Raw(text=record if isinstance(record, str) else json.dumps(record, ensure_ascii=False)))

    @contextmanager
    def or_raw(self, record: Any) -> Iterator[None]:
        try:
            yield
        except MISSHAPEN:
            self.keep_raw(record)

    @contextmanager
    def under(self, call_id: str | None, path: Path | None = None) -> Iterator[None]:
        """For the events of the sub-agent that this call started."""
        self.nested.update([path] if path else [])
        before, self.parent = (self.parent, self.now), call_id or self.parent
        try:
            yield
        finally:
            self.parent, self.now = before

    def lines(self, path: Path) -> Iterator[str]:
        """All of a JSONL file but a last line that is still being written."""
        held = ""
        for line in files.lines(path):
            if held:
                yield held
            held = line
        if held.startswith("{") and files.parsed(held) is None:
            self.warnings.append(f"The last line of {path.name} is cut off, and was left out.")
        elif held:
            yield held

    def read_records(self, path: Path, read: Callable[[dict[str, Any]], bool]) -> None:
        """`read` says whether it understood the record."""
        for line in self.lines(path):
            with self.or_raw(line):
                record = files.parsed(line)
                self.reach(record.get("timestamp"))
                if not read(record):
                    self.keep_raw(line)


@dataclass(frozen=True)
class Transcript:
    format: str
    key: str
    """Stays the same as the file grows."""
    read: Callable[[Recording], None]
    unique: bool = True
    """False where different runs can have the same key, so that only their events tell them apart."""
    session: str = ""
    is_child: bool = False
    refers_to: frozenset[Path] = frozenset()


Sessions = dict[tuple[str, str], Path]
"""The files that are being imported together, by format and session id."""


@dataclass(frozen=True)
class ForeignTrial:
    task: str
    agent: str
    model: str
    transcript: Transcript
    outcome: Outcome
    code: str = ""
    message: str = ""
    rewards: dict[str, float] = field(default_factory=dict)
    started: float | None = None
    finished: float | None = None
    settings: str = ""
    """What else the agent was given, in words. Trials that differ in it are not one experiment."""


@dataclass(frozen=True)
class ForeignRun:
    """A Harbor job or an Inspect log."""

    format: str
    key: str
    name: str
    trials: Callable[[], Iterator[ForeignTrial]]
    finished: bool = True
    started: float | None = None
    agent: str = ""
    model: str = ""
    usage: Usage | None = None
    """The tool's own total, which can cover trials that it did not save."""
    trial_keys: frozenset[str] = frozenset()
    """Those of all its transcripts, if the tool deletes a trial in order to run it again."""


def listed(rewards: dict[str, float]) -> str:
    return ", ".join(f"{name} = {value:g}" for name, value in rewards.items())


def judged(rewards: dict[str, float]) -> tuple[Outcome, str, str]:
    """Only full marks pass: in `reward` if there is one of that name, else in all."""
    if not rewards:
        return Outcome.ERROR, "imported.no_reward", "It has no reward or score that is a number."
    if rewards.get("reward", min(rewards.values())) >= 1:
        return Outcome.PASS, "", listed(rewards)
    return Outcome.FAIL, "verifier.failed", listed(rewards)


def offline(kind: type[R], emit: Emit, cwd: Any) -> R:
    """An agent's reader for a run that is over. It finds no file of this machine."""
    nowhere = Path(os.devnull)
    workspace = Path(cwd if isinstance(cwd, str) and cwd else ".")
    turn = Turn("", Places(workspace, nowhere, nowhere), workspace)
    return kind(emit, turn, Places(nowhere, nowhere, nowhere))


def first(head: list[dict[str, Any]], name: str) -> Any:
    return next((record[name] for record in head if record.get(name)), "")
