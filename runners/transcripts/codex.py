"""Codex's session files, read by the class that follows one during a run."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from runners.agents.codex_reader import CodexReader
from runners.agents.codex_session import Session, arguments_of, usage_of, usage_since
from runners.events import Event, Notice, SessionStarted, ToolCall, ToolResult, Usage
from runners.failures import InputError
from runners.transcripts import files
from runners.transcripts.base import MISSHAPEN, Recording, Sessions, Transcript, offline
from runners.transcripts.chat import text_of

FORMAT = "codex"
_INJECTED = re.compile(r"\s*(<(\w+)[ >].*</\2>\s*\Z|# AGENTS\.md instructions)", re.DOTALL)
_KINDS = ("token_usage_record", "compacted", "event_msg", "response_item")
_BOOKKEEPING = ("session_meta", "world_state", "inter_agent_communication_metadata")


def detect(path: Path, head: list[dict[str, Any]], sessions: Sessions) -> Transcript | None:
    meta = next((record.get("payload") for record in head if record.get("type") == "session_meta"), None)
    if not isinstance(meta, dict):
        return None
    thread = str(meta.get("id"))

    def read(out: Recording) -> None:
        out.agent = FORMAT
        out.emit(SessionStarted(session_id=thread, cli_version=str(meta.get("cli_version") or "")))
        _Thread(out, path, meta, sessions, set()).read_all()

    return Transcript(FORMAT, thread, read, session=thread, is_child=isinstance(meta.get("source"), dict))


def _meta(path: Path) -> dict[str, Any]:
    with suppress(InputError, *MISSHAPEN):
        for record in islice(files.records(path), 1):
            return dict(record["payload"])
    return {}


def _total(record: dict[str, Any]) -> Usage | None:
    match record:
        case {"payload": {"type": "token_count", "info": {"total_token_usage": dict(counts)}}}:
            return usage_of(counts)
    return None


class _Thread(Session):
    def __init__(
        self, out: Recording, path: Path, meta: dict[str, Any], sessions: Sessions, inherited: set[str]
    ) -> None:
        super().__init__(offline(CodexReader, self._emit, meta.get("cwd")), str(meta.get("id")))
        self._out, self._path, self._sessions, self._inherited = out, path, sessions, inherited
        self._origin = str(meta.get("forked_from_id") or "")
        self._replayed: set[Usage | None] = set()
        self._total, self._growth = Usage(), Usage()

    def read_all(self) -> None:
        # A fork begins by replaying the counters of the session that it came from.
        if origin := self._origin and self._find(self._origin):
            self._replayed = set(map(_total, files.records(origin)))
        elif self._origin:
            self._out.warnings.append(
                f"It is a fork of {self._origin}, whose file is not here. Its usage may include that one's."
            )
        self._out.read_records(self._path, self._record)
        self._out.spend(self._reader.report.usage or (self._growth if self._growth.tokens else None))

    def _find(self, thread: str) -> Path | None:
        if known := self._sessions.get((FORMAT, thread)):
            return known
        # By default the files lie in sessions/YEAR/MONTH/DAY.
        root = self._path.parents[3] if len(self._path.parents) > 3 else None
        if root and root.name.endswith("sessions") and re.fullmatch(r"[\w-]+", thread):
            return next(iter(files.matching(root, f"*/*/*/rollout-*-{thread}.jsonl")), None)
        beside = files.matching(self._path.parent, "*.jsonl") if thread == self._origin else []
        return next((path for path in beside if _meta(path).get("id") == thread), None)

    def _emit(self, event: Event) -> None:
        self._out.emit(event)
        if isinstance(event, ToolCall) and event.call_id.startswith("exec-"):
            # Made by the model's script, which is the call that counts.
            self._out.tool_calls -= 1

    def _record(self, record: dict[str, Any]) -> bool:
        out, kind, payload = self._out, record["type"], record["payload"]
        self._reader.emitted = 0
        self._offset += 1
        if total := _total(record):
            self._count(total)
        match kind, payload:
            case "turn_context", _:
                self._sandboxed = "danger-full-access" not in str(payload.get("sandbox_policy"))
                out.model = out.model if out.parent else str(payload.get("model") or out.model)
            case "response_item", {"id": str(item_id)} if item_id in self._inherited:
                pass
            case "response_item", {"type": "message", "role": "user" | "developer" | "system" as role}:
                self._item_ids.add(payload.get("id") or "")
                text = text_of(payload["content"])
                if not text.startswith("<turn_aborted>"):
                    typed = role == "user" and not out.parent and not _INJECTED.match(text)
                    out.say("user" if typed else "system", text)
            case "response_item", {"type": "ghost_snapshot"}:
                pass
            case "event_msg", {"type": "turn_aborted"}:
                out.emit(Notice(level="warning", text="The user interrupted the agent."))
            case "event_msg", {"error": {"message": str(text)}} | {"type": "error", "message": str(text)}:
                out.emit(Notice(level="error", text=text))
            case _ if kind in _KINDS:
                understood = self._read(kind, payload)
                self._nest_children()
                return understood
            case _:
                return kind in _BOOKKEEPING
        return True

    def _count(self, total: Usage) -> None:
        """The same total is written many times, so only its growth counts."""
        if total not in self._replayed and total != self._total:
            before = self._total if total.tokens >= self._total.tokens else Usage()
            self._growth += usage_since(before, total, calls=1)
        self._total = total

    def _nest_children(self) -> None:
        while self._children:
            thread, child = self._children.popitem()
            path = self._find(thread)
            if path and path not in self._out.nested and isinstance(_meta(path).get("source"), dict):
                with self._out.under(child._parent, path):
                    _Thread(self._out, path, _meta(path), self._sessions, child._inherited).read_all()

    def _call(self, call_id: str, name: str, arguments: dict[str, Any]) -> ToolCall:
        """Early versions gave the shell a list of words."""
        match name, arguments.get("command"):
            case "shell", [_, "-c" | "-lc", command]:
                pass
            case "shell", list(words):
                command = " ".join(words)
            case _:
                return super()._call(call_id, name, arguments)
        call = super()._call(call_id, "exec_command", {"cmd": command})
        return call.model_copy(update={"name": name, "input": arguments})

    def _result(self, call_id: str, content: Any, details: dict[str, Any]) -> ToolResult:
        """Early versions put the exit code into the output."""
        match arguments_of(content):
            case {"output": str(output), "metadata": {"exit_code": int(code)}}:
                content, details = output, {"exit_code": code} | details
        if isinstance(content, str) and (exited := re.match(r"Exit code: (-?\d+)\n", content)):
            details = {"exit_code": int(exited[1])} | details
        return super()._result(call_id, content, details)
