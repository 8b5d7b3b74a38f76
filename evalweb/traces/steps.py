"""Folds events into steps: what a reader sees. The work is bounded, however much a step printed."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, get_args

from django.db.models import Exists, OuterRef, QuerySet
from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from evalweb.core.statements import Select
from evalweb.traces import images, rendering
from evalweb.traces.models import Event
from evalweb.traces.terminal import visible
from runners import events
from runners.events import Action

MARKS_BY_WEIGHT = [Event.Mark.SKILL, Event.Mark.EDIT, Event.Mark.ERROR, Event.Mark.DENIED]
_OUTPUT = "tool_output"
# Named one by one, so that the index can jump over a step's pieces of output.
_OTHER_KINDS = {kind.model_fields["kind"].default for kind in get_args(get_args(events.Event)[0])} - {_OUTPUT}
_COMMANDS = (Action.SHELL, Action.SETUP, Action.VERIFIER)
_PIECES_PER_QUERY, _MOST_PIECES = 25, 200
_LONGEST_TITLE, _LONGEST_NAME, _LONGEST_MESSAGE = 240, 80, 16_000
_UNFOLDED_LINES_OF_PROSE = 30
_DEEPEST, _FARTHEST_PARENT, _MOST_IMAGES = 4, 2000, 20


@dataclass
class Step:
    trace_id: str
    number: int
    rows: list[Event] = field(default_factory=list)
    """All but the pieces of output, in order."""
    pieces: list[Event] = field(default_factory=list)
    """The newest pieces of output, in order."""
    has_earlier_pieces: bool = False
    ancestors: list[int] = field(default_factory=list)
    """The steps that started its sub-agent, that one's sub-agent and so on, nearest first."""

    def html(self, agent: str) -> SafeString:
        return render_to_string("traces/step.html", {"step": self, "agent": agent or "the agent"})

    @cached_property
    def event(self) -> events.Event:
        """What began the step. That is output or a result only when its call was never seen."""
        return self._first_row.preview()

    @cached_property
    def call(self) -> events.ToolCall | None:
        return self.event if isinstance(self.event, events.ToolCall) else None

    @cached_property
    def result(self) -> events.ToolResult | None:
        last = self.rows[-1].preview() if self.rows else None
        return last if isinstance(last, events.ToolResult) else None

    @property
    def seq(self) -> int:
        return max(row.seq for row in self.rows + self.pieces)

    @cached_property
    def mark(self) -> str:
        marks = {row.mark for row in self.rows}
        return next((mark.value for mark in reversed(MARKS_BY_WEIGHT) if mark in marks), "")

    @cached_property
    def label(self) -> str:
        match self.event:
            case events.Message(role=role):
                return role
            case events.ToolCall(action=action):
                return "tool" if action is Action.OTHER else action.value
            case events.ToolOutput() | events.ToolResult():
                return "output"
            case events.Ended():
                return "result"
        return self.event.kind

    @property
    def is_command(self) -> bool:
        return self.call is not None and self.call.action in _COMMANDS

    @property
    def name(self) -> str:
        """The tool's own name, where the label and the subject do not say it all."""
        if self.call and (self.call.action is Action.OTHER or not self.call.subject):
            return visible(self.call.name)[:_LONGEST_NAME]
        return ""

    @cached_property
    def title(self) -> str:
        subject = self._subject.strip()
        line = subject.partition("\n")[0][:_LONGEST_TITLE]
        return line if line == subject else f"{line} …"

    @cached_property
    def command(self) -> rendering.Excerpt | None:
        """The subject, when the title cannot hold it."""
        if self.title == self._subject.strip():
            return None
        return rendering.excerpt(self._subject, partial=self._shortened)

    @cached_property
    def input(self) -> rendering.Excerpt | None:
        if not self.call or not (self.call.input or self._shortened):
            return None
        text = json.dumps(self.call.input, indent=2, ensure_ascii=False) if self.call.input else ""
        return rendering.excerpt(text, partial=self._shortened, limit=rendering.EXCERPT_CHARACTERS // 3)

    @property
    def input_says_most(self) -> bool:
        return bool(self.name) and not self.diff

    @cached_property
    def diff(self) -> rendering.Diff | None:
        if self.result and self.result.diff:
            return rendering.diff(self.result.diff, partial=bool(self.rows[-1].blob), path=self._subject)
        if self.call and self.call.diff:
            return rendering.diff(self.call.diff, partial=self._shortened, path=self._subject)
        return None

    @cached_property
    def output(self) -> rendering.Excerpt:
        text = "".join(piece.data["text"] for piece in self.pieces)
        shortened = any(piece.blob for piece in self.pieces)
        if self.has_earlier_pieces:
            # What is left of the first line may begin in the middle of an escape.
            text = "…\n" + text[text.find("\n", 0, 1000) + 1 :]
        if self.result:
            text += self.result.output
            # A picture alone can make a result too large for its row.
            cut = not self.result.images or "characters left out" in self.result.output
            shortened |= bool(self.rows[-1].blob) and cut
        return rendering.excerpt(text, partial=shortened or self.has_earlier_pieces)

    @property
    def images(self) -> list[bool]:
        """For each picture of the result, whether it is of a kind that is shown."""
        pictures = self.result.images[:_MOST_IMAGES] if self.result else []
        return [picture.media_type.lower() in images.SIGNATURES for picture in pictures]

    @property
    def output_says_most(self) -> bool:
        """False for a file's content and for an edit's "done", which would bury the steps around them."""
        quiet = self.call is not None and (self.call.action in (Action.READ, Action.SKILL) or bool(self.diff))
        return not quiet or self.failed

    @property
    def has_more(self) -> bool:
        """Something is shown only once the step is opened."""
        return bool((self.input and not self.input_says_most) or (self.output and not self.output_says_most))

    @property
    def failed(self) -> bool:
        return bool(self.result and (self.result.is_error or self.result.denied or self.result.exit_code))

    @cached_property
    def text(self) -> rendering.Excerpt:
        text = getattr(self.event, "text", "")
        if isinstance(self.event, events.Message | events.Thinking):
            prose = rendering.excerpt(text, partial=self._shortened, limit=_LONGEST_MESSAGE)
            return replace(prose, unfolded_lines=_UNFOLDED_LINES_OF_PROSE)
        return rendering.excerpt(text, partial=self._shortened)

    @property
    def markdown(self) -> SafeString:
        return rendering.markdown(self.text.text)

    @property
    def duration_s(self) -> float | None:
        return max(0, self.result.at - self.call.at) if self.call and self.result else None

    @property
    def _first_row(self) -> Event:
        return (self.rows or self.pieces)[0]

    @property
    def _shortened(self) -> bool:
        return bool(self._first_row.blob)

    @cached_property
    def _subject(self) -> str:
        return visible(self.call.subject) if self.call else ""


def _stored(trace_id: str, up_to_seq: int) -> QuerySet[Event]:
    return Event.objects.filter(trace=trace_id, seq__lte=up_to_seq)


def _rows(trace_id: str, up_to_seq: int, **which: object) -> QuerySet[Any]:
    stored = _stored(trace_id, up_to_seq)
    rows = stored.filter(kind__in=_OTHER_KINDS, **which)
    return rows.annotate(has_pieces=Exists(stored.filter(kind=_OUTPUT, step=OuterRef("step"))))


# A live frame has a step or two, and there are many frames.
_ROWS_OF_STEP, _FEW_STEPS = Select(lambda trace_id, up_to_seq, step: _rows(trace_id, up_to_seq, step=step)), 4


def load_steps(trace_id: str, numbers: Collection[int], *, up_to_seq: int) -> list[Step]:
    """Those steps, in order, as they stood once the event `up_to_seq` was written."""
    steps = {number: Step(trace_id, number) for number in sorted(numbers)}
    if len(steps) <= _FEW_STEPS:
        rows = list(chain(*_ROWS_OF_STEP.for_each([(trace_id, up_to_seq, number) for number in steps])))
    else:
        rows = list(_rows(trace_id, up_to_seq, step__in=list(steps)))
    with_pieces = set()
    for row in sorted(rows, key=lambda row: row.seq):
        steps[row.step or 0].rows.append(row)
        if row.has_pieces:
            with_pieces.add(row.step)
    for step in steps.values():
        if step.number in with_pieces or not step.rows:
            pieces = _stored(trace_id, up_to_seq).filter(kind=_OUTPUT, step=step.number)
            _add_newest_pieces(step, pieces.order_by("-seq"))
    loaded = [step for step in steps.values() if step.rows or step.pieces]
    ancestors: dict[str, list[int]] = {}
    for step in loaded:
        if parent := step.event.parent:
            if parent not in ancestors:
                ancestors[parent] = _ancestors(_stored(trace_id, up_to_seq), parent, step.number)
            step.ancestors = ancestors[parent]
    return loaded


def _ancestors(stored: QuerySet[Event], call_id: str | None, step: int) -> list[int]:
    found: list[int] = []
    while call_id and len(found) < _DEEPEST:
        calls = stored.filter(kind="tool_call", step__lt=step, step__gte=step - _FARTHEST_PARENT)
        if not (call := calls.filter(data__call_id=call_id).order_by("-step").first()):
            break
        call_id, step = call.data.get("parent"), call.step or 0
        found.append(step)
    return found


def _add_newest_pieces(step: Step, newest_first: QuerySet[Event]) -> None:
    characters = 0
    for start in range(0, _MOST_PIECES, _PIECES_PER_QUERY):
        batch = list(newest_first[start : start + _PIECES_PER_QUERY])
        for piece in batch:
            if characters >= rendering.EXCERPT_CHARACTERS:
                step.has_earlier_pieces = True
                return
            step.pieces.insert(0, piece)
            characters += len(piece.data["text"])
        if len(batch) < _PIECES_PER_QUERY:
            return
    step.has_earlier_pieces = newest_first[_MOST_PIECES:].exists()
