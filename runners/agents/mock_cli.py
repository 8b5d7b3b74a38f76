"""A small coding agent that speaks Anthropic Messages, runs its tools and prints Claude Code's stream-json.

    python -IS mock_cli.py --model MODEL [--allow-shell] < prompt

It is started once per trial, so it stands alone and imports little.
"""

import json
import os
import signal
import socket
import sys
import time
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

Json = dict[str, Any]

USAGE = "usage: mock_cli.py --model MODEL [--allow-shell] < prompt, with ANTHROPIC_BASE_URL set"
BRIDGE_TOKEN_START = "evalweb-"
MOST_TURNS = 100
LONGEST_OUTPUT = 30_000
COMMAND_TIMEOUT_MS = 120_000
# By name: what the tool does, the text arguments that it needs, and its optional arguments.
TOOLS: dict[str, tuple[str, list[str], dict[str, str]]] = {
    "Bash": ("Run a shell command. `timeout` is in milliseconds.", ["command"], {"timeout": "number"}),
    "Read": ("Read a text file.", ["file_path"], {}),
    "Edit": (
        "Replace text that occurs once in a file, or everywhere with `replace_all`.",
        ["file_path", "old_string", "new_string"],
        {"replace_all": "boolean"},
    ),
    "Write": ("Create or replace a file.", ["file_path", "content"], {}),
}
USAGE_NAMES = {
    "input_tokens": "inputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
    "output_tokens": "outputTokens",
}
API_ERRORS = {
    401: "authentication_failed",
    403: "authentication_failed",
    404: "model_not_found",
    429: "rate_limit",
}


class ApiError(Exception):
    def __init__(self, text: str, kind: str, status: int | None = None, reason: str = "api_error") -> None:
        super().__init__(text)
        self.kind, self.status, self.reason = kind, status, reason


class ToolError(Exception):
    pass


class Denied(ToolError):
    pass


def ask(model: str, messages: list[Json]) -> Json:
    if key := os.environ.get("ANTHROPIC_API_KEY"):
        credential = {"x-api-key": key}
    elif token := os.environ.get("ANTHROPIC_AUTH_TOKEN"):
        credential = {"Authorization": f"Bearer {token}"}
    else:
        raise ApiError("Not logged in · Set ANTHROPIC_API_KEY", "authentication_failed")
    body = {
        "model": model,
        "max_tokens": 8192,
        "system": f"You are a coding agent. Do the user's task in {Path.cwd()}, then say what you did.",
        "tools": [describe_tool(name) for name in TOOLS],
        "messages": messages,
    }
    headers = {"Content-Type": "application/json", "anthropic-version": "2023-06-01", **credential}
    try:
        url = urlsplit(os.environ["ANTHROPIC_BASE_URL"])
        bridged = url.scheme == "http" and (key or "").startswith(BRIDGE_TOKEN_START)
        send = post_to_bridge if bridged else post
        status, answer = send(url, url.path.rstrip("/") + "/v1/messages", json.dumps(body), headers)
    except (OSError, ValueError) as error:
        raise ApiError(f"API Error: Connection failed ({error})", "server_error") from None
    return read_answer(status, answer.decode("utf-8", "replace"))


def post(url: SplitResult, path: str, body: str, headers: dict[str, str]) -> tuple[int, bytes]:
    import http.client

    connect = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    try:
        connection = connect(url.netloc)
        connection.request("POST", path, body, headers)
        response = connection.getresponse()
        answer = response.read()
    except http.client.HTTPException as error:
        raise OSError(str(error)) from None
    connection.close()
    return response.status, answer


def post_to_bridge(url: SplitResult, path: str, body: str, headers: dict[str, str]) -> tuple[int, bytes]:
    """Importing http.client would be a third of this program's time, and the bridge needs little of it."""
    fields = {**headers, "Host": url.netloc, "Content-Length": len(body)}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    with socket.create_connection((url.hostname, url.port or 80)) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n{body}".encode())
        with connection.makefile("rb") as response:
            status, length = response.readline()[9:12], None
            while line := response.readline().strip():
                name, _, value = line.partition(b":")
                length = int(value) if name.lower() == b"content-length" else length
            if length is None or len(answer := response.read(length)) < length:
                raise OSError("the answer broke off")
    return int(status), answer


def describe_tool(name: str) -> Json:
    description, required, optional = TOOLS[name]
    properties = {key: {"type": kind} for key, kind in (dict.fromkeys(required, "string") | optional).items()}
    schema = {"type": "object", "properties": properties, "required": required}
    return {"name": name, "description": description, "input_schema": schema}


def read_answer(status: int, text: str) -> Json:
    try:
        answer = json.loads(text)
    except ValueError:
        answer = None
    match answer:
        case {"content": list()} if status == 200:
            return dict(answer)
        case {"error": {"message": str(message)}}:
            text = message
    if status == 200:
        raise ApiError("API Error: The answer is not an Anthropic message", "unknown")
    if status == 400 and "prompt is too long" in text.lower():
        raise ApiError(f"Prompt is too long · {text}", "invalid_request", status, "prompt_too_long")
    kind = API_ERRORS.get(status, "server_error" if status >= 500 else "unknown")
    raise ApiError(f"API Error: {status} {text[:2000]}", kind, status)


def run_tool(name: str, arguments: Json, *, allow_shell: bool) -> tuple[str, Json]:
    """What the model is told, and the details that only the trace gets."""
    if name not in TOOLS:
        raise ToolError(f"No such tool available: {name}")
    if lacking := [key for key in TOOLS[name][1] if not isinstance(arguments.get(key), str)]:
        raise ToolError(f"{name} needs text for {', '.join(lacking)}.")
    try:
        if name == "Bash":
            if not allow_shell:
                raise Denied("Permission to use Bash has been denied: the shell needs --allow-shell.")
            return run_command(arguments["command"], arguments.get("timeout"))
        path = Path(os.path.realpath(arguments["file_path"]))
        if path.exists() and not path.is_file():
            raise ToolError(f"{path} is not a regular file.")
        if name == "Read":
            return read_file(path)
        if not path.is_relative_to(os.environ.get("MOCK_WORKSPACE") or Path.cwd()):
            raise Denied(
                f"Permission to use {name} has been denied: {path} is outside the working directory."
            )
        return edit_file(path, arguments) if name == "Edit" else write_file(path, arguments["content"])
    except (OSError, ValueError) as error:
        raise ToolError(str(error)) from None


def run_command(command: str, timeout_ms: object) -> tuple[str, Json]:
    import shutil
    import subprocess
    import tempfile

    seconds = (
        timeout_ms if isinstance(timeout_ms, int | float) and timeout_ms > 0 else COMMAND_TIMEOUT_MS
    ) / 1000
    # A file, not a pipe: a background child that keeps it open cannot make us wait.
    with tempfile.TemporaryFile() as capture:
        shell = subprocess.Popen(
            [shutil.which("bash") or "/bin/sh", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=capture,
            stderr=capture,
            process_group=0,
        )
        note = ""
        try:
            shell.wait(seconds)
        except subprocess.TimeoutExpired:
            note = f"\nCommand timed out after {seconds:g} s"
        finally:
            if shell.poll() is None:
                os.killpg(shell.pid, signal.SIGKILL)
            code = shell.wait()
        output = shorten(os.pread(capture.fileno(), LONGEST_OUTPUT + 1, 0)).rstrip() + note
    if code:
        raise ToolError(f"Exit code {code if code > 0 else 128 - code}\n{output}".rstrip())
    return output, {"stdout": output, "stderr": "", "interrupted": False}


def shorten(data: bytes) -> str:
    text = data[:LONGEST_OUTPUT].decode("utf-8", "replace")
    return text if len(data) <= LONGEST_OUTPUT else f"{text}\n[cut after {LONGEST_OUTPUT} bytes]"


def read_file(path: Path) -> tuple[str, Json]:
    with path.open("rb") as file:
        content = shorten(file.read(LONGEST_OUTPUT + 1))
    numbered = "\n".join(f"{number}\t{line}" for number, line in enumerate(content.split("\n"), 1))
    return numbered, {"type": "text", "file": {"filePath": str(path), "content": content}}


def edit_file(path: Path, arguments: Json) -> tuple[str, Json]:
    before, old, new = load(path), arguments["old_string"], arguments["new_string"]
    if before.count("\r\n") == before.count("\n") > 0:
        old, new = (text.replace("\r\n", "\n").replace("\n", "\r\n") for text in (old, new))
    if not old or old not in before:
        raise ToolError(f"String to replace not found in {path}.")
    if (count := before.count(old)) > 1 and not arguments.get("replace_all"):
        raise ToolError(
            f"Found {count} matches of the string to replace. Give more of it, or set replace_all."
        )
    after = before.replace(old, new)
    save(path, after)
    return f"The file {path} has been updated.", {
        "filePath": str(path),
        "structuredPatch": hunks(before, after),
    }


def write_file(path: Path, content: str) -> tuple[str, Json]:
    before = load(path) if path.exists() else None
    path.parent.mkdir(parents=True, exist_ok=True)
    save(path, content)
    return f"The file {path} has been written.", {
        "type": "create" if before is None else "update",
        "filePath": str(path),
        "content": content,
        "structuredPatch": [] if before is None else hunks(before, content),
    }


def load(path: Path) -> str:
    # Line endings and bytes that are not UTF-8 must come out of an edit as they went in.
    return path.read_bytes().decode("utf-8", "surrogateescape")


def save(path: Path, text: str) -> None:
    path.write_bytes(text.encode("utf-8", "surrogateescape"))


def hunks(before: str, after: str) -> list[Json]:
    import difflib

    old, new = lines_of(before), lines_of(after)
    found = []
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes():
        lines = []
        for change, old_from, old_to, new_from, new_to in group:
            lines += [(" " if change == "equal" else "-") + line for line in old[old_from:old_to]]
            lines += ["+" + line for line in new[new_from:new_to] if change != "equal"]
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        old_range = {"oldStart": old_start + 1, "oldLines": old_end - old_start}
        found.append(
            {**old_range, "newStart": new_start + 1, "newLines": new_end - new_start, "lines": lines}
        )
    return found


def lines_of(text: str) -> list[str]:
    readable = text.encode("utf-8", "surrogateescape").decode("utf-8", "replace").replace("\r\n", "\n")
    return readable.removesuffix("\n").split("\n") if readable else []


class Session:
    def __init__(self, model: str, *, allow_shell: bool) -> None:
        self.model = model
        self.allow_shell = allow_shell
        self.id = os.urandom(16).hex()
        self.started_at = time.monotonic()
        self.turns = 0
        self.usage: dict[str, int] = {}
        self.denials: list[Json] = []

    def run(self, prompt: str) -> int:
        self.emit("system", subtype="init", cwd=str(Path.cwd()), model=self.model, tools=list(TOOLS))
        messages: list[Json] = [{"role": "user", "content": prompt}]
        while self.turns < MOST_TURNS:
            try:
                blocks = self.take_turn(messages)
            except ApiError as error:
                return self.report(error)
            if not (calls := [block for block in blocks if block["type"] == "tool_use"]):
                return self.end("completed", result="".join(block.get("text", "") for block in blocks))
            messages.append({"role": "assistant", "content": blocks})
            messages.append({"role": "user", "content": [self.answer(call) for call in calls]})
        errors = [f"Reached maximum number of turns ({MOST_TURNS})"]
        return self.end("max_turns", subtype="error_max_turns", errors=errors)

    def take_turn(self, messages: list[Json]) -> list[Json]:
        self.turns += 1
        reply = ask(self.model, messages)
        for name, total in USAGE_NAMES.items():
            self.usage[total] = self.usage.get(total, 0) + ((reply.get("usage") or {}).get(name) or 0)
        for block in reply["content"]:
            self.emit("assistant", message={**reply, "content": [block]}, parent_tool_use_id=None)
        if reply.get("stop_reason") == "max_tokens":
            raise ApiError("API Error: The response exceeded the output token maximum.", "max_output_tokens")
        return list(reply["content"])

    def answer(self, call: Json) -> Json:
        details: Json | str
        try:
            text, details = run_tool(call["name"], call["input"], allow_shell=self.allow_shell)
            failed = False
        except ToolError as error:
            text, details, failed = str(error), f"Error: {error}", True
            if isinstance(error, Denied):
                denial = {"tool_name": call["name"], "tool_use_id": call["id"]}
                self.denials.append({**denial, "tool_input": call["input"]})
                self.emit("system", subtype="permission_denied", message=text, **denial)
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": text, "is_error": failed}
        message = {"role": "user", "content": [result]}
        self.emit("user", message=message, parent_tool_use_id=None, tool_use_result=details)
        return result

    def report(self, error: ApiError) -> int:
        content = [{"type": "text", "text": str(error)}]
        self.emit(
            "assistant",
            message={
                "id": os.urandom(16).hex(),
                "model": "<synthetic>",
                "role": "assistant",
                "content": content,
            },
            parent_tool_use_id=None,
            error=error.kind,
            is_api_error_message=True,
            api_error_status=error.status,
        )
        return self.end(error.reason, result=str(error), api_error_status=error.status)

    def end(self, reason: str, subtype: str = "success", **fields: object) -> int:
        failed = reason != "completed"
        usage = {self.model: {**self.usage, "costBasis": "unknown"}} if self.usage else {}
        self.emit(
            "result",
            subtype=subtype,
            is_error=failed,
            terminal_reason=reason,
            num_turns=self.turns,
            duration_ms=round((time.monotonic() - self.started_at) * 1000),
            permission_denials=self.denials,
            model_usage_since_last_result=usage,
            **{"api_error_status": None, **fields},
        )
        return int(failed)

    def emit(self, kind: str, **fields: object) -> None:
        print(json.dumps({"type": kind, **fields, "session_id": self.id}), flush=True)


def main(arguments: list[str]) -> int:
    match [argument for argument in arguments if argument != "--allow-shell"]:
        case ["--model", model] if os.environ.get("ANTHROPIC_BASE_URL"):
            prompt = sys.stdin.buffer.read().decode("utf-8", "replace")
            return Session(model, allow_shell="--allow-shell" in arguments).run(prompt)
    print(USAGE, file=sys.stderr)
    return 2


if __name__ == "__main__":
    # Leaving by an exception stops the running command too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.exit(main(sys.argv[1:]))
