"""An agent's CLI as a judge: without tools, in an empty folder, with a fresh HOME."""

import re
from pathlib import Path
from typing import Any

from runners import config
from runners.agents import get_agent, is_built_in
from runners.agents.options import AgentOptions
from runners.agents.turn import Permissions, Turn
from runners.failures import InfrastructureError, InputError, Retry
from runners.judges.base import Judge, Reply
from runners.judges.questions import Question
from runners.judges.settings import not_set_up
from runners.process import Checkpoint
from runners.routes import Route, RouteKind, is_loopback
from runners.sandboxes import get_sandbox, installs
from runners.sandboxes.base import Needs
from runners.turns import TurnResult, TurnRunner, inside, not_found

# Several CLIs attach the file that `@path` names, with or without tools. The empty folder has none to give.
_MENTION_OF_A_FILE = re.compile(r"@(?=[\"'~/\\]|[^\s@]*\.\.)")
# Its own system prompt is about coding with tools, and many times the size of a question.
_EXTRA_ARGUMENTS = {
    "claude-code": ["--system-prompt", "You are a careful reviewer.", "--no-session-persistence"]
}


class AgentJudge(Judge):
    def check(self) -> None:
        settings, access = self.settings, self.access
        self._agent = agent = get_agent(settings.provider)
        self._options = AgentOptions(
            allowed_tools=[] if "allowed_tools" in agent.takes else None,
            extra_args=_EXTRA_ARGUMENTS.get(agent.name),
            home=settings.home,
        )
        if not settings.model and (agent.needs_model or not is_built_in(agent.name)):
            raise not_set_up(settings, "model", self.host)
        on_this_machine = access.base_url and is_loopback(access.base_url)
        if agent.credentials and not (access.names or settings.home or on_this_machine):
            raise not_set_up(settings, "credential", self.host)
        if settings.home and not Path(settings.home).is_dir():
            raise InputError(f'The judge\'s "home", {settings.home}, is not a folder here.')
        if access.base_url:
            agent.check_address(bridged=False)
        agent.check(self._options, settings.model, Permissions.DEFAULT)
        if not agent.locate(installs.search_path(self.host.get("PATH"), agent)):
            raise InfrastructureError(f"The judge cannot start: {not_found(agent).message}")
        isolating = get_sandbox("bubblewrap")
        self._sandbox = get_sandbox(settings.sandbox or ("local" if isolating.problem() else isolating.name))
        if problem := self._sandbox.problem():
            raise InfrastructureError(f"The judge cannot start: {problem}")

    @property
    def description(self) -> str:
        loose = self._options.allowed_tools is None and not self._sandbox.isolated
        return super().description + ("; it keeps its own tools, and nothing isolates it" if loose else "")

    def prompt(self, question: Question[Any]) -> str:
        return _MENTION_OF_A_FILE.sub("＠", super().prompt(question))

    def reply(self, question: Question[Any], checkpoint: Checkpoint) -> Reply:
        agent, settings, result = self._agent, self.settings, TurnResult()
        home = Path(settings.home) if settings.home else None
        needs = Needs(hidden=(config.data_home(),), home=home, program=agent)
        try:
            with self._sandbox.open_empty(needs, self.host, checkpoint) as box:
                turn = Turn(self.prompt(question), inside(box), box.root, settings.model, self._options)
                runner = TurnRunner(agent, self._route(), box, lambda event: None, checkpoint)
                runner.run(turn, result, timeout_s=settings.timeout_s)
        except OSError as error:
            return Reply(problem=f"The judge could not start: {error}")
        failure, report = result.failure, result.report
        problem = f"The judge ended with {failure.code}. {failure.message}" if failure else ""
        lasting = bool(failure and failure.retry is Retry.NEVER)
        return Reply(report.answer, report.model, result.usage, problem, lasting)

    def _route(self) -> Route:
        agent, access = self._agent, self.access
        key, own = access.key or access.token, dict[str, str]()
        bearer = next((name for name in agent.credentials if name.endswith("_AUTH_TOKEN")), None)
        if not is_built_in(agent.name):
            given = zip(agent.credentials, (access.key, access.token), strict=False)
            key, own = access.key, {name: value for name, value in given if value}
            key = key or (access.token if len(agent.credentials) == 1 else None)
        elif bearer and access.token and not access.token.startswith("sk-ant-oat"):
            key, own = access.key, {bearer: access.token}
        if access.base_url and not (access.names or self.settings.home):
            key = "none"  # A server on this machine wants none, but the CLI will not start without.
        kind = RouteKind.DIRECT if access.base_url else RouteKind.VENDOR
        return Route(kind, access.base_url, key=key, own_variables=own)
