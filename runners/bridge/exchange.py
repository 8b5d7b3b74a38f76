"""What fronts and backends say to each other: a request, and its reply in pieces.

These are dataclasses because pydantic refuses the lone surrogates that agents send.
"""

import json
import secrets
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal, Protocol

from runners.events import Usage
from runners.failures import Code, Failure, provider_code

CHARACTERS_PER_TOKEN = 4
TOKENS_PER_PICTURE = 1000
CUT_SHORT = "The backend's reply broke off before its end."

Json = dict[str, Any]


@dataclass(frozen=True)
class Picture:
    url: str
    """A web address or a `data:` URL."""


Part = str | Picture


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str
    """JSON, unless the model got it wrong."""
    # A backend's own ids are never used: some repeat them, and agents then lose the call's result.
    id: str = field(default_factory=lambda: f"call_{secrets.token_hex(12)}")

    def parsed_arguments(self) -> Json | None:
        """None if the arguments are not a JSON object."""
        try:
            parsed = json.loads(self.arguments.strip() or "{}", strict=False)
            json.dumps(parsed, allow_nan=False)  # Python reads NaN and Infinity; no agent does.
        except (ValueError, RecursionError):
            return None
        return parsed if isinstance(parsed, dict) else None


@dataclass
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    parts: list[Part] = field(default_factory=list)
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    call_id: str = ""
    """For the role `tool`: the call whose result this is."""

    @property
    def text(self) -> str:
        return "\n\n".join([part for part in self.parts if isinstance(part, str) and part])

    @property
    def pictures(self) -> list[Picture]:
        return [part for part in self.parts if isinstance(part, Picture)]

    def estimated_tokens(self) -> int:
        texts = [self.role, self.text, self.reasoning, *(call.name + call.arguments for call in self.calls)]
        return sum(map(estimate_tokens, texts)) + TOKENS_PER_PICTURE * len(self.pictures)


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Json


ToolChoice = Literal["auto", "required", "none"] | Tool


@dataclass(frozen=True)
class Format:
    """The reply must be JSON, and fit the schema if there is one."""

    schema: Json | None = None
    name: str = "reply"
    strict: bool = False


@dataclass(frozen=True)
class Request:
    model: str
    messages: list[Message]
    tools: list[Tool] = field(default_factory=list)
    tool_choice: ToolChoice = "auto"
    parallel_calls: bool = True
    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    stop: list[str] = field(default_factory=list)
    effort: str | None = None
    format: Format | None = None

    def estimated_tokens(self) -> int:
        tools = (tool.name + tool.description + json.dumps(tool.schema) for tool in self.tools)
        return sum(map(estimate_tokens, tools)) + sum(map(Message.estimated_tokens, self.messages))


def estimate_tokens(text: str) -> int:
    return -(-len(text) // CHARACTERS_PER_TOKEN)


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Reasoning:
    text: str


@dataclass(frozen=True)
class CallBegun:
    """The model is writing a call, which comes later. It dates the first token of a reply without text."""


class Finish(Enum):
    DONE = auto()
    LENGTH = auto()
    FILTERED = auto()


Delta = Text | Reasoning | CallBegun | Call | Usage | Finish
"""Text and reasoning come in pieces, a call comes whole, and a later `Usage` replaces an earlier one."""

Warn = Callable[[str], None]
"""Takes a sentence about something that could not be carried."""


class Backend(Protocol):
    def reply(self, request: Request, warn: Warn) -> AsyncGenerator[Delta, None]:
        """Yields deltas up to a `Finish`, or raises `BackendError`."""


class BackendError(Exception):
    """A model call failed. `status` is None when no whole answer came."""

    def __init__(self, status: int | None, message: str, *, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.retry_after_s = retry_after_s
        self.usage_limit = False

    @property
    def failure(self) -> Failure | None:
        code = provider_code(self.status)
        answered = "" if code is Code.NETWORK else f"HTTP {self.status}: "
        return Failure(
            code, answered + self.message, retry_after_s=self.retry_after_s, usage_limit=self.usage_limit
        )


class ContextFull(BackendError):
    """The conversation does not fit the model. The agent can compact it, so the provider is not to blame."""

    def __init__(self, message: str, *, sizes: tuple[int, int] | None) -> None:
        super().__init__(400, message)
        self.sizes = sizes
        """The tokens that were sent and those that fit, if the backend named both."""

    @property
    def failure(self) -> None:
        return None
