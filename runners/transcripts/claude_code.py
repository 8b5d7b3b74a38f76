"""Claude Code's session files. Their messages have the same shape as on its stdout."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from runners.agents.stream_json import StreamJsonReader, anthropic_usage
from runners.events import Notice, SessionStarted, Usage
from runners.failures import InputError
from runners.transcripts import files
from runners.transcripts.base import MISSHAPEN, Recording, Sessions, Transcript, first, offline
from runners.transcripts.chat import text_of

FORMAT = "claude-code"
_BOOKKEEPING = re.compile(
    r"api-request.*|file-history-.*|attachment|atis-latch|call-started|queue-operation|last-prompt|tools-used"
    r"|(permission-)?mode|(ai|custom)-title|summary|cost-state|progress|agent-name|worktree-state"
)
_UUID = re.compile(r"[0-9a-f-]{36}")
_NOT_TYPED = re.compile(
    r"\s*(<(command-|local-command-|bash-(input|std)|task-notification|system-reminder>.*</system-reminder>\s*\Z)"
    r"|Caveat: The messages below)",
    re.DOTALL,
)


def detect(path: Path, head: list[dict[str, Any]], sessions: Sessions) -> Transcript | None:
    head = [record for record in head if "sessionId" in record and "type" in record]
    if not head:
        return None
    session, own = str(head[0]["sessionId"]), path.name.partition(".")[0]
    # A session that was carried on in a new file begins with records of the old one.
    renamed = own != session and _UUID.fullmatch(own)
    if renamed and any(record.get("sessionId") == own for record in files.records(path)):
        session = own
    said = next((record for record in head if "isSidechain" in record), {})
    child = str(said.get("agentId") or "") if said.get("isSidechain") else ""

    def read(out: Recording) -> None:
        out.agent = FORMAT
        out.emit(SessionStarted(session_id=session, cli_version=str(first(head, "version"))))
        beside = files.matching(path.parent, f"{own}/subagents/agent-*.jsonl")
        children = {name: file for (kind, name), file in sessions.items() if kind == FORMAT}
        children |= {file.stem.removeprefix("agent-"): file for file in beside}
        calls = {call: file for file in beside if (call := _starting_call(file))}
        _Session(out, path, children, calls).read_all()

    return Transcript(FORMAT, f"{session}/{child}", read, session=child or session, is_child=bool(child))


def _starting_call(child: Path) -> str:
    with suppress(InputError, *MISSHAPEN):
        if meta := files.inside(child.parent, f"{child.stem}.meta.json"):
            return str(files.document(meta)["toolUseId"])
    return ""


class _Session:
    def __init__(self, out: Recording, path: Path, by_agent: dict[str, Path], by_call: dict[str, Path]):
        self._out, self._path, self._by_agent, self._by_call = out, path, by_agent, by_call
        cwd = next((record["cwd"] for record in files.records(path) if "cwd" in record), "")
        self._reader = offline(StreamJsonReader, out.emit, cwd)
        # A reply is written as a line per block, each with the usage so far.
        self._usage: dict[str, Usage] = {}
        self._last_call: str | None = None

    def read_all(self) -> None:
        self._out.read_records(self._path, self._read)
        for usage in self._usage.values():
            self._out.spend(usage.model_copy(update={"calls": 1}))

    def _read(self, record: dict[str, Any]) -> bool:
        out, self._reader.emitted = self._out, 0
        match record:
            case {"type": "assistant", "isApiErrorMessage": True}:
                out.emit(Notice(level="error", text=text_of(record["message"]["content"])))
            case {"type": "assistant" | "user"}:
                # Early versions wrote a sub-agent's messages into its parent's file.
                with out.under(self._last_call if record.get("isSidechain") and not out.parent else None):
                    self._message(record)
            case {"type": "system", "subtype": "compact_boundary"}:
                self._reader.read(record)
            case {"type": "system", "subtype": "api_error"}:
                out.emit(Notice(level="warning", text="A request to the model failed."))
            case {"type": "system", "content": str(text)}:
                out.emit(Notice(text=text))
            case {"type": "system", "subtype": "turn_duration" | "stop_hook_summary"}:
                pass
            case _:
                return bool(_BOOKKEEPING.fullmatch(record["type"]))
        return True

    def _message(self, record: dict[str, Any]) -> None:
        out, message, details = self._out, record["message"], record.get("toolUseResult")
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        kinds = {block["type"] for block in blocks}
        if record["type"] == "user" and "tool_result" not in kinds:
            self._user_text(record, text_of(blocks))
            return
        if used := message.get("usage"):
            self._usage[message.get("id") or record["uuid"]] = anthropic_usage(used, record.get("costUSD"))
        if not out.parent and message.get("model", "<synthetic>") != "<synthetic>":
            out.model = str(message["model"])
        for block in blocks:
            if block["type"] == "tool_result":
                call_id = block["tool_use_id"]
                if isinstance(details, dict):
                    self._nest(call_id, self._by_agent.get(details.get("agentId", "")))
                if record.get("toolDenialKind"):
                    self._reader.read(
                        {"type": "system", "subtype": "permission_denied", "tool_use_id": call_id}
                    )
            said = {"type": record["type"], "message": {"content": [block]}, "tool_use_result": details}
            self._reader.read(said)
            if block["type"] == "tool_use":
                self._nest(block["id"], self._by_call.get(block["id"]))
                self._last_call = self._last_call if record.get("isSidechain") else block["id"]

    def _user_text(self, record: dict[str, Any], text: str) -> None:
        if text.startswith("[Request interrupted by user"):
            self._out.emit(Notice(level="warning", text="The user interrupted the agent."))
        else:
            injected = any(record.get(name) for name in ("isMeta", "isCompactSummary", "isSidechain"))
            typed = not (injected or record.get("promptSource") == "system" or _NOT_TYPED.match(text))
            self._out.say("user" if typed else "system", text)

    def _nest(self, call_id: str, child: Path | None) -> None:
        if child and child != self._path and child not in self._out.nested:
            with self._out.under(call_id, child):
                _Session(self._out, child, self._by_agent, self._by_call).read_all()
