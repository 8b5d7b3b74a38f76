"""Reads `codex exec --json`. The steps come from the session file if there is one, else from stdout too."""

import re
import shlex
from contextlib import suppress
from typing import Any

from runners.agents.codex_session import BLOCKED, REFUSED, Session, text_of, usage_of, usage_since
from runners.agents.reader import Reader
from runners.agents.skill_loads import SkillEvidence
from runners.agents.turn import Places, Turn
from runners.events import (
    Action,
    Emit,
    Message,
    Notice,
    SessionStarted,
    Thinking,
    ToolCall,
    ToolResult,
    Usage,
)
from runners.failures import Code, Failure, provider_code

_CALLS = ("command_execution", "file_change", "mcp_tool_call", "collab_tool_call", "web_search", "todo_list")
_TOOL_ERROR = r"\S+ ERROR codex_core::tools::router: error="
# It gives no code for a failure, only these words.
_USAGE_LIMIT = re.compile(r"You['\u2019]ve hit your usage limit|Your workspace is out of credits")
_MODEL_LIMIT = re.compile(r"Codex ran out of room|Incomplete response returned")
_CAUSES = {
    r"Missing environment variable|Quota exceeded|Your access token|To use Codex with": Code.AUTH,
    r"rate limit exceeded|stream disconnected before completion: Rate limit": Code.RATE_LIMIT,
    r"We['\u2019]re currently experiencing high demand|Selected model is at capacity": Code.SERVER,
    r"Connection failed|stream disconnected|request timed out|Error while reading the server": Code.NETWORK,
    # The body of a 400, as it came.
    r"\s*[{\[]": Code.REQUEST,
}


class CodexReader(Reader):
    skill_evidence = SkillEvidence.FILE
    stderr_noise = (
        rf"{_TOOL_ERROR}|\S+ ERROR codex_core::session: failed to record rollout items"
        r"|warning: Untrusted project-local configuration|WARNING: proceeding, even though"
    )

    def __init__(self, emit: Emit, turn: Turn, on_host: Places) -> None:
        super().__init__(emit, turn, on_host)
        self._session = Session(self, turn.resume or "")
        self._session.skip_earlier_turns()
        self._from_stdout = self._turn_ended = False
        self._started: set[str] = set()
        self._total = Usage()

    def poll(self) -> None:
        if self.report.session_id and not self._from_stdout:
            self._session.follow()

    def read(self, record: dict[str, Any]) -> bool:
        self.poll()
        match record:
            case {"type": "thread.started", "thread_id": str(thread_id)}:
                self.report.session_id = thread_id
                if thread_id != self.turn.resume:
                    self._session = Session(self, thread_id)
            case {"type": "item.completed", "item": {"type": "error", "message": str(warning)}}:
                # It says so of every model that is not OpenAI's latest.
                if not warning.startswith("Model metadata for"):
                    self.emit(Notice(level="warning", text=warning))
            case {"type": "item.started" | "item.updated" | "item.completed" as stage, "item": item}:
                return self._item(item, completed=stage == "item.completed")
            case {"type": "error", "message": str(message)}:
                retry = re.fullmatch(r"Reconnecting\.\.\. [^(]*\((.*)\)", message, re.DOTALL)
                self.report.provider_failure = _provider_failure(retry[1] if retry else message)
                self.emit(Notice(level="warning" if retry else "error", text=message))
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self._turn_ended = True
                self.report.error, self.report.provider_failure = message, _provider_failure(message)
                # Limits of the model. A retry would only meet them again.
                self.report.model_acted |= bool(_MODEL_LIMIT.match(message))
            case {"type": "turn.completed"}:
                self._turn_ended, self.report.provider_failure = True, None
                self._total = usage_of(record.get("usage") or {})
            case _:
                return record.get("type") == "turn.started"
        return True

    def _item(self, item: dict[str, Any], *, completed: bool) -> bool:
        kind = item["type"]
        if kind not in ("agent_message", "reasoning", *_CALLS):
            return False
        self.report.provider_failure = None
        if kind == "agent_message" and item["text"].strip():
            self.report.answer = item["text"]
        if not self._without_session():
            return True
        if kind in _CALLS:
            if item["id"] not in self._started:
                self.emit(self._call(item))
                self._started.add(item["id"])
            if completed:
                self.emit(_result(item))
        elif completed and (text := item["text"]).strip():
            self.emit(Thinking(text=text) if kind == "reasoning" else Message(role="agent", text=text))
        return True

    def _without_session(self) -> bool:
        """Settled at the first step, by when Codex has written the prompt to its file, if it keeps one."""
        if not (self._session.found or self._from_stdout):
            self._from_stdout = True
            if self.report.session_id:
                self.emit(SessionStarted(session_id=self.report.session_id))
        return self._from_stdout

    def _call(self, item: dict[str, Any]) -> ToolCall:
        match item["type"]:
            case "command_execution":
                name, action, subject = "exec_command", Action.SHELL, _unwrapped(item["command"])
            case "file_change":
                paths = (self.relative(change["path"]) for change in item["changes"])
                name, action, subject = "apply_patch", Action.EDIT, ", ".join(paths)
            case "web_search":
                name, action, subject = "web_search", Action.WEB, item["query"]
            case "collab_tool_call":
                name, action, subject = item["tool"], Action.DELEGATE, item.get("prompt") or ""
            case _:
                name, action, subject = item.get("tool", "update_plan"), Action.OTHER, ""
        given = {key: item[key] for key in ("changes", "arguments", "items") if key in item}
        return ToolCall(call_id=item["id"], name=name, action=action, subject=subject, input=given)

    def finish(self, exit_code: int | None, stderr: str) -> int | None:
        self.poll()
        if self._without_session():
            # Calls that Codex would not make are missing from stdout.
            for number, error in enumerate(re.findall(rf"^{_TOOL_ERROR}(.*)", stderr, re.MULTILINE)):
                call_id, denied = f"stderr_{number}", bool(REFUSED.match(error))
                self.emit(ToolCall(call_id=call_id, name="apply_patch" if "patch" in error else "unknown"))
                self.emit(ToolResult(call_id=call_id, output=error, is_error=True, denied=denied))
        usage = self.report.usage or usage_since(self.turn.earlier_usage or Usage(), self._total)
        self.report.usage = usage if usage.tokens else None
        if not self._turn_ended:
            self.report.answer = ""
        return exit_code


def _unwrapped(command: str) -> str:
    with suppress(ValueError):
        match shlex.split(command):
            case [_, "-c" | "-lc", script]:
                return script
    return command


def _result(item: dict[str, Any]) -> ToolResult:
    output = item.get("aggregated_output") or text_of((item.get("result") or {}).get("content", ""))
    status = item.get("status")
    return ToolResult(
        call_id=item["id"],
        output=output or (item.get("error") or {}).get("message", ""),
        is_error=status in ("failed", "declined"),
        denied=status == "declined" or bool(item.get("exit_code") and BLOCKED.search(output)),
        exit_code=item.get("exit_code"),
    )


def _provider_failure(message: str) -> Failure | None:
    if _USAGE_LIMIT.match(message):
        return Failure(Code.RATE_LIMIT, message, usage_limit=True)
    if status := re.match(r"(?:unexpected status|exceeded retry limit, last status:) (\d{3})", message):
        return Failure(provider_code(int(status[1])), message)
    return next((Failure(code, message) for words, code in _CAUSES.items() if re.match(words, message)), None)
