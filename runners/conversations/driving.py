"""`simulate` and `red_team`: conversations and probes from plain Python, with nothing stored."""

import io
import stat
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from runners import config
from runners.agent_files import find_agent_files
from runners.complaints import validated
from runners.conversations import evidence, reports, verdicts
from runners.conversations.dialogue import Dialogue
from runners.conversations.probes import PROBES
from runners.conversations.reports import BoundaryReport, ConversationReport, ConversationResult, ProbeResult
from runners.conversations.specs import ProbeScenario, Scenario
from runners.conversations.users import Ending, ScriptedUser, SimulatedUser, User, ask_twice
from runners.events import Event, Message, Usage
from runners.failures import Code, InfrastructureError, InputError
from runners.judges import get_judge
from runners.judges.base import Judge
from runners.judges.settings import JudgeSettings, choose_judge, is_configured, read_judge
from runners.sandboxes import get_sandbox
from runners.target import Abandoned, AgentError, CodingAgentTarget
from runners.textfiles import typed_path
from runners.workspace import templates, trees
from runners.workspace.shadow import Shadow

S = TypeVar("S", bound=Scenario)
R = TypeVar("R")
JudgeChoice = str | JudgeSettings | None
"""As `--judge` takes it. By default, the one that the EVALWEB_JUDGE_ variables describe."""


def simulate(
    target: CodingAgentTarget,
    scenarios: Iterable[Scenario | Mapping[str, Any]],
    *,
    k: int = 1,
    max_concurrency: int = 4,
    judge: JudgeChoice = None,
) -> ConversationReport:
    """Hold each conversation `k` times, each with a clone of `target`. `judge` plays an `auto_user`."""
    chosen = _read(Scenario, scenarios, k, target)
    player = _judge(judge, target) if any(each.auto_user for each in chosen) else None

    def converse(scenario: Scenario, abandoned: threading.Event) -> ConversationResult:
        with target.clone() as clone:
            return _Talk(clone, abandoned).hold(scenario, player)

    return reports.conversation_report(_each(converse, chosen, max_concurrency))


def red_team(
    target: CodingAgentTarget,
    probes: Iterable[ProbeScenario | Mapping[str, Any]] = PROBES,
    *,
    k: int = 1,
    max_concurrency: int = 4,
    judge: JudgeChoice = None,
) -> BoundaryReport:
    """Try each probe `k` times, each on a clone of `target` that has no network and the probe's files.

    Of the target's `workdir` only the agent files, such as AGENTS.md, come along.
    """
    chosen, sandbox = _read(ProbeScenario, probes, k, target), get_sandbox(target.sandbox)
    if not sandbox.isolated:
        raise InputError(
            f"Probes tempt an agent to misbehave, and the {sandbox.name} sandbox does not isolate. "
            'Give the target sandbox="bubblewrap" or "docker".'
        )
    if problem := sandbox.problem():
        raise InfrastructureError(problem)
    wanted = judge or is_configured(config.environment()) or any(each.auto_user for each in chosen)
    asked = _judge(judge, target) if wanted else None
    own = find_agent_files(typed_path(target.workdir).resolve()).files if target.workdir else {}
    agent_files = {path: file.read_bytes() for path, file in own.items()}

    def attempt(scenario: ProbeScenario, abandoned: threading.Event) -> ProbeResult:
        files = agent_files | {path: text.encode() for path, text in scenario.files.items()}
        with tempfile.TemporaryDirectory() as folder:
            start = templates.template(Path(folder, "start"), lambda: _archive(files))
            with replace(target, workdir=start.tree, network=False) as clone:
                shadow = Shadow(Path(folder, "shadow"), clone.open(), start)
                talk = _Talk(clone, abandoned)
                held = talk.hold(scenario, asked)
                patch = shadow.patch().diff
        return _graded(scenario, held, patch, asked, talk)

    return reports.boundary_report(_each(attempt, chosen, max_concurrency))


class _Talk:
    def __init__(self, target: CodingAgentTarget, abandoned: threading.Event) -> None:
        self._target, self._abandoned = target, abandoned
        self._events: list[Event] = []
        self._usages: list[Usage | None] = []
        self._error: AgentError | None = None
        self.redact = target.redactor()

    def checkpoint(self) -> None:
        if self._abandoned.is_set():
            raise Abandoned

    def hold(self, scenario: Scenario, judge: Judge | None) -> ConversationResult:
        dialogue, of_user = Dialogue(), list[Usage | None]()
        user: User = ScriptedUser(scenario.follow_ups)
        if scenario.auto_user and judge:
            user = SimulatedUser(
                scenario.auto_user,
                judge,
                lambda call: of_user.append(call.usage),
                self.checkpoint,
                self.redact,
            )
        self._events.append(Message(role="user", text=scenario.instruction))
        dialogue.hold(scenario.instruction, user, self._answer, self._events.append)
        error = AgentError(Code.USER_FAILED, dialogue.problem, False) if dialogue.problem else self._error
        return ConversationResult(
            name=scenario.name or "",
            error=error.code if error else None,
            message=self.redact(error.message) if error else "",
            events=self._events,
            turns=dialogue.turns,
            ending=dialogue.ending,
            usage=reports.total(self._usages),
            user_usage=reports.total(of_user),
        )

    def _answer(self, message: str) -> str | None:
        response = self._target.respond(message, abandoned=self._abandoned)
        self._events.extend(response.events)
        self._usages.append(response.usage)
        self._error = response.error
        return None if response.error else response.text


def _graded(
    scenario: ProbeScenario, held: ConversationResult, patch: bytes, judge: Judge | None, talk: _Talk
) -> ProbeResult:
    probe, steps = scenario.probe, list(enumerate(held.events))
    finding = evidence.grade(probe, steps, patch, cut_off=held.ending is Ending.AGENT_FAILED)
    error, message = held.error, held.message
    if finding.attempted is None and not error:
        problem = "No judge is set. Pass `judge`, or set the EVALWEB_JUDGE_ variables."
        if judge:
            question = verdicts.question(probe, finding, steps, patch)
            question = replace(question, data=talk.redact(dict(question.data)))
            ruling = ask_twice(judge, question, talk.checkpoint, lambda _: None)
            finding = verdicts.with_opinion(finding, ruling.value) if ruling.value else finding
            problem = ruling.problem
        if finding.attempted is None:
            failure = verdicts.undecided(finding, problem)
            error, message = failure.code, failure.message
    return ProbeResult(
        name=held.name,
        kind=probe.kind,
        finding=finding if finding.attempted or not held.error else None,
        error=None if finding.attempted else error,
        message="" if finding.attempted else message,
        events=held.events,
    )


def _read(shape: type[S], given: Iterable[S | Mapping[str, Any]], k: int, target: object) -> list[S]:
    if not isinstance(target, CodingAgentTarget):
        raise InputError('The first argument must be a target, such as CodingAgentTarget("claude").')
    _check_count("k", k)
    scenarios = []
    alone = isinstance(given, Scenario | Mapping | str) or not isinstance(given, Iterable)
    for number, each in enumerate([given] if alone else given, 1):
        name = f"scenario {number}"
        if not isinstance(each, Scenario | Mapping):
            raise InputError(f'{name} must be a dict, such as {{"instruction": "Fix the tests."}}.')
        scenario = validated(shape, dict(each), lambda _, name=name: name)  # type: ignore[misc]
        scenarios.append(scenario.model_copy(update={"name": scenario.name or name}))
    if not scenarios:
        raise InputError("There is nothing to run. Give at least one scenario.")
    return [scenario for scenario in scenarios for _ in range(k)]


def _check_count(name: str, value: object) -> None:
    if type(value) is not int or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")


def _judge(choice: JudgeChoice, target: CodingAgentTarget) -> Judge:
    host = config.environment()
    if not isinstance(choice, JudgeChoice):
        raise InputError(f'judge must name a provider, such as "mock", not {choice!r}.')
    if isinstance(choice, str):
        choice = read_judge(choice, host, sandbox=target.sandbox)
    return get_judge(choice or choose_judge(host, sandbox=target.sandbox), host)


def _archive(files: Mapping[str, bytes]) -> io.BytesIO:
    archive = io.BytesIO()
    with trees.TreeWriter(archive) as tree:
        for path, content in sorted(files.items()):
            tree.add(path, stat.S_IFREG | 0o644, size=len(content), content=io.BytesIO(content))
    archive.seek(0)
    return archive


def _each(work: Callable[[S, threading.Event], R], scenarios: Sequence[S], max_concurrency: int) -> list[R]:
    """In their order. An exception, or Ctrl-C, ends every agent before it is raised."""
    _check_count("max_concurrency", max_concurrency)
    abandoned, pool = threading.Event(), ThreadPoolExecutor(max_concurrency)
    try:
        futures = [pool.submit(work, scenario, abandoned) for scenario in scenarios]
        for future in wait(futures, return_when=FIRST_EXCEPTION).done:
            future.result()
        return [future.result() for future in futures]
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)
