"""Custom agents: registered in this process, installed as an entry point, or described by an adapter."""

import inspect
import logging
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TypeVar, overload

from runners import config
from runners.agents import is_built_in
from runners.agents.base import Agent
from runners.failures import InputError
from runners.textfiles import shown, typed_path

logger = logging.getLogger(__name__)

ENTRY_POINT_GROUP = "evalweb.runners"

AgentClass = TypeVar("AgentClass", bound=type[Agent])

_registered: dict[str, type[Agent]] = {}


@overload
def register_runner(name: AgentClass) -> AgentClass: ...
@overload
def register_runner(name: str | None = None) -> Callable[[AgentClass], AgentClass]: ...
def register_runner(name: object = None) -> object:
    """Decorates a subclass of `Agent`. Without a name it takes the class's own: `MyAgent` is `my-agent`."""
    return partial(_register, name) if name is None or isinstance(name, str) else _register(None, name)


def _register(name: str | None, given: object) -> type[Agent]:
    kind = _agent_class(given)
    if name is None:
        name = vars(kind).get("name") or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", kind.__name__)
    name = name.strip().lower()
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise InputError(f'"{name}" cannot name an agent. Use letters, digits and hyphens.')
    # The same class comes again when a notebook's cell is run twice.
    if is_built_in(name) or repr(_registered.get(name, kind)) != repr(kind):
        raise InputError(f'There is already an agent "{name}". Register {kind.__name__} under another name.')
    _registered[name] = kind
    return kind


def _agent_class(given: object) -> type[Agent]:
    if not (inspect.isclass(given) and issubclass(given, Agent)):
        raise InputError(f"{given!r} is not an agent. Make it a subclass of runners.Agent.")
    lacking = [part for part in ("executable", "reader") if not hasattr(given, part)]
    if lacking := [*lacking, *given.__abstractmethods__]:
        raise InputError(f"The agent {given.__name__} is not complete. Give it: {', '.join(lacking)}.")
    return given


def adapters_folder() -> Path:
    given = config.environment().get("EVALWEB_ADAPTERS_DIR")
    return typed_path(given).absolute() if given else config.data_home() / "adapters"


def custom_agent(name: str) -> Agent | None:
    """Raises InputError if there is one of that name, but it is broken."""
    if name in _registered:
        return _named(name, _registered[name])
    load = _installed().get(name)
    return load() if load else None


def custom_names() -> list[str]:
    """Those that work. A broken one tells why to the run that asks for it."""
    names = set(_registered)
    with suppress(InputError):
        for name, load in _installed().items():
            with suppress(InputError):
                load()
                names.add(name)
    return sorted(names)


def _installed() -> dict[str, Callable[[], Agent]]:
    found: list[tuple[str, str, Callable[[], Agent]]] = [
        *((path.parent.name, shown(path), partial(_adapter, path)) for path in _adapter_files()),
        *(
            (point.name, f"The entry point {point.value}", partial(_entry_point, point))
            for point in _entry_points(_import_path())
        ),
    ]
    loaders = {}
    for name, source, load in found:
        if is_built_in(name.lower()):
            _warn_once(f'{source} is ignored, because "{name}" is a built-in agent. Rename it.')
        else:
            loaders[name.lower()] = load
    return loaders


def _import_path() -> tuple[tuple[str, int], ...]:
    """Installing a package changes the time of its folder."""
    return tuple(
        (folder, Path(folder).stat().st_mtime_ns) for folder in sys.path if os.access(folder, os.F_OK)
    )


@lru_cache(maxsize=1)
def _entry_points(import_path: object) -> list[EntryPoint]:
    """Finding them reads a file of every installed package."""
    return list(entry_points(group=ENTRY_POINT_GROUP))


@cache
def _warn_once(text: str) -> None:
    logger.warning(text)


def _adapter_files() -> list[Path]:
    """`adapter.yaml` comes last, so it wins where a folder has both."""
    folder = adapters_folder()
    return [*folder.glob("*/adapter.yml"), *folder.glob("*/adapter.yaml")]


def _adapter(path: Path) -> Agent:
    from runners.agents.adapters import Adapter

    return Adapter(path)


def _entry_point(point: EntryPoint) -> Agent:
    try:
        return _named(point.name.lower(), _agent_class(point.load()))
    except Exception as error:  # Another package's code may fail in any way.
        raise InputError(
            f'The agent "{point.name}" cannot be loaded from {point.value}, so repair or remove its package. '
            f"{type(error).__name__}: {error}"
        ) from error


def _named(name: str, kind: type[Agent]) -> Agent:
    agent = kind()
    # A run stores this name, and finds its agent by it.
    agent.name = name
    return agent
