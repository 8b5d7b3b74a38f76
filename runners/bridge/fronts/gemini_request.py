"""Reads a Gemini generateContent request."""

import base64
import json
import re
from dataclasses import replace
from typing import Any

from runners.bridge.exchange import (
    Call,
    Format,
    Json,
    Message,
    Part,
    Picture,
    Request,
    Tool,
    ToolChoice,
    Warn,
)
from runners.bridge.fronts.fields import (
    FAILED_RESULT,
    assistant_turn,
    entries_of,
    function,
    left_out,
    optional,
    tool_named,
    warn_of_settings,
)
from runners.failures import InputError

# Gemini's schemas write 64-bit numbers as strings.
COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
ONE_SCHEMA = ("items", "additionalProperties", "not")
SCHEMA_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
SCHEMA_TABLES = ("properties", "$defs", "definitions")


def read_request(body: Json, *, model: str, warn: Warn) -> Request:
    body = fields_of(body)
    body = section(body, "generateContentRequest") or body  # As countTokens may wrap it.
    if body.get("cachedContent"):
        raise InputError("cachedContent: the bridge keeps no caches. Send that content in the request")
    config = section(body, "generationConfig")
    warn_of_settings(body, ("safetySettings",), warn)
    warn_of_settings(config, ("seed", "presencePenalty", "frequencyPenalty", "responseLogprobs"), warn)
    if (optional(config, "candidateCount", int) or 1) > 1:
        warn("The setting candidateCount was left out.")

    system = [_part(part, warn) for part in _parts(section(body, "systemInstruction"), "systemInstruction")]
    conversation = _Conversation([Message("system", system)] if system else [], warn)
    for place, content in entries_of(body, "contents"):
        conversation.add(content, place)
    calling = section(section(body, "toolConfig"), "functionCallingConfig")
    allowed = optional(calling, "allowedFunctionNames", list)
    tools = [
        tool
        for tool in _tools(optional(body, "tools", list) or [], warn)
        if not allowed or tool.name in allowed
    ]
    top_k = optional(config, "topK", float, int)
    return Request(
        model=model,
        messages=conversation.messages,
        tools=tools,
        tool_choice=_tool_choice(optional(calling, "mode", str) or "", allowed or [], tools),
        max_tokens=optional(config, "maxOutputTokens", int),
        temperature=optional(config, "temperature", float, int),
        top_p=optional(config, "topP", float, int),
        top_k=int(top_k) if top_k and 0 < top_k < 2**31 else None,
        stop=optional(config, "stopSequences", list) or [],
        format=_format(config, warn),
    )


def wants_thoughts(body: Json) -> bool:
    return bool(
        section(section(fields_of(body), "generationConfig"), "thinkingConfig").get("includeThoughts")
    )


def fields_of(entry: Json) -> Json:
    """Gemini takes each field's name in snake_case too, and null for one that is absent."""
    if "_" not in "".join(entry) and None not in entry.values():
        return entry
    return {_camel_case(key): value for key, value in entry.items() if value is not None}


def section(entry: Json, key: str) -> Json:
    return fields_of(found) if (found := optional(entry, key, dict)) else {}


def _camel_case(name: str) -> str:
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), name) if "_" in name else name


class _Conversation:
    def __init__(self, messages: list[Message], warn: Warn) -> None:
        self.messages = messages
        self._warn = warn
        self._unanswered: list[Call] = []
        self._calls = 0

    def add(self, content: object, place: str) -> None:
        if not isinstance(content, dict):
            raise InputError(f"{place}: give an object with a role and parts")
        if content.get("role") == "model":
            self._add_reply(_parts(content, place), place)
            return
        parts = []
        for part in _parts(content, place):
            if "functionResponse" in part:
                self.messages.append(self._result(section(part, "functionResponse"), place))
            else:
                parts.append(_part(part, self._warn))
        if parts:
            self.messages.append(Message("user", parts))

    def _add_reply(self, parts: list[Json], place: str) -> None:
        message = assistant_turn(self.messages)
        for part in parts:
            if "functionCall" in part:
                message.calls.append(self._call(section(part, "functionCall"), place))
            elif part.get("thought"):
                message.reasoning += optional(part, "text", str) or ""
            elif isinstance(piece := _part(part, self._warn), str) and message.parts and not message.pictures:
                # A streamed reply comes back in the pieces that it was sent in.
                message.parts = [message.text + piece]
            else:
                message.parts.append(piece)
        self._unanswered = list(message.calls)

    def _call(self, fields: Json, place: str) -> Call:
        if not (name := optional(fields, "name", str)):
            raise InputError(f"{place}: a functionCall needs a name")
        self._calls += 1
        arguments = json.dumps(optional(fields, "args", dict) or {}, ensure_ascii=False)
        # By its place, so that it is the same in every request and the backend's cache holds.
        return Call(name, arguments, optional(fields, "id", str) or f"call_{self._calls}")

    def _result(self, fields: Json, place: str) -> Message:
        by_id = [call for call in self._unanswered if call.id == fields.get("id")]
        by_name = [call for call in self._unanswered if call.name == fields.get("name")]
        parts = _output(fields.get("response")) + [_part(part, self._warn) for part in _parts(fields, place)]
        result = Message("user", [f"The result of {fields.get('name')}:", *parts])
        # One whose call was cut from the history has to be a user's message.
        for call in (by_id or by_name)[:1]:
            self._unanswered.remove(call)
            result = replace(result, role="tool", parts=parts, call_id=call.id)
        return result


def _output(response: object) -> list[Part]:
    match response:
        case {"output": str(text), **rest} if not rest:
            return [text]
        case {"error": str(text), **rest} if not rest:
            return [FAILED_RESULT, text]
    return [json.dumps(response or {}, ensure_ascii=False)]


def _parts(content: Json, place: str) -> list[Json]:
    parts = content.get("parts") or []
    parts = [parts] if isinstance(parts, dict) else parts
    read = [fields_of(part) for part in parts if isinstance(part, dict)] if isinstance(parts, list) else None
    if read is None or len(read) < len(parts):
        raise InputError(f"{place}: parts is a list of objects")
    return read


def _part(part: Json, warn: Warn) -> Part:
    if len(part) == 1 and isinstance(text := part.get("text"), str):
        return text
    match section(part, "inlineData") or section(part, "fileData"):
        case {"mimeType": str(kind), "data": str(data)} if kind.startswith("image/"):
            # Google's SDKs send the URL-safe alphabet, which a data URL cannot hold.
            return Picture(f"data:{kind};base64,{data.replace('-', '+').replace('_', '/')}")
        case {"mimeType": str(kind), "data": str(data)} if kind.startswith("text/"):
            try:
                return base64.urlsafe_b64decode(data + "==").decode("utf-8-sig", "replace")
            except ValueError:
                raise InputError("inlineData: data is not base64") from None
        case {"mimeType": str(kind), "fileUri": str(url)} if kind.startswith("image/"):
            return Picture(url)
        case {"mimeType": str(kind)}:
            return left_out(kind, warn)
    others = sorted(part.keys() - {"thought", "thoughtSignature"})
    return left_out(others[0], warn) if others and "text" not in part else optional(part, "text", str) or ""


def _tools(entries: list[Any], warn: Warn) -> list[Tool]:
    tools = []
    for number, entry in enumerate(entries):
        if not isinstance(entry, dict):
            raise InputError(f"tools.{number}: give an object with functionDeclarations")
        entry = fields_of(entry)
        for kind in sorted(entry.keys() - {"functionDeclarations"}):
            warn(f"The tool {kind!a} was left out: only Google's own API has it.")
        for declared in optional(entry, "functionDeclarations", list) or []:
            fields = fields_of(declared) if isinstance(declared, dict) else {}
            if not (name := optional(fields, "name", str)):
                raise InputError(f"tools.{number}: each function declaration needs a name")
            schema = optional(fields, "parametersJsonSchema", dict) or optional(fields, "parameters", dict)
            tools.append(function(name, fields, _json_schema(schema)))
    return tools


def _tool_choice(mode: str, allowed: list[Any], tools: list[Tool]) -> ToolChoice:
    if mode.upper() == "ANY":
        return tool_named(allowed[0], tools) if len(allowed) == 1 else "required"
    return "none" if mode.upper() == "NONE" else "auto"


def _format(config: Json, warn: Warn) -> Format | None:
    schema = optional(config, "responseJsonSchema", dict) or optional(config, "responseSchema", dict)
    kind = optional(config, "responseMimeType", str) or "text/plain"
    if kind == "application/json":
        return Format(_json_schema(schema))
    if kind != "text/plain":
        warn(f"The response type {kind!a} was left out.")
    return None


def _json_schema(schema: Any) -> Any:
    """From Gemini's dialect, which turns up in the fields for plain JSON Schema too."""
    if not isinstance(schema, dict):
        return schema
    plain: Json = {}
    for key, value in schema.items():
        name = _camel_case(key)
        if name in SCHEMA_TABLES and isinstance(value, dict):
            plain[name] = {field: _json_schema(inner) for field, inner in value.items()}
        elif name in SCHEMA_LISTS and isinstance(value, list):
            plain[name] = [_json_schema(inner) for inner in value]
        elif name in ONE_SCHEMA:
            plain[name] = _json_schema(value)
        elif name in COUNTS:
            plain[name] = (
                int(value) if isinstance(value, str) and re.fullmatch("[0-9]{1,18}", value) else value
            )
        elif name == "type" and isinstance(value, str):
            plain[name] = [value.lower(), "null"] if schema.get("nullable") else value.lower()
        elif name not in ("nullable", "propertyOrdering"):
            plain[key] = value
    return plain
