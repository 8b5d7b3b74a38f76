"""A stored harness as something that can run here: its agent, its permissions and its route."""

import os
from collections.abc import Mapping
from pathlib import Path

from evalweb.catalog.models import Harness
from runners import config
from runners.agents import get_agent
from runners.agents.base import Agent
from runners.agents.turn import Permissions
from runners.application import Application, users_variables
from runners.failures import InfrastructureError, InputError
from runners.routes import Route, RouteChoice, RouteKind, resolve_route
from runners.sandboxes import get_sandbox, installs
from runners.sandboxes.base import Sandbox
from runners.turns import backend_of, not_found


def agent_of(harness: Harness) -> Agent:
    if harness.is_application:
        return Application(
            harness.agent, harness.options[harness.agent], harness.options.get("answer_at", "")
        )
    return get_agent(harness.agent, harness.agent_options)


def permissions_of(harness: Harness, sandbox: Sandbox) -> Permissions:
    if sandbox.isolated:
        return Permissions.UNATTENDED
    return Permissions.SHELL if harness.allow_shell else Permissions.EDIT


def find_route(
    harness: Harness, choice: RouteChoice, host: Mapping[str, str], agent: Agent | None = None
) -> Route:
    """`agent` spares a caller that has it another search for a custom one."""
    if harness.is_application:
        # Named here so that the secrets among them are redacted.
        return Route(RouteKind.APPLICATION, own_variables=users_variables(os.environ))
    home = harness.agent_options.home
    if home and not Path(home).is_dir():
        raise InputError(
            f"`home` names {home}, which is not a folder here. Give the HOME that holds the login."
        )
    return resolve_route(
        agent or agent_of(harness), choice, harness.model or None, host, logged_in=bool(home)
    )


def missing_on_host(harness: Harness, sandbox: str) -> list[Agent]:
    """The agent's programs that this sandbox would look for on this machine in vain."""
    if not get_sandbox(sandbox).uses_host_tools:
        return []
    agent = agent_of(harness)
    search_path = installs.search_path(config.environment().get("PATH"), agent)
    return [each for each in agent.programs if not each.locate(search_path)]


def check_agent(harness: Harness, choice: RouteChoice, sandbox: str) -> Route:
    """Raises InputError unless this machine has the CLI and all that its route needs."""
    host, complaints = config.environment(), []
    if absent := missing_on_host(harness, sandbox):
        missing = not_found(absent[0])
        complaints.append(f"{missing.message} ({missing.code})")
    try:
        route = find_route(harness, choice, host)
        backend_of(route)
    except InputError as error:
        where = f"Settings come from the shell and from {config.data_home() / '.env'}."
        raise InputError("\n".join([*complaints, str(error), where])) from None
    if complaints:
        raise InfrastructureError(complaints[0])
    return route
