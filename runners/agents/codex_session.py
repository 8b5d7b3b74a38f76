"""Follows Codex's session file. Unlike stdout, it has every call, the diffs and each request's usage."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from runners.agents.codex_patch import as_one_diff, marked, patched_files
from runners.agents.reader import MISSHAPEN, Reader
from runners.events import (
    Action,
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
from runners.process import Lines

REFUSED = re.compile(
    r"patch rejected|approval policy is|unsupported (custom tool )?call|.{0,200}rejected(:| by) "
    r"|TypeError: tools\.\w+ is not a function"
)
BLOCKED = re.compile(r"Read-only file system|Operation not permitted")
# A tool's action, and the argument that says what the call is about.
TOOLS = {
    "exec_command": (Action.SHELL, "cmd"),
    "shell_command": (Action.SHELL, "command"),
    "view_image": (Action.READ, "path"),
    "spawn_agent": (Action.DELEGATE, "message"),
    "web_search": (Action.WEB, "query"),
}
PREAMBLE = re.compile(
    r"(?:Chunk ID|Exit code|Wall time|Script \w+)\b.*\n(?:.+\n){0,4}?Output:\n\n?(?:Script error:\n)?"
)
_PATCH_COMMAND = re.compile(r"\s*apply_patch\s*<<\s*(['\"]?)(\w+)\1\n.*\n\2\s*", re.DOTALL)
_MOST_BYTES_AT_ONCE = 2**25


def usage_of(counts: dict[str, Any], calls: int | None = None) -> Usage:
    return Usage(
        input_tokens=counts.get("input_tokens") or 0,
        cached_input_tokens=counts.get("cached_input_tokens") or 0,
        cache_write_tokens=counts.get("cache_write_input_tokens") or 0,
        output_tokens=counts.get("output_tokens") or 0,
        calls=calls,
    )


def usage_since(earlier: Usage, total: Usage, calls: int | None = None) -> Usage:
    """Its totals count from the start of the thread."""
    names = ("input_tokens", "cached_input_tokens", "cache_write_tokens", "output_tokens")
    grown = {name: max(getattr(total, name) - getattr(earlier, name), 0) for name in names}
    return Usage.model_validate(grown | {"calls": calls})


class Session:
    """One thread. `parent` is the call that started it, if it is a sub-agent's."""

    def __init__(self, reader: Reader, thread_id: str, parent: str | None = None) -> None:
        self._reader, self._thread_id, self._parent = reader, thread_id, parent
        self._file: Path | None = None
        self._offset = 0
        self._lines = Lines(self._feed)
        self._children: dict[str, Session] = {}
        self._open_calls: dict[str, dict[str, Any]] = {}
        """By id, with Codex's record of how each went once there is one."""
        self._item_ids: set[str] = set()
        self._inherited: set[str] = set()
        self._sandboxed = False
        self.found = False

    def skip_earlier_turns(self) -> None:
        while self._new_bytes():
            pass

    def follow(self) -> None:
        if written := self._new_bytes():
            self.found = True
            self._lines(written)
        for child in self._children.values():
            child.follow()

    def _new_bytes(self) -> bytes:
        """The agent can leave a link or a pipe where the file should be."""
        with suppress(OSError, RuntimeError):
            places = self._reader.on_host
            home = (places.scratch if self._reader.turn.options.home else places.home).resolve()
            if not self._file and re.fullmatch(r"[\w-]+", self._thread_id):
                self._file = next(home.glob(f".codex/sessions/*/*/*/rollout-*-{self._thread_id}.jsonl"), None)
            if self._file and self._file.resolve() == self._file and self._file.is_file():
                descriptor = os.open(self._file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
                with os.fdopen(descriptor, "rb") as file:
                    file.seek(self._offset)
                    written = file.read(_MOST_BYTES_AT_ONCE)
                    self._offset += len(written)
                    return written
        return b""

    def _feed(self, line: str) -> None:
        try:
            record = json.loads(line)
            if self._read(record["type"], record["payload"]):
                return
        except MISSHAPEN:
            pass  # Not in the shape that this version of the reader expects.
        self._reader.emit(Raw(text=line, parent=self._parent))

    def _read(self, kind: str, payload: dict[str, Any]) -> bool:
        report = self._reader.report
        match kind:
            case "session_meta":
                report.cli_version = str(payload.get("cli_version") or "")
                self._reader.reply = self._reader.reply or object()
            case "turn_context":
                self._sandboxed = payload["sandbox_policy"]["type"] != "danger-full-access"
                if not (self._parent or report.model):
                    report.model = str(payload["model"])
                    known = {"model": report.model, "cli_version": report.cli_version}
                    self._reader.emit(SessionStarted.model_validate({"session_id": self._thread_id, **known}))
            case "token_usage_record" if payload["thread_id"] == self._thread_id:
                report.usage = (report.usage or Usage()) + usage_of(payload["usage"], calls=1)
            case "compacted":
                self._reader.emit(Notice(text="The conversation was compacted.", parent=self._parent))
            case "event_msg" if payload["type"] == "item_completed":
                self._completed(payload["item"])
            case "response_item" if payload.get("id") not in self._inherited:
                self._item_ids.add(payload.get("id") or "")
                return self._item(payload)
        # The rest is bookkeeping, or says the same again.
        return True

    def _item(self, item: dict[str, Any]) -> bool:
        emit, parent = self._reader.emit, self._parent
        match item["type"]:
            case "message" | "agent_message":
                if item.get("role") == "assistant" and (text := text_of(item["content"])).strip():
                    emit(Message(role="agent", text=text, parent=parent))
            case "reasoning":
                if text := text_of(item.get("summary") or item.get("content") or []).strip():
                    emit(Thinking(text=text, parent=parent))
            case "function_call" | "custom_tool_call" | "tool_search_call":
                given = item.get("arguments", {"input": item.get("input")})
                emit(self._call(item["call_id"], item.get("name", "tool_search"), arguments_of(given)))
                self._open_calls[item["call_id"]] = {}
            case "function_call_output" | "custom_tool_call_output" | "tool_search_output":
                details = self._open_calls.pop(item["call_id"], {})
                if not parent:  # The calls that a script makes inside `exec` begin no turn.
                    self._reader.reply = object()
                emit(self._result(item["call_id"], item.get("output", item.get("tools", "")), details))
            case "web_search_call":
                call_id = item.get("id") or f"search-{self._offset}"
                emit(self._call(call_id, "web_search", item.get("action") or {}))
                emit(ToolResult(call_id=call_id, parent=parent))
            case kind:
                return kind in ("compaction", "additional_tools")
        return True

    def _completed(self, item: dict[str, Any]) -> None:
        call_id = item["id"]
        if call_id in self._open_calls:
            self._open_calls[call_id] = item
        elif call_id.startswith("exec-"):
            # Made by a script that the model gave to `exec`, so this is the only record of it.
            if item["type"] == "CommandExecution":
                call = self._call(call_id, "exec_command", {"cmd": item["command"][-1]})
            elif item["type"] == "FileChange":
                call = self._edit(call_id, dict.fromkeys(item["changes"], ""), {})
            else:
                return
            self._reader.emit(call)
            self._reader.emit(self._result(call_id, item.get("stdout", ""), item))
        for thread_id in filter(None, [*item.get("receiver_thread_ids", []), item.get("agent_thread_id")]):
            if not self._parent and thread_id not in (self._thread_id, *self._children):
                child = self._children[thread_id] = Session(self._reader, thread_id, call_id)
                # A sub-agent's file may begin with a copy of the conversation so far.
                child._inherited = self._item_ids - {""}

    def _call(self, call_id: str, name: str, arguments: dict[str, Any]) -> ToolCall:
        action, about = TOOLS.get(name, (Action.OTHER, ""))
        subject = str(arguments.get(about, ""))
        if name == "apply_patch" or (action is Action.SHELL and _PATCH_COMMAND.fullmatch(subject)):
            return self._edit(call_id, patched_files(subject or str(arguments.get("input"))), arguments)
        return ToolCall(
            call_id=call_id,
            name=name,
            action=action,
            subject=self._reader.from_cwd(subject) if about == "path" else subject,
            input=arguments,
            parent=self._parent,
        )

    def _edit(self, call_id: str, hunks: dict[str, str], arguments: dict[str, Any]) -> ToolCall:
        files = {self._reader.from_cwd(path): hunks[path] for path in hunks}
        return ToolCall(
            call_id=call_id,
            name="apply_patch",
            action=Action.EDIT,
            subject=", ".join(files),
            input=arguments,
            diff=as_one_diff(files),
            parent=self._parent,
        )

    def _result(self, call_id: str, content: Any, details: dict[str, Any]) -> ToolResult:
        output = text_of(content)
        preamble = found[0] if (found := PREAMBLE.match(output)) else ""
        output = details.get("aggregated_output") or output.removeprefix(preamble)
        exited = re.search(r"Process exited with code (-?\d+)", preamble)
        exit_code = details.get("exit_code", int(exited[1]) if exited else None)
        ran = bool(preamble or details) and not preamble.startswith("Script failed")
        if ran:
            denied = details.get("status") == "declined"
            denied |= bool(self._sandboxed and exit_code and BLOCKED.search(output))
        else:
            denied = bool(REFUSED.match(output))
        failed = not ran and bool(preamble or re.match(r"aborted|.{0,40}(failed|unable) ?", output))
        applied = {
            self._reader.from_cwd(path): change.get("unified_diff")
            or marked("+" if change["type"] == "add" else "-", change.get("content", ""))
            for path, change in details.get("changes", {}).items()
        }
        pictures = (part.get("image_url", "") for part in (content if isinstance(content, list) else []))
        return ToolResult(
            call_id=call_id,
            output=output,
            is_error=denied or failed or bool(exit_code) or details.get("status") == "failed",
            denied=denied,
            exit_code=exit_code,
            diff=as_one_diff(applied),
            images=[
                Image(media_type=image[1], data=image[2])
                for url in pictures
                if (image := re.fullmatch(r"data:([^;]+);base64,(.*)", url))
            ],
            parent=self._parent,
        )


def text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    parts = (part for part in content if "image" not in part.get("type", ""))
    return "\n".join(part["text"] if "text" in part else json.dumps(part) for part in parts)


def arguments_of(given: Any) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        given = json.loads(given)
    return given if isinstance(given, dict) else {"input": given}
