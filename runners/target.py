"""A coding agent that answers a conversation, from plain Python."""

import asyncio
import logging
import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from runners import config
from runners.agents import get_agent
from runners.agents.options import AgentOptions, OrqLaunchOptions
from runners.agents.turn import Permissions, Places, Turn
from runners.complaints import validated
from runners.conversation import Conversation, Messages
from runners.events import Event, ToolCall, Usage
from runners.failures import InputError, Retry
from runners.redaction import Redactor
from runners.routes import Route, choose_route, resolve_route
from runners.sandboxes import get_sandbox
from runners.sandboxes.base import Needs
from runners.skills import find_skills, nudged, place_skills
from runners.textfiles import typed_path
from runners.turns import TurnResult, TurnRunner, inside
from runners.workspace.copies import Workspace

logger = logging.getLogger(__name__)

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class AgentError:
    code: str
    """From the outcome table, such as `cli.timeout` or `provider.rate_limit`."""
    message: str
    retryable: bool


@dataclass(frozen=True)
class AgentResponse:
    text: str
    tool_calls: list[ToolCall]
    session_id: str | None
    usage: Usage | None
    error: AgentError | None
    events: list[Event] = field(repr=False)
    """The whole turn, with each call's result."""


class Abandoned(Exception):
    """Whoever asked no longer wants the answer."""


@dataclass(eq=False)
class CodingAgentTarget:
    """Works in a private copy of `workdir`, which lasts from the first answer until `close`.

    The agent keeps its default permissions unless `permission_mode` says otherwise.
    """

    agent: str
    _: KW_ONLY
    model: str | None = None
    permission_mode: str | None = None
    skills: Sequence[StrPath] | StrPath | None = None
    skill_nudge: bool = False
    workdir: StrPath | None = None
    system_prompt: str | None = None
    allowed_tools: Sequence[str] | None = None
    extra_args: Sequence[str] | None = None
    home: StrPath | None = None
    launcher: str = "direct"
    orq: OrqLaunchOptions | None = None
    env: Mapping[str, str] | None = field(default=None, repr=False)
    """Given to the agent, and read for credentials before the shell's."""
    base_url: str | None = None
    protocol: str | None = None
    direct: bool = False
    bridge: bool = False
    sandbox: str = "local"
    network: bool = True
    """False needs a sandbox that isolates. The model is then reached through the bridge."""
    timeout_ms: int = 210_000
    keep_workdir: bool = False

    def __post_init__(self) -> None:
        skills = [self.skills] if isinstance(self.skills, str | os.PathLike) else self.skills or []
        self._skills = find_skills(map(Path, skills), relative_to=Path.cwd())
        given = {name: getattr(self, name) for name in AgentOptions.model_fields}
        given["skills"] = [skill.name for skill in self._skills]
        given["home"] = self.home and str(typed_path(self.home).resolve())
        self._options = validated(AgentOptions, given, lambda _: "CodingAgentTarget")
        self._agent = get_agent(self.agent, self._options)
        for warning in self._agent.check(self._options, self.model, Permissions.DEFAULT):
            logger.warning(warning)
        self._workdir = None if self.workdir is None else typed_path(self.workdir).absolute()
        if self._workdir and not self._workdir.is_dir():
            raise InputError(f"workdir {self._workdir} is not a folder. Name one, or leave it out.")
        if not (isinstance(self.timeout_ms, int | float) and self.timeout_ms > 0):
            raise InputError(f"timeout_ms must be a number above 0, not {self.timeout_ms!r}.")
        if not (self.network or get_sandbox(self.sandbox).isolated):
            raise InputError('network=False needs sandbox="bubblewrap" or "docker".')
        if self.direct and not self.network:
            raise InputError("Without a network only the bridge can reach a model. Leave out direct=True.")
        self.env = {name: str(value) for name, value in (self.env or {}).items()}
        self._workspace: Workspace | None = None
        self._conversation = Conversation()
        self._one_turn_at_a_time = threading.Lock()

    @property
    def workspace(self) -> Path | None:
        """The private copy, once there is one."""
        return self._workspace.root if self._workspace else None

    def clone(self) -> Self:
        """The same set-up, with its own copy of `workdir` and no conversation yet."""
        return replace(self)

    def open(self) -> Path:
        """Make the private copy now, if there is none yet."""
        with self._one_turn_at_a_time:
            return (self._workspace or self._open()).root

    def redactor(self) -> Redactor:
        """Hides the agent's credentials, in what goes to another model."""
        route = self._route(config.environment() | dict(self.env or {}))[1]
        own = {name: value for name, value in route.own_variables.items() if name in route.secret_names}
        return Redactor(own | ({route.credential or "key": route.key} if route.key else {}))

    def respond(self, messages: Messages, *, abandoned: threading.Event | None = None) -> AgentResponse:
        """Answer a prompt, or a list of `{"role", "content"}` that ends with the user's turn.

        A failure of the agent is the response's `error`. Only bad input and a missing credential raise.
        Setting `abandoned` from another thread ends the agent, and raises `Abandoned`.
        """
        return self._respond(messages, abandoned or threading.Event())

    async def arespond(self, messages: Messages) -> AgentResponse:
        """The same without blocking the event loop. Cancelling it ends the agent."""
        abandoned = threading.Event()
        try:
            return await asyncio.to_thread(self._respond, messages, abandoned)
        finally:
            abandoned.set()

    __call__ = arespond

    def _respond(self, messages: Messages, abandoned: threading.Event) -> AgentResponse:
        def checkpoint() -> None:
            if abandoned.is_set():
                raise Abandoned

        host = config.environment() | dict(self.env or {})
        model, route = self._route(host)
        sandbox, events, result = get_sandbox(self.sandbox), list[Event](), TurnResult()
        with self._one_turn_at_a_time:
            asked = self._conversation.ask(messages, can_resume=self._agent.resumes)
            workspace = self._workspace or self._open()
            system_prompt = "\n\n".join(filter(None, [self.system_prompt, asked.system])) or None
            options = self._options.model_copy(update={"system_prompt": system_prompt})
            self._agent.check(options, model, Permissions.DEFAULT)
            prompt = (
                nudged(asked.prompt, self._skills) if self.skill_nudge and not asked.resume else asked.prompt
            )
            with sandbox.open(workspace, self._needs(), host, checkpoint) as box:
                turn = Turn(
                    prompt,
                    inside(box),
                    box.root,
                    model,
                    options,
                    resume=asked.resume,
                    earlier_usage=asked.usage,
                )
                runner = TurnRunner(self._agent, route, box, events.append, checkpoint)
                runner.run(turn, result, timeout_s=self.timeout_ms / 1000)
            self._conversation.answered(asked, None if result.failure else result.report)
        return _response(result, events)

    def _route(self, host: Mapping[str, str]) -> tuple[str | None, Route]:
        model = self.model or (host.get("EVALWEB_MODEL") if self._agent.inherits_settings else None)
        ways = {name: getattr(self, name) for name in ("base_url", "protocol", "direct")}
        choice = choose_route(self._agent, model, host, bridge=self.bridge or not self.network, **ways)
        return model, resolve_route(self._agent, choice, model, host, logged_in=bool(self.home))

    def _needs(self) -> Needs:
        home = Path(self._options.home) if self._options.home else None
        return Needs(
            self.env or {}, self.network, hidden=(config.data_home(),), home=home, program=self._agent
        )

    def _open(self) -> Workspace:
        workspace = Workspace.create(keep=self.keep_workdir)
        self._release = weakref.finalize(self, _release, workspace, self.keep_workdir)
        if self._workdir is None:
            workspace.root.mkdir()
        else:
            workspace.fill(self._workdir)
            workspace.detach_from(self._workdir)
        if self._skills:
            places = Places(workspace.root, workspace.home, workspace.scratch)
            place_skills(self._agent, self._skills, places, own_home=bool(self.home))
        self._workspace = workspace
        return workspace

    def close(self) -> None:
        with self._one_turn_at_a_time:
            if self._workspace:
                self._release()
            self._workspace, self._conversation = None, Conversation()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: Any) -> None:
        await asyncio.to_thread(self.close)


def _release(workspace: Workspace, keep: bool) -> None:
    if keep:
        logger.warning("Kept the agent's workspace: %s", workspace.root)
    else:
        workspace.discard()


def _response(result: TurnResult, events: list[Event]) -> AgentResponse:
    failure = result.failure
    return AgentResponse(
        text=result.report.answer,
        tool_calls=[event for event in events if isinstance(event, ToolCall)],
        session_id=result.report.session_id or None,
        usage=result.usage,
        error=AgentError(failure.code, failure.message, failure.retry is not Retry.NEVER)
        if failure
        else None,
        events=events,
    )
