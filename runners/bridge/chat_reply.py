"""Reads a Chat Completions reply, streamed or whole."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from runners.bridge.exchange import (
    CUT_SHORT,
    BackendError,
    Call,
    CallBegun,
    Delta,
    Finish,
    Json,
    Reasoning,
    Text,
)
from runners.bridge.loose_json import as_count, as_object, as_objects, as_string, text_of
from runners.events import Usage

FINISHES = {"length": Finish.LENGTH, "max_tokens": Finish.LENGTH, "content_filter": Finish.FILTERED}
REASONING_FIELDS = ("reasoning_content", "reasoning")


@dataclass
class _Draft:
    """A call whose pieces are still arriving."""

    index: object
    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    may_be_echo: bool = False

    def call(self) -> Call:
        return Call(self.name, "".join(self.pieces))

    @property
    def complete(self) -> bool:
        closed = bool(self.pieces) and self.pieces[-1].rstrip()[-1:] in ("}", "")
        return closed and self.call().parsed_arguments() is not None and any(map(str.strip, self.pieces))


class ChatReader:
    """Passes text on at once and holds calls back until the reply has ended."""

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._said_something = False
        self.finish_reason = ""
        self.reasoning_field = ""
        self.ended = False
        """The end was marked, which some backends do in place of giving a reason."""

    def read(self, chunk: Json) -> Iterator[Delta]:
        match chunk:
            case {"choices": [{"delta": {"content": str(text)} as delta} as choice]} if (
                text and len(delta) == 1 and not (choice.get("finish_reason") or chunk.get("usage"))
            ):  # Nearly every chunk of a reply.
                self._said_something = True
                yield Text(text)
                return
        if (counts := chunk.get("usage")) and (usage := _usage(as_object(counts))):
            yield usage
        for choice in as_objects(chunk.get("choices"))[:1]:
            self.finish_reason = as_string(choice.get("finish_reason")).lower() or self.finish_reason
            whole = not isinstance(choice.get("delta"), dict)
            message = as_object(choice.get("message" if whole else "delta"))
            # Some backends fill both fields with the same text.
            if name := next((name for name in REASONING_FIELDS if as_string(message.get(name))), ""):
                self.reasoning_field = name
                yield Reasoning(message[name])
            if text := text_of(message.get("content")) + as_string(message.get("refusal")):
                self._said_something = True
                yield Text(text)
            for fragment in as_objects(message.get("tool_calls")):
                if not self._drafts:
                    yield CallBegun()
                self._add(fragment, whole=whole)

    def finish(self) -> Iterator[Delta]:
        if self.finish_reason == "error":
            raise BackendError(500, "The backend ended its reply with an error.")
        drafts = [draft for draft in self._drafts if draft.pieces or (draft.name and not draft.may_be_echo)]
        if not self.finish_reason:
            looks_whole = all(draft.complete or not draft.pieces for draft in drafts)
            if not (self.ended and looks_whole and (drafts or self._said_something)):
                raise BackendError(None, CUT_SHORT)
        finish = FINISHES.get(self.finish_reason, Finish.DONE)
        for draft in drafts:
            # Half a call must not be run.
            if finish is Finish.DONE or draft.complete:
                yield draft.call()
        yield finish

    def _add(self, fragment: Json, *, whole: bool) -> None:
        function = as_object(fragment.get("function"))
        index, call_id, name = (
            fragment.get("index"),
            as_string(fragment.get("id")),
            as_string(function.get("name")),
        )
        draft = None if whole else self._latest(index, call_id, name)
        if draft is None:
            draft = _Draft(index, call_id, name)
            self._drafts.append(draft)
        elif (
            name
            and not draft.pieces
            and name != draft.name
            and (not draft.name or (draft.id and not call_id))
        ):
            draft.name += name
        elif name and (name != draft.name or draft.complete):
            # A second call under the same index and id, or only the first one's name once more.
            draft = _Draft(index, call_id, name, may_be_echo=name == draft.name)
            self._drafts.append(draft)
        if (arguments := function.get("arguments")) not in (None, ""):
            draft.pieces.append(arguments if isinstance(arguments, str) else json.dumps(arguments))

    def _latest(self, index: object, call_id: str, name: str) -> _Draft | None:
        """The call that a fragment goes on with. Backends omit and reuse both indexes and ids."""
        drafts = [draft for draft in reversed(self._drafts) if index is None or draft.index == index]
        if call_id and (same := [draft for draft in drafts if draft.id == call_id]):
            return same[0]
        if not drafts or (name and call_id and drafts[0].id):
            return None
        return drafts[0]


def _usage(counts: Json) -> Usage | None:
    details = as_object(counts.get("prompt_tokens_details"))
    prompt = as_count(counts.get("prompt_tokens"))
    # Some backends leave reasoning out of the completion, but not out of the total.
    output = max(as_count(counts.get("completion_tokens")), as_count(counts.get("total_tokens")) - prompt)
    cached = as_count(
        details.get("cached_tokens"),
        counts.get("prompt_cache_hit_tokens"),
        counts.get("cache_read_input_tokens"),
    )
    written = as_count(details.get("cache_write_tokens"), counts.get("cache_creation_input_tokens"))
    if cached + written > prompt:  # A gateway kept Anthropic's way of counting.
        prompt += cached + written
    if not prompt + output:
        return None
    return Usage(
        input_tokens=prompt, cached_input_tokens=cached, cache_write_tokens=written, output_tokens=output
    )
