"""Writes a Chat Completions request, in the dialect that its backend accepts."""

import re
from dataclasses import dataclass, replace

from runners.bridge.exchange import Format, Json, Message, Part, Picture, Request, Tool

# A call still makes sense without any of these.
OPTIONAL_FIELDS = (
    "stream_options",
    "parallel_tool_calls",
    "temperature",
    "top_p",
    "top_k",
    "stop",
    "reasoning_effort",
    "response_format",
)


@dataclass(frozen=True)
class Dialect:
    limit_field: str = "max_tokens"
    reasoning_field: str = "reasoning_content"
    refused: frozenset[str] = frozenset()

    def after_refusal(self, body: Json, complaint: str) -> "Dialect | None":
        """The dialect to try next, if the backend's complaint is about a field that can give way."""
        named = set(re.findall(r"\w+", complaint))
        if "max_tokens" in body and "max_completion_tokens" in named:
            return replace(self, limit_field="max_completion_tokens")
        sent = {field for field in (*OPTIONAL_FIELDS, self.limit_field) if field in body}
        if any(self.reasoning_field in message for message in body["messages"]):
            sent.add(self.reasoning_field)
        return replace(self, refused=self.refused | (sent & named)) if sent & named else None


def write_request(request: Request, dialect: Dialect) -> Json:
    body: Json = {
        "model": request.model,
        "messages": [_message(message, dialect) for message in _in_portable_order(request.messages)],
        "stream": True,
        "stream_options": {"include_usage": True},
        dialect.limit_field: request.max_tokens,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "top_k": request.top_k,
        "stop": request.stop or None,
        "reasoning_effort": request.effort,
        "response_format": request.format and _format(request.format),
    }
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
        if isinstance(request.tool_choice, Tool):
            body["tool_choice"] = {"type": "function", "function": {"name": request.tool_choice.name}}
        elif request.tool_choice != "auto":
            body["tool_choice"] = request.tool_choice
        if not request.parallel_calls:
            body["parallel_tool_calls"] = False
    return {key: value for key, value in body.items() if value is not None and key not in dialect.refused}


def _in_portable_order(messages: list[Message]) -> list[Message]:
    """The order that every chat template takes.

    There is one system message, at the start. Between two assistant messages come the results, in the
    order of their calls and as text only, and then at most one user message with everything else.
    """
    opening = next((n for n, message in enumerate(messages) if message.role != "system"), len(messages))
    system = [part for message in messages[:opening] for part in message.parts]
    ordered = [Message("system", system)] if system else []
    between: list[Message] = []
    call_ids: list[str] = []
    for message in messages[opening:]:
        if message.role == "assistant":
            ordered += [*_results_then_user(between, call_ids), message]
            between, call_ids = [], [call.id for call in message.calls]
        else:
            between.append(message)
    return ordered + _results_then_user(between, call_ids)


def _results_then_user(messages: list[Message], call_ids: list[str]) -> list[Message]:
    if len(messages) == 1 and messages[0].role != "system" and _only_text(messages[0]):
        return messages
    results: list[Message] = []
    parts: list[Part] = []
    for message in messages:
        if message.role == "tool":
            note = ["The images of this result follow in the next user message."] if message.pictures else []
            results.append(Message("tool", [message.text, *note], call_id=message.call_id))
            if message.pictures:
                parts += [f"Images from the result of {message.call_id}:", *message.pictures]
        elif message.role == "system":
            parts += [f"<system-reminder>\n{message.text}\n</system-reminder>", *message.pictures]
        else:
            parts += message.parts or [""]
    if len(results) > 1:
        place = {call_id: number for number, call_id in enumerate(call_ids)}
        results.sort(key=lambda result: place.get(result.call_id, len(place)))
    return [*results, Message("user", parts)] if parts else results


def _message(message: Message, dialect: Dialect) -> Json:
    # Plain text wherever it will do: not every backend takes a list of parts.
    content: object = _only_text(message)
    if content is None:
        content = [_part(part) for part in message.parts if part] if message.pictures else message.text
    written: Json = {"role": message.role, "content": content}
    if message.role == "tool":
        written["tool_call_id"] = message.call_id
    if message.reasoning and dialect.reasoning_field not in dialect.refused:
        written[dialect.reasoning_field] = message.reasoning
    if message.calls:
        written["content"] = content or None
        written["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
    return written


def _only_text(message: Message) -> str | None:
    """Nearly every message is one text."""
    return part if len(message.parts) == 1 and isinstance(part := message.parts[0], str) else None


def _part(part: Part) -> Json:
    if isinstance(part, Picture):
        return {"type": "image_url", "image_url": {"url": part.url}}
    return {"type": "text", "text": part}


def _tool(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": _schema(tool.schema)}
    return {"type": "function", "function": function}


def _format(wanted: Format) -> Json:
    if wanted.schema is None:
        return {"type": "json_object"}
    described = {"name": wanted.name, "schema": _schema(wanted.schema), "strict": wanted.strict}
    return {"type": "json_schema", "json_schema": described}


def _schema(schema: Json) -> Json:
    # `$schema` tells the model nothing, and strict backends refuse it.
    return {key: value for key, value in schema.items() if key != "$schema"}
