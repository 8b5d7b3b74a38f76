"""What this machine can do as a worker. A need is tried with the very checks that a launch makes."""

from typing import Any

from evalweb.blobs import store
from evalweb.catalog.models import Harness
from evalweb.core import outages
from evalweb.core.storable import storable
from evalweb.experiments.credentials import redactor_of_machine
from evalweb.experiments.needs import forwardable
from evalweb.experiments.subject import agent_of, find_route, missing_on_host
from evalweb.jobs.needs import Need
from runners import config
from runners.agents import agent_names, get_agent
from runners.bridge.protocols import ApiProtocol
from runners.failures import InputError
from runners.judges import get_judge
from runners.judges.settings import JudgeSettings
from runners.routes import RouteChoice, RouteKind
from runners.sandboxes import get_sandbox, installs, sandbox_names
from runners.textfiles import typed_path
from runners.turns import backend_of, not_found


def this_machine_has() -> dict[str, list[str]]:
    """Names only, never a value."""
    host = config.environment()
    agents = [get_agent(name) for name in agent_names()]
    return {
        "agents": [each.name for each in agents if each.locate(installs.search_path(host.get("PATH"), each))],
        "sandboxes": [name for name in sandbox_names() if not get_sandbox(name).problem()],
        "variables": storable(sorted(host)),
    }


def lack_of(need: Need) -> str:
    """Why this machine does not meet it, and the fix. Empty if it does."""
    try:
        if need["kind"] not in _CHECKS:
            raise InputError("It does not know this kind of need. Upgrade evalweb on it.")
        said = _CHECKS[need["kind"]](**need["given"])
    except (InputError, OSError) as error:
        said = str(error)
    except Exception as error:
        # One odd job must not keep the worker from all the others.
        said = f"evalweb itself failed to check this: {error!r}"
    return storable(redactor_of_machine()(said or ""))


def _agent(harness: Any, sandbox: str) -> str:
    stored = Harness.objects.get(pk=harness)
    agent_of(stored)  # A custom agent needs its adapter here, even where an image holds the CLI.
    absent = missing_on_host(stored, sandbox)
    return not_found(absent[0]).message if absent else ""


def _credential(harness: Any, kind: str, base_url: str | None, protocol: str | None) -> str:
    stored, host = Harness.objects.get(pk=harness), config.environment()
    choice = RouteChoice(RouteKind(kind), base_url, ApiProtocol(protocol) if protocol else None)
    backend_of(route := find_route(stored, choice, host))
    if route.gives_vendor_our_key and "EVALWEB_BASE_URL" in host:
        return (
            "Its EVALWEB_API_KEY is for its EVALWEB_BASE_URL, and this run goes to the agent's vendor. "
            "Give it the agent's own key, or launch again with EVALWEB_BASE_URL set."
        )
    return ""


def _judge(settings: dict[str, Any]) -> None:
    get_judge(JudgeSettings.model_validate(settings), config.environment())


def _blob(digest: str) -> str:
    with outages.patience(0):
        if store.exists(digest):
            return ""
    return f"They are not in {store.location()}. Give it and the launcher the same EVALWEB_BLOB_URL."


def _variable(name: str) -> str:
    return "" if name in forwardable(config.environment()) else f"Set {name} in its shell or its .env."


def _path(path: str) -> str:
    return "" if typed_path(path).exists() else "It has no such path. Put or mount it there."


_CHECKS: dict[str, Any] = {
    "agent": _agent,
    "credential": _credential,
    "sandbox": lambda name: get_sandbox(name).problem(),
    "judge": _judge,
    "blob": _blob,
    "variable": _variable,
    "path": _path,
}
