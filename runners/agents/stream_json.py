"""Reads Claude Code's `--output-format stream-json`, which other agents print too."""

import difflib
import json
import re
from typing import Any

from runners.agents.reader import Reader
from runners.agents.skill_loads import SkillEvidence
from runners.agents.turn import Places, Turn
from runners.events import (
    Action,
    Emit,
    Image,
    Message,
    Notice,
    Raw,
    SessionStarted,
    Thinking,
    ToolCall,
    ToolResult,
    Usage,
)
from runners.failures import Code, Failure, provider_code

# A tool's action, and the argument that says what the call is about.
TOOLS = {
    "Bash": (Action.SHELL, "command"),
    "Read": (Action.READ, "file_path"),
    "Edit": (Action.EDIT, "file_path"),
    "MultiEdit": (Action.EDIT, "file_path"),
    "Write": (Action.EDIT, "file_path"),
    "NotebookEdit": (Action.EDIT, "notebook_path"),
    "Glob": (Action.SEARCH, "pattern"),
    "Grep": (Action.SEARCH, "pattern"),
    "WebFetch": (Action.WEB, "url"),
    "WebSearch": (Action.WEB, "query"),
    "Skill": (Action.SKILL, "skill"),
    "Agent": (Action.DELEGATE, "description"),
    "Task": (Action.DELEGATE, "description"),
}
# Progress reports. What they announce comes again as an event of its own.
_NOISE = {"stream_event", "tool_progress", "ui_invalidate"}
_SYSTEM_NOISE = {
    *("status", "thinking_tokens", "hook_started", "hook_progress", "ui_invalidate"),
    *("task_started", "task_progress", "task_updated", "task_notification", "background_tasks_changed"),
}
_CODE_OF_ERROR = {
    "authentication_failed": Code.AUTH,
    "billing_error": Code.AUTH,
    "rate_limit": Code.RATE_LIMIT,
    "model_not_found": Code.REQUEST,
    "invalid_request": Code.REQUEST,
}
# The CLI's own words at the start of the error. A provider's words follow "API Error:", and may sound alike.
_USAGE_LIMIT = re.compile(
    r"Claude (AI )?usage limit reached|You've (hit|reached) your .{0,40}limit|You're out of"
)
_LONGEST_COMPARED_EDIT = 2000


class StreamJsonReader(Reader):
    skill_evidence = SkillEvidence.TOOL
    stderr_noise = r"\[claude-code:unrecognized_model\]"
    version_field = "claude_code_version"

    def __init__(self, emit: Emit, turn: Turn, on_host: Places) -> None:
        super().__init__(emit, turn, on_host)
        self._replies: set[str] = set()
        self._denied: set[str] = set()
        self._api_error: dict[str, Any] = {}
        self._limit_reached = False

    def read(self, record: dict[str, Any]) -> bool:
        match record.get("type"):
            case "system":
                return self._system(record)
            case "assistant" if record.get("is_api_error_message") or record.get("error"):
                # Written by the CLI, not by the model. The result that follows says what came of it.
                self._api_error = record
                self.emit(Notice(level="error", text=_text(record["message"]["content"])))
            case "assistant" | "user":
                self._message(record)
            case "result":
                self._result(record)
            case "rate_limit_event":
                limit = record["rate_limit_info"]
                self._limit_reached = limit.get("status") == "rejected" and not limit.get("isUsingOverage")
            case kind:
                return kind in _NOISE
        return True

    def usage_in(self, result: dict[str, Any]) -> Usage | None:
        return _usage(result)

    def _system(self, record: dict[str, Any]) -> bool:
        match record.get("subtype"):
            case "init":
                started = SessionStarted(
                    session_id=record.get("session_id") or "",
                    model=record.get("model") or "",
                    cli_version=record.get(self.version_field) or "",
                )
                self.report.session_id, self.report.model = started.session_id, started.model
                self.report.cli_version = started.cli_version
                self.emit(started)
            case "api_retry":
                status = record.get("error_status")
                cause = f"The provider answered {status}" if status else "The provider did not answer"
                self.report.provider_failure = Failure(provider_code(status), f"{cause}.")
                retry = f"retry {record.get('attempt')} of {record.get('max_retries')}"
                self.emit(Notice(level="warning", text=f"{cause}; {retry}."))
            case "permission_denied":
                self._denied.add(record["tool_use_id"])
            case "compact_boundary":
                self.emit(Notice(text="The conversation was compacted."))
            case "hook_response":
                said = record.get("output") or record.get("stdout") or ""
                self.emit(Notice(text=f"Hook {record.get('hook_name', '')} ran. {said}".strip()))
            case subtype:
                return subtype in _SYSTEM_NOISE
        return True

    def _message(self, record: dict[str, Any]) -> None:
        content, parent = record["message"]["content"], record.get("parent_tool_use_id")
        from_model = record["type"] == "assistant"
        if from_model:
            # One reply comes as several events that share its id.
            self._replies.add(str(record["message"].get("id")))
            self.reply = record["message"].get("id")
        if from_model and not record.get("aborted"):
            self.report.provider_failure, self._api_error = None, {}
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            match block:
                case {"type": "text", "text": text}:
                    # The prompt is not echoed, so user text is what the CLI or a parent agent wrote.
                    if text.strip():
                        self.emit(Message(role="agent" if from_model else "system", text=text, parent=parent))
                case {"type": "thinking", "thinking": text}:
                    if text.strip():
                        self.emit(Thinking(text=text, parent=parent))
                case {"type": "tool_use"}:
                    self.emit(self._call(block, parent))
                case {"type": "tool_result"}:
                    self.emit(self._tool_result(block, record.get("tool_use_result"), parent))
                case _:
                    self.emit(Raw(text=json.dumps(block, ensure_ascii=False), parent=parent))

    def _call(self, block: dict[str, Any], parent: str | None) -> ToolCall:
        action, about = TOOLS.get(block["name"], (Action.OTHER, ""))
        given = block.get("input") or {}
        arguments = given if isinstance(given, dict) else {"input": given}
        subject = str(arguments.get(about, ""))
        return ToolCall(
            call_id=block["id"],
            name=block["name"],
            action=action,
            subject=self.from_cwd(subject) if about.endswith("_path") else subject,
            input=arguments,
            diff=requested_diff(arguments) if action is Action.EDIT else "",
            parent=parent,
        )

    def _tool_result(self, block: dict[str, Any], details: Any, parent: str | None) -> ToolResult:
        content, is_error = block.get("content") or "", bool(block.get("is_error"))
        output = _text(content)
        exited = re.match(r"Exit code (\d{1,3})\b\n?", output) if is_error else None
        return ToolResult(
            call_id=block["tool_use_id"],
            output=output[exited.end() :] if exited else output,
            is_error=is_error,
            denied=block["tool_use_id"] in self._denied,
            exit_code=int(exited[1]) if exited else None,
            diff=_applied_diff(details),
            images=[
                Image(media_type=part["source"]["media_type"], data=part["source"]["data"])
                for part in (content if isinstance(content, list) else [])
                if part.get("type") == "image" and "data" in part["source"]
            ],
            parent=parent,
        )

    def _result(self, record: dict[str, Any]) -> None:
        """There can be several. Their usage adds up, and the last one says how the run ended."""
        report = self.report
        if usage := self.usage_in(record):
            total = usage if report.usage is None else report.usage + usage
            report.usage = total.model_copy(update={"calls": len(self._replies)})
        report.session_id = report.session_id or str(record.get("session_id") or "")
        report.denied_calls = max(report.denied_calls, len(record.get("permission_denials") or []))
        text = str(record.get("result") or "")
        report.answer, report.error, report.provider_failure = "", "", None
        if not record.get("is_error") and not str(record.get("subtype")).startswith("error"):
            report.answer = text
            return
        report.error = text or " ".join(map(str, record.get("errors") or [record.get("subtype", "error")]))
        reason, error = record.get("terminal_reason"), self._api_error.get("error")
        report.out_of_turns = record.get("subtype") == "error_max_turns"
        if reason == "prompt_too_long" or error == "max_output_tokens":
            # Limits of the model, though they arrive as API errors. A retry would only meet them again.
            report.model_acted = True
        elif reason == "api_error" or error or record.get("api_error_status"):
            status = record.get("api_error_status")
            code = provider_code(status) if status else _CODE_OF_ERROR.get(str(error), Code.NETWORK)
            report.provider_failure = Failure(Code.AUTH if error == "billing_error" else code, report.error)
        spent = self._limit_reached or self._api_error.get("api_error") == "usage_limit_reached"
        if spent or _USAGE_LIMIT.match(report.error):
            report.provider_failure = Failure(Code.RATE_LIMIT, report.error, usage_limit=True)


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    parts = (part for part in content if part.get("type") != "image")
    return "\n".join(part["text"] if "text" in part else json.dumps(part) for part in parts)


def _usage(result: dict[str, Any]) -> Usage | None:
    # Only this field covers sub-agents and compaction without also repeating earlier turns.
    if (by_model := result.get("model_usage_since_last_result")) is not None:
        parts = [
            inclusive_usage(
                [
                    used.get(f"{name}Tokens")
                    for name in ("input", "cacheReadInput", "cacheCreationInput", "output")
                ],
                # The CLI makes up a price for a model that it does not know.
                None if used.get("costBasis") == "unknown" else used.get("costUSD"),
            )
            for used in by_model.values()
        ]
        return sum(parts, Usage())
    if used := result.get("usage"):
        return anthropic_usage(used, result.get("total_cost_usd"))
    return None


def anthropic_usage(used: dict[str, Any], cost: float | None) -> Usage:
    names = ("input", "cache_read_input", "cache_creation_input", "output")
    return inclusive_usage([used.get(f"{name}_tokens") for name in names], cost)


def inclusive_usage(counts: list[int | None], cost: float | None) -> Usage:
    fresh, read, written, output = (count or 0 for count in counts)
    return Usage(
        input_tokens=fresh + read + written,
        cached_input_tokens=read,
        cache_write_tokens=written,
        output_tokens=output,
        cost_usd=cost,
    )


def requested_diff(arguments: dict[str, Any]) -> str:
    hunks = []
    edits = arguments.get("edits")
    for edit in edits if isinstance(edits, list) else [arguments]:
        old = str(edit.get("old_string", "")).splitlines()
        new = str(edit.get("new_string", edit.get("content", ""))).splitlines()
        if len(old) + len(new) > _LONGEST_COMPARED_EDIT:
            lines = [f"-{line}" for line in old] + [f"+{line}" for line in new]
        else:
            lines = list(difflib.unified_diff(old, new, n=len(old), lineterm=""))[3:]
        # No line numbers: the call does not say where in the file its text is.
        hunks += ["@@", *lines] if lines else []
    return "\n".join(hunks)


def _applied_diff(details: Any) -> str:
    lines = []
    for hunk in (details.get("structuredPatch") or []) if isinstance(details, dict) else []:
        lines += [f"@@ -{hunk['oldStart']},{hunk['oldLines']} +{hunk['newStart']},{hunk['newLines']} @@"]
        lines += hunk["lines"]
    return "\n".join(lines)
