"""Decides which harness a run gets: the project's set-up as it is now, or a stored one."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from django.conf import settings as django_settings

from evalweb.catalog import harnesses
from evalweb.catalog.harness_files import Freezer
from evalweb.catalog.models import Harness
from evalweb.catalog.specs import SuiteSpec
from evalweb.core.storable import storable
from evalweb.experiments.credentials import redactor_of_machine
from evalweb.experiments.options import RunOptions
from evalweb.experiments.subject import agent_of
from runners import config
from runners.agent_files import project_root
from runners.agents import DEFAULT_AGENT, get_agent
from runners.agents.base import Agent
from runners.agents.options import AgentOptions
from runners.agents.turn import Permissions
from runners.application import COMMAND, URL
from runners.failures import InputError
from runners.redaction import Redactor
from runners.routes import SCRIPTED_MODEL, RouteChoice, RouteKind, choose_route
from runners.skills import find_skills
from runners.textfiles import typed_path


class Bundled(NamedTuple):
    harness: Harness
    """Unsaved, though its files are stored."""
    route: RouteChoice
    warnings: list[str]


def bundle(spec: SuiteSpec, folder: Path, options: RunOptions, host: Mapping[str, str]) -> Iterator[Bundled]:
    """One for each agent and model. `folder` is the suite's, or any other in the project.

    A flag beats `--harness`, which takes the place of all that the suite says about the agent.
    The suite's keys beat its own `harness`.
    """
    if application := _application(spec, options):
        yield Bundled(application, RouteChoice(RouteKind.APPLICATION), [])
        return
    spec = SuiteSpec() if options.harness else spec
    stored = harnesses.find_harness(reference) if (reference := options.harness or spec.harness) else None
    freezer = Freezer(redactor_of_machine())
    base = _set_up(stored or Harness(), spec, folder, options, freezer)
    wants_files = spec.agent_files if options.agent_files is None else options.agent_files
    # Asked for outright, the project's files of today replace those of a stored harness.
    from_project = wants_files or (wants_files is None and not stored)
    root = project_root(folder) if from_project else None
    if from_project and django_settings.EVALWEB_REDIS_URL and not folder.is_dir():
        freezer.warnings.append(
            "The suite's folder is not on this machine, so the run has none of its project's agent files. "
            "To have them, choose a stored harness, or run an earlier experiment again."
        )
    default_agent = stored.agent if stored else host.get("EVALWEB_AGENT", DEFAULT_AGENT)
    for name in options.agent or spec.agent or [default_agent]:
        agent = get_agent(name, base.agent_options)
        same_agent = stored if stored and stored.agent == agent.name else None
        default_model = host.get("EVALWEB_MODEL", "").strip() if agent.inherits_settings else ""
        files = base.agent_files if wants_files is None else None
        files = freezer.project(root, agent.workspace_skills) if root else files
        for model in options.model or spec.model or [same_agent.model if same_agent else default_model]:
            route = RouteChoice(RouteKind.SCRIPTED)
            if not options.scripted:
                ways = options.model_dump(include={"base_url", "protocol", "direct", "bridge"})
                route = choose_route(agent, model or None, host, **ways)
            here = variables_for(agent, route, host)
            harness = harnesses.changed(
                base,
                agent=agent.name,
                model=SCRIPTED_MODEL if route.kind is RouteKind.SCRIPTED else model,
                variables=same_agent.variables if same_agent else here,
                agent_files=files,
            )
            yield Bundled(harness, route, list(dict.fromkeys([*freezer.warnings, *_drift(harness, here)])))


def _application(spec: SuiteSpec, options: RunOptions) -> Harness | None:
    """The suite's `command` or `url`, or a stored one, unless a flag names an agent."""
    reference = options.harness or spec.harness
    stored = harnesses.find_harness(reference) if reference else None
    given = {} if stored else spec.model_dump(include={COMMAND, URL, "answer_at"}, exclude_none=True)
    if stored and stored.is_application:
        if options.agent or not spec.cases:
            raise InputError(f"The harness {reference} is an application. It answers cases, with no --agent.")
        given = stored.options
    if options.agent or not (kind := next((each for each in (COMMAND, URL) if each in given), None)):
        return None
    of_agents = ("model", "base_url", "protocol", "direct", "bridge", "max_turns", "max_cost_usd", "prices")
    if unused := [*(name for name in of_agents if getattr(options, name)), *options.agent_options()]:
        raise InputError(
            f"`{unused[0]}` is for an agent, and this suite is answered by its `{kind}`. "
            "Leave it out, or name an agent with --agent."
        )
    _refuse_secrets(given, redactor_of_machine())
    return harnesses.changed(Harness(), agent=kind, options=given, agent_files={})


def _refuse_secrets(settings: Mapping[str, object], redact: Redactor) -> None:
    for name, value in settings.items():
        if any(found.certain for found in redact.find(json.dumps(value))):
            raise InputError(
                f"`{name}` holds a secret, and harnesses are stored. "
                "Put it in a variable, and name that in the tasks' `pass_env`."
            )


def bundle_one(spec: SuiteSpec, folder: Path, options: RunOptions) -> tuple[Harness, list[str]]:
    """For saving under a name. The agent need not be installed here, but it must take its options."""
    (harness, _, warnings), *others = bundle(spec, folder, options, config.environment())
    if others:
        raise InputError("The suite names several agents or models. Choose one with --agent and --model.")
    of_agent = agent_of(harness).check(harness.agent_options, harness.model or None, Permissions.UNATTENDED)
    return harness, warnings + of_agent


def variables_for(agent: Agent, route: RouteChoice, host: Mapping[str, str]) -> list[str]:
    """The names of this machine's variables that reach the agent. Behind the bridge, no login does."""
    own = agent.own_variables(host) if route.kind in (RouteKind.VENDOR, RouteKind.DIRECT) else {}
    return sorted({*own, *(name for name in agent.setting_variables if name in host)})


def _drift(harness: Harness, here: list[str]) -> Iterator[str]:
    if missing := sorted(set(harness.variables) - set(here)):
        yield f"The harness was saved with {', '.join(missing)}, which this run does not give the agent."
    if added := sorted(set(here) - set(harness.variables)):
        yield f"This run gives the agent {', '.join(added)}, which the harness was saved without."


def _set_up(base: Harness, spec: SuiteSpec, folder: Path, options: RunOptions, freezer: Freezer) -> Harness:
    """`base`, with the options and skills that the suite and the flags give."""
    given = AgentOptions.model_validate(spec.agent_options() | options.agent_options())

    def folder_of(option: str) -> Path:
        """A flag's path starts from here; a suite's from the suite."""
        return (folder if getattr(options, option) is None else Path()).absolute()

    settings, files = base.options | given.model_dump(mode="json", exclude_defaults=True), base.files
    if launches := [each.orq for each in (base.agent_options, spec, options) if each.orq]:
        switches = {key: value for orq in launches for key, value in orq if key in orq.model_fields_set}
        settings["orq"] = launches[0].model_copy(update=switches).model_dump(exclude_defaults=True)
    if given.home:
        settings["home"] = str((folder_of("home") / typed_path(given.home)).resolve())
    if given.skills is not None:
        skills = find_skills(given.skills, relative_to=folder_of("skills"))
        settings["skills"], files = [skill.name for skill in skills], freezer.skills(skills)
        if not skills:
            del settings["skills"]
    _refuse_secrets(settings, freezer.redact)
    harness = harnesses.changed(base, options=storable(settings), files=files)
    return harnesses.with_shell(harness) if options.allow_shell else harness
