"""Reads Gemini CLI's `--output-format stream-json`, and fills its gaps from the stored session."""

import json
import re
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runners.agents.growing_file import GrowingFile
from runners.agents.reader import MISSHAPEN, Reader
from runners.agents.skill_loads import SkillEvidence
from runners.agents.stream_json import requested_diff
from runners.agents.turn import Places, Turn
from runners.bridge.backend_errors import CONTEXT_FULL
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

LOG = Path("gemini.log")
"""Under `scratch`. Only there does it tell of a retry while it happens."""

# A tool's action, and the argument that says what the call is about.
TOOLS = {
    "run_shell_command": (Action.SHELL, "command"),
    "read_file": (Action.READ, "file_path"),
    "write_file": (Action.EDIT, "file_path"),
    "replace": (Action.EDIT, "file_path"),
    "list_directory": (Action.SEARCH, "dir_path"),
    "glob": (Action.SEARCH, "pattern"),
    "grep_search": (Action.SEARCH, "pattern"),
    "web_fetch": (Action.WEB, "prompt"),
    "google_web_search": (Action.WEB, "query"),
    "activate_skill": (Action.SKILL, "name"),
    "invoke_agent": (Action.DELEGATE, "agent_name"),
}
_RETRY = re.compile(r"\[[^]]+\] \[WARN\] Attempt (\d+) failed(?: with (?:status )?(\d)(\d\d|xx))?(.*)")
_EXIT_CODE = re.compile(r"^Exit Code: (-?\d{1,3})\n(?:[A-Z][\w ]+: .*\n)*</untrusted_context>\Z", re.M)
_CUT_STREAM = "Model stream ended without a finish reason"
_OUT_OF_TURNS = 53
_NO_LOGIN = 41


def state_folder(turn: Turn, places: Places) -> Path:
    return (places.scratch / "gemini" if turn.options.home else places.home) / ".gemini"


@dataclass
class _Reply:
    """One reply of the model, as the session has it so far."""

    text: str = ""
    thoughts: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    calls: dict[str, ToolResult | None] = field(default_factory=dict)


class _Session:
    """The replies of this turn. A reply is written again each time that it grows."""

    def __init__(self, turn: Turn, on_host: Places) -> None:
        self._root = on_host.scratch if turn.options.home else on_host.home
        self._folder = state_folder(turn, on_host)
        self.file: GrowingFile | None = None
        self.replies: dict[str, _Reply] = {}
        self._earlier: set[str] = set()
        if turn.resume:
            self.update(turn.resume)
            self._earlier, self.replies = set(self.replies), {}

    def update(self, session_id: str) -> None:
        if not self.file and re.fullmatch(r"[\w-]+", session_id):
            found = min(self._folder.glob(f"tmp/*/chats/session-*-{session_id[:8]}.jsonl"), default=None)
            self.file = GrowingFile(self._root, found.relative_to(self._root)) if found else None
        for line in self.file.new_lines() if self.file else []:
            # It only adds detail, so a line that cannot be read costs no event.
            with suppress(*MISSHAPEN):
                message = json.loads(line)
                if message.get("type") == "gemini" and message["id"] not in self._earlier:
                    self.replies[message["id"]] = stored_reply(message)


class GeminiReader(Reader):
    skill_evidence = SkillEvidence.TOOL
    stderr_noise = (
        r"Warning: (256-color|True color|Basic terminal)|YOLO mode is enabled|Ripgrep is not available"
        r"|Loaded cached credentials|\[STARTUP\]"
    )

    def __init__(self, emit: Emit, turn: Turn, on_host: Places) -> None:
        super().__init__(emit, turn, on_host)
        self._session = _Session(turn, on_host)
        self._log = GrowingFile(on_host.scratch, LOG)
        self._text = ""
        # Stdout runs a moment ahead of the session, so a call or result waits for its entry there.
        self._waiting: deque[ToolCall | ToolResult] = deque()
        self._told: set[str] = set()
        self._reply_of_call: dict[str, str] = {}
        self._claimed: set[tuple[str, str]] = set()
        self._api_error = ""

    def read(self, record: dict[str, Any]) -> bool:
        self._read_log()
        match record:
            case {"type": "init"}:
                started = SessionStarted(session_id=record["session_id"], model=record.get("model") or "")
                self.report.session_id, self.report.model = started.session_id, started.model
                self.emit(started)
            case {"type": "message", "role": "user"}:
                pass
            case {"type": "message", "role": "assistant", "content": str(text)}:
                self._release(all_of_them=True)
                self._text += text
                self.report.provider_failure = None
            case {"type": "tool_use"}:
                self._waiting.append(self._call(record))
                self.report.provider_failure = None
            case {"type": "tool_result"}:
                self._waiting.append(self._tool_result(record))
            case {"type": "error", "message": str(text)}:
                self._release(all_of_them=True)
                failed = record.get("severity") == "error"
                self.emit(Notice(level="error" if failed else "warning", text=text))
                if failed or text.startswith("Loop detected"):
                    self.report.error = text
            case {"type": "result"}:
                self._result(record)
            case _:
                return False
        self._release()
        return True

    def poll(self) -> None:
        self._read_log()
        self._release()

    def finish(self, exit_code: int | None, stderr: str) -> int | None:
        report = self.report
        self._read_log()
        self._release(all_of_them=True)
        self._tell(None)
        if report.usage is None and self._session.replies:
            report.usage = self._stored_usage()
        if exit_code is None:
            return None
        report.provider_failure, report.out_of_turns = None, exit_code == _OUT_OF_TURNS
        if self._api_error:
            # The exit code is the HTTP status, less 256.
            status = exit_code + 256 if exit_code >= 400 - 256 else None
            self._blame(status)
            return 1
        if report.error.startswith(_CUT_STREAM):
            report.provider_failure = Failure(Code.NETWORK, report.error)
        elif exit_code == _NO_LOGIN:
            said = [line for line in stderr.splitlines() if not re.match(self.stderr_noise, line)]
            report.provider_failure = Failure(Code.AUTH, report.error or " ".join(said)[-500:])
        return exit_code

    def _blame(self, status: int | None) -> None:
        said = self._api_error
        if status in (400, 413) and CONTEXT_FULL.search(said):
            # A limit of the model. A retry would only meet it again.
            self.report.model_acted = True
        else:
            # Google answers a wrong key with 400.
            wrong_key = status == 400 and re.search("API key (not valid|expired)|API_KEY_INVALID", said)
            spent = status is None and re.search("quota|exhausted|rate limit", said, re.IGNORECASE)
            code = Code.AUTH if wrong_key else Code.RATE_LIMIT if spent else provider_code(status)
            daily = code is Code.RATE_LIMIT and "exhausted your daily quota" in said
            self.report.provider_failure = Failure(code, said, usage_limit=daily)

    def _read_log(self) -> None:
        for line in self._log.new_lines():
            if retry := _RETRY.match(line):
                attempt, hundreds, rest, words = retry.groups()
                # A failure that it words for itself is one of quota.
                status = int(hundreds + rest.replace("xx", "00")) if hundreds else None
                status = status or (429 if "Retrying after" in words else None)
                if "Retrying" in words:
                    cause = f"The provider answered {status}" if status else "The provider did not answer"
                    self.report.provider_failure = Failure(provider_code(status), f"{cause}.")
                    self.emit(Notice(level="warning", text=f"{cause} on attempt {attempt}; retrying."))

    def _release(self, *, all_of_them: bool = False) -> None:
        if self._waiting:
            self._session.update(self.report.session_id)
        while self._waiting:
            event, replies = self._waiting[0], self._session.replies
            # What comes after a result shows that the session will say no more of it.
            overtaken = any(type(later) is not type(event) for later in self._waiting)
            may_wait = self._session.file and not all_of_them and not overtaken
            if isinstance(event, ToolCall):
                key = self._claim(event.call_id)
                if not key and may_wait:
                    return
                self._tell(key)
            else:
                reply = replies.get(self._reply_of_call.get(event.call_id, ""))
                if stored := reply and reply.calls.get(event.call_id):
                    event = _completed(event, stored)
                elif may_wait:
                    return
            self._waiting.popleft()
            self.emit(event)

    def _claim(self, call_id: str) -> str | None:
        """The reply that made this call. Some servers use the same ids in every reply."""
        self._reply_of_call.pop(call_id, None)
        for key, reply in self._session.replies.items():
            if call_id in reply.calls and (key, call_id) not in self._claimed:
                self._claimed.add((key, call_id))
                self._reply_of_call[call_id] = key
                return key
        return None

    def _tell(self, key: str | None) -> str:
        """Emits what the model thought and said in a reply."""
        text, self._text = self._text, ""
        if key and key not in self._told:
            self._told.add(key)
            reply = self._session.replies[key]
            if reply.thoughts:
                self.emit(Thinking(text="\n\n".join(reply.thoughts)))
            # Stdout also holds the text of attempts that broke off.
            text = reply.text if reply.text and text.endswith(reply.text) else text
        if text.strip():
            self.emit(Message(role="agent", text=text))
        return text

    def _call(self, record: dict[str, Any]) -> ToolCall:
        action, about = TOOLS.get(record["tool_name"], (Action.OTHER, ""))
        arguments = record.get("parameters") or {}
        subject = str(arguments.get(about, ""))
        return ToolCall(
            call_id=record["tool_id"],
            name=record["tool_name"],
            action=action,
            subject=self.from_cwd(subject) if about.endswith("_path") else subject,
            input=arguments,
            diff=requested_diff(arguments) if action is Action.EDIT else "",
        )

    def _tool_result(self, record: dict[str, Any]) -> ToolResult:
        error = record.get("error") or {}
        said = error.get("message") or ""
        # A tool that may not be used is not offered, and is then as unknown as one that never existed.
        unknown = re.match(r'Tool "(\w+)" not found', said)
        withheld = error.get("type") == "tool_not_registered" and unknown and unknown[1] in TOOLS
        fenced = error.get("type") == "path_not_in_workspace" or "Path not in workspace" in said
        return ToolResult(
            call_id=record["tool_id"],
            output=said or record.get("output") or "",
            is_error=record.get("status") == "error",
            denied=bool(withheld) or fenced or error.get("type") == "policy_violation",
        )

    def _result(self, record: dict[str, Any]) -> None:
        report, error = self.report, record.get("error") or {}
        self._release(all_of_them=True)
        self._session.update(report.session_id)
        if record.get("status") == "success":
            report.error = report.error if report.error.startswith("Loop detected") else ""
        else:
            report.error = str(error.get("message") or report.error or "It gave no reason.")
        if report.error.startswith("[API Error") and not str(error.get("type")).startswith("Fatal"):
            self._api_error = report.error
        last = next(reversed(self._session.replies), None)
        text = self._tell(last)
        report.answer = "" if report.error else text
        stats = record.get("stats") or {}
        if stats.get("total_tokens"):
            usage = _usage(stats["input_tokens"], stats.get("cached", 0), stats["total_tokens"])
            stored = self._stored_usage()
            # The session has no entry for a sub-agent's requests or for side jobs.
            report.usage = stored if stored.tokens == usage.tokens else usage
            if report.model.startswith("auto") and (models := stats.get("models")):
                report.model = max(models, key=lambda name: models[name]["total_tokens"])

    def _stored_usage(self) -> Usage:
        replies = self._session.replies.values()
        return sum((reply.usage for reply in replies), Usage(calls=len(replies)))


def _usage(sent: int, cached: int, total: int) -> Usage:
    """Its own count of output leaves out thoughts."""
    return Usage(input_tokens=sent, cached_input_tokens=cached, output_tokens=max(total - sent, 0))


def stored_reply(message: dict[str, Any]) -> _Reply:
    content, tokens = message.get("content") or "", message.get("tokens") or {}
    if not isinstance(content, str):
        content = "".join(part.get("text", "") for part in content if not part.get("thought"))
    thoughts = (
        "\n".join(filter(None, [thought.get("subject"), thought.get("description")]))
        for thought in message.get("thoughts") or []
    )
    return _Reply(
        content,
        [thought for thought in thoughts if thought.strip()],
        _usage(tokens.get("input", 0), tokens.get("cached", 0), tokens.get("total", 0)),
        {call["id"]: stored_result(call) for call in message.get("toolCalls") or []},
    )


def stored_result(call: dict[str, Any]) -> ToolResult | None:
    if call.get("status") not in ("success", "error", "cancelled"):
        return None
    responses = [part["functionResponse"] for part in call.get("result") or [] if "functionResponse" in part]
    seen = str(responses[0]["response"].get("output", "")) if responses else ""
    if call["name"] == "run_shell_command":
        # The model is told an exit code only if it is not 0.
        exited = _EXIT_CODE.search(seen)
        ended = "\nProcess Group PGID: " in seen and not re.search("^(Signal|Background PIDs): ", seen, re.M)
        return ToolResult(call_id=call["id"], exit_code=int(exited[1]) if exited else 0 if ended else None)
    shown = call.get("resultDisplay")
    _, mark, hunks = (shown.get("fileDiff", "") if isinstance(shown, dict) else "").partition("\n@@")
    return ToolResult(call_id=call["id"], output=seen, diff=(mark + hunks).strip("\n"))


def _completed(result: ToolResult, stored: ToolResult) -> ToolResult:
    update = {
        "output": stored.output or result.output,
        "is_error": result.is_error or bool(stored.exit_code),
        "exit_code": stored.exit_code,
        "diff": stored.diff,
    }
    return result.model_copy(update=update)
