"""A stored trial as spans, by OpenTelemetry's conventions for GenAI. Their number and size are bounded."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from evalweb.core.address import absolute_url
from evalweb.experiments.models import Attempt, Trial
from evalweb.traces.models import Event
from runners import events
from runners.actions_only import without_quotes
from runners.events import Action, Usage
from runners.failures import Outcome
from runners.judges.settings import MOCK
from runners.redaction import Redactor

MOST_SPANS, LONGEST_TEXT, TEXT_PER_TRIAL = 1000, 4000, 1_000_000
_LONGEST_NAME, _MOST_PARTS = 200, 20

AGENT, CHAT, TOOL = "invoke_agent", "chat", "execute_tool"
OPERATION = "gen_ai.operation.name"
ARGUMENTS, RESULT = "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"

_PROVIDERS = {
    **dict.fromkeys(("claude-code", "anthropic"), "anthropic"),
    **dict.fromkeys(("codex", "chat", "responses"), "openai"),
    **dict.fromkeys(("gemini-cli", "gemini"), "gcp.gemini"),
}
_FINISHES = {"done": "stop", "length": "length", "filtered": "content_filter"}
_SCORES: dict[str, float] = {Outcome.PASS: 1.0, Outcome.FAIL: 0.0}
_KINDS = ("message", "tool_call", "tool_output", "tool_result", "model_call")


@dataclass
class Span:
    trace_id: int
    id: int
    parent_id: int | None
    name: str
    start: float
    end: float
    attributes: dict[str, Any]
    """None and the empty text are unknown, and are not sent."""
    usage: Usage | None = None
    """Only of model calls: backends add up a trace's spans, so a total among them would double it."""
    evaluation: dict[str, Any] = field(default_factory=dict)


def trial_spans(trial_id: str, redact: Redactor) -> list[Span]:
    """The agent's span comes first. A trial always gets the same ids."""
    trials = Trial.objects.select_related("experiment__harness", "experiment__suite")
    # It may have been queued again since.
    trial = trials.filter(pk=trial_id, status=Trial.Status.FINISHED).first()
    return _Builder(trial, redact).build() if trial else []


def _id(size: int, *parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:size])


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


class _Builder:
    def __init__(self, trial: Trial, redact: Redactor) -> None:
        self._trial, self._experiment, self._redact = trial, trial.experiment, redact
        self._trace_id, self._root_id = _id(16, trial.pk), _id(8, trial.pk, AGENT)
        self._spans: list[Span] = []
        self._room, self._left_out = TEXT_PER_TRIAL, 0

    def build(self) -> list[Span]:
        # The last attempt gave the result, so it has the first claim to the room.
        attempts = list(self._trial.attempts.select_related("trace").order_by("-number"))
        root = self._agent_span(attempts)
        for attempt in attempts:
            self._add_attempt(attempt)
        root.attributes["evalweb.spans_left_out"] = self._left_out or None
        root.start = min(span.start for span in (root, *self._spans))
        root.end = max(span.end for span in (root, *self._spans))
        return [root, *self._spans]

    def _agent_span(self, attempts: list[Attempt]) -> Span:
        trial, experiment, usage = self._trial, self._experiment, self._trial.usage
        last, judge = attempts[0] if attempts else Attempt(), experiment.judge_settings
        agent = self._name(experiment.harness.agent)
        message = self._text(without_quotes(trial.message) if experiment.actions_only else trial.message)
        asked = Event.objects.filter(trace=trial.trace_id, kind="message", data__role="user").order_by("seq")
        prompts = (row.data["text"] for row in asked[:_MOST_PARTS] if not row.data.get("parent"))
        attributes = {
            OPERATION: AGENT,
            "gen_ai.provider.name": self._provider(agent),
            "gen_ai.agent.name": agent,
            "gen_ai.agent.version": last.cli_version,
            "gen_ai.request.model": self._name(experiment.harness.model or last.model),
            "gen_ai.conversation.id": last.session_id,
            "gen_ai.input.messages": self._messages("user", prompts),
            "gen_ai.output.messages": self._messages("assistant", [last.answer], finish_reason="stop"),
            "error.type": trial.code if trial.outcome == Outcome.ERROR else None,
            "evalweb.verdict": trial.outcome,
            "evalweb.code": trial.code,
            "evalweb.trial": trial.pk,
            "evalweb.trial_number": trial.number,
            "evalweb.experiment": experiment.pk,
            "evalweb.suite": self._name(experiment.suite.name),
            "evalweb.task": self._name(trial.task_name),
            "evalweb.attempts": trial.attempt_count,
            "evalweb.branch": self._name(experiment.branch),
            "evalweb.commit": experiment.commit,
            "evalweb.scripted": experiment.scripted,
            "evalweb.scripted_judge": judge.provider == MOCK if judge else None,
            "evalweb.url": absolute_url(last.trace.get_absolute_url()) if attempts else None,
        }
        if usage:
            totals = usage.model_dump(exclude=None if usage.cost_usd is not None else {"cost_estimated"})
            attributes |= {f"evalweb.{name}": value for name, value in totals.items()}
        assert trial.finished_at
        start, end = attempts[-1].started_at if attempts else trial.finished_at, trial.finished_at
        evaluation = {
            "gen_ai.evaluation.name": "verdict",
            "gen_ai.evaluation.score.label": trial.outcome,
            "gen_ai.evaluation.score.value": _SCORES.get(trial.outcome),
            "gen_ai.evaluation.explanation": message,
        }
        name, times = f"{AGENT} {agent}", (start.timestamp(), end.timestamp())
        return Span(self._trace_id, self._root_id, None, name, *times, attributes, evaluation=evaluation)

    def _add_attempt(self, attempt: Attempt) -> None:
        ended = (attempt.finished_at or attempt.started_at).timestamp()
        tools, printed, calls = dict[str, Span](), dict[str, str](), list[Span]()
        unlisted, said = Usage(), list[str]()
        for row in attempt.trace.events.filter(kind__in=_KINDS).order_by("seq").iterator(200):
            event, full = row.preview(), len(self._spans) >= MOST_SPANS
            parent = tools.get(event.parent or "")
            match event:
                case events.ToolCall() if full and event.action is not Action.VERIFIER:
                    self._left_out += 1
                    tools.pop(event.call_id, None)
                case events.ToolCall():
                    # Until its result comes, it ran for as long as the attempt.
                    tools[event.call_id] = self._add(
                        attempt, row.seq, event.at, ended, self._tool(event), parent
                    )
                case events.ToolOutput() if span := tools.get(event.call_id):
                    printed[event.call_id] = (printed.get(event.call_id, "") + event.text)[-LONGEST_TEXT:]
                case events.ToolResult() if span := tools.get(event.call_id):
                    span.end = max(span.start, event.at)
                    span.attributes |= self._result(event, printed.pop(event.call_id, ""))
                case events.ModelCall() if full:
                    self._left_out += 1
                    unlisted += event.usage or Usage()
                case events.ModelCall():
                    calls.append(
                        self._add(attempt, row.seq, event.at - event.total_s, event.at, self._chat(event))
                    )
                    calls[-1].usage = event.usage
                case events.Message(role="agent"):
                    said = [*said[1 - _MOST_PARTS :], event.text]
        for call_id in printed.keys() & tools.keys():
            tools[call_id].attributes[RESULT] = self._text(printed[call_id])
        # Only the bridge sees single calls. Without it, one span holds what the agent reported for all.
        if (
            attempt.usage
            and not unlisted.tokens
            and not any(call.usage and call.usage.tokens for call in calls)
        ):
            unlisted = attempt.usage
        if unlisted.tokens or unlisted.cost_usd:
            summed = self._summed_chat(attempt, [] if calls else said)
            calls.append(self._add(attempt, CHAT, attempt.started_at.timestamp(), ended, summed))
            calls[-1].name, calls[-1].usage = f"{calls[-1].name} (calls summed)", unlisted
        _share_cost(attempt, calls)

    def _add(
        self,
        attempt: Attempt,
        key: int | str,
        start: float,
        end: float,
        attributes: dict[str, Any],
        parent: Span | None = None,
    ) -> Span:
        subject = attributes.get("gen_ai.tool.name") or attributes.get("gen_ai.request.model") or ""
        span = Span(
            self._trace_id,
            _id(8, attempt.trace_id, key),
            parent.id if parent else self._root_id,
            f"{attributes[OPERATION]} {subject}".strip(),
            start,
            max(start, end),
            attributes | {"evalweb.attempt": attempt.number, "evalweb.scripted": self._experiment.scripted},
        )
        self._spans.append(span)
        return span

    def _tool(self, call: events.ToolCall) -> dict[str, Any]:
        arguments = self._arguments(call.input or ({"subject": call.subject} if call.subject else {}))
        return {
            OPERATION: TOOL,
            "gen_ai.tool.name": self._name(call.name),
            "gen_ai.tool.call.id": self._name(call.call_id),
            ARGUMENTS: _json(arguments) if arguments else None,
            "evalweb.action": call.action.value,
            "evalweb.subject": self._name(call.subject),
            "error.type": "unfinished",
        }

    def _result(self, result: events.ToolResult, printed: str) -> dict[str, Any]:
        failed = "tool_error" if result.is_error or result.exit_code else None
        return {
            RESULT: self._text(printed + result.output),
            "error.type": "denied" if result.denied else failed,
            "evalweb.exit_code": result.exit_code,
        }

    def _chat(self, call: events.ModelCall) -> dict[str, Any]:
        reply, made = call.response, call.response.get("calls") or []
        texts = {"reasoning": reply.get("reasoning"), "text": reply.get("text")}
        parts: list[dict[str, Any]] = [
            {"type": kind, "content": self._text(text)} for kind, text in texts.items() if text
        ]
        for each in made[:_MOST_PARTS]:
            named = {key: self._name(str(each.get(key, ""))) for key in ("id", "name")}
            parts.append({"type": "tool_call", **named, "arguments": self._arguments(each.get("arguments"))})
        finish = "tool_call" if made else _FINISHES.get(reply.get("finish") or "")
        message = {"role": "assistant", "parts": parts, "finish_reason": finish or "error"}
        broken = "aborted" if call.aborted else "no_reply"
        return {
            OPERATION: CHAT,
            "gen_ai.provider.name": self._provider(call.protocol),
            "gen_ai.request.model": self._name(call.model),
            "gen_ai.response.finish_reasons": [finish] if finish else None,
            "gen_ai.output.messages": _json([message]) if parts and self._room > 0 else None,
            "evalweb.pruned": reply.get("pruned"),
            "error.type": None if call.status == 200 else str(call.status or broken),
            "evalweb.first_token_s": call.first_token_s,
        }

    def _summed_chat(self, attempt: Attempt, said: list[str]) -> dict[str, Any]:
        return {
            OPERATION: CHAT,
            "gen_ai.provider.name": self._provider(self._experiment.harness.agent),
            "gen_ai.request.model": self._name(attempt.model or self._experiment.harness.model),
            "gen_ai.output.messages": self._messages("assistant", said, finish_reason="stop"),
            "evalweb.summed": True,
        }

    def _provider(self, agent_or_protocol: str) -> str:
        return (
            "scripted" if self._experiment.scripted else _PROVIDERS.get(agent_or_protocol, agent_or_protocol)
        )

    def _messages(self, role: str, texts: Iterable[str], **more: str) -> str | None:
        parts = [{"type": "text", "content": kept} for text in texts if (kept := self._text(text))]
        return _json([{"role": role, "parts": [part], **more} for part in parts]) if parts else None

    def _arguments(self, given: object) -> object:
        """Still JSON once it is cut."""
        if not given or self._room <= 0:
            return None
        given = self._redact(given)
        whole = given if isinstance(given, str) else _json(given)
        kept = self._text(whole)
        return given if kept == whole else kept

    def _name(self, text: str) -> str:
        return self._redact(text)[:_LONGEST_NAME]

    def _text(self, text: str) -> str:
        if self._room <= 0:
            return ""
        if len(text := self._redact(text)) > LONGEST_TEXT:
            half = LONGEST_TEXT // 2 - 20
            text = f"{text[:half]}\n… shortened …\n{text[-half:]}"
        self._room -= len(text)
        return text


def _share_cost(attempt: Attempt, calls: list[Span]) -> None:
    """By tokens, so that a backend's sum is the cost that evalweb shows."""
    used = [(call, call.usage) for call in calls if call.usage]
    tokens = sum(usage.tokens for _, usage in used)
    for call, usage in used:
        share = usage.tokens / tokens if tokens else 1 / len(used)
        cost = None if attempt.cost_usd is None else attempt.cost_usd * share
        estimated = attempt.cost_estimated or len(used) > 1
        call.usage = usage.model_copy(update={"cost_usd": cost, "cost_estimated": estimated})
