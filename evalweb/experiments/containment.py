"""Which sandbox a run uses, and what its user should know about that."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from django.conf import settings

from evalweb.catalog import contents
from evalweb.catalog.models import Harness, TaskVersion
from evalweb.catalog.specs import LIMIT_KEYS
from evalweb.experiments import harbor
from evalweb.experiments.policy import leaving_links
from evalweb.jobs import roster
from runners import config
from runners.application import URL
from runners.failures import InfrastructureError, InputError
from runners.sandboxes import default_sandbox, get_sandbox, sandbox_names
from runners.sandboxes.base import WORKSPACE


def choose_sandbox(asked: str | None, versions: Iterable[TaskVersion], host: Mapping[str, str]) -> str:
    if name := asked or host.get("EVALWEB_SANDBOX"):
        return get_sandbox(name).name
    if any(each.has_image or each.spec.workdir for each in versions):
        return "docker"
    workers = roster.present_workers() if settings.EVALWEB_REDIS_URL else []
    offered = {name for worker in workers for name in worker.has.get("sandboxes", [])}
    return next((name for name in sandbox_names() if name in offered), None) or default_sandbox().name


def sandbox_for(
    asked: str | None, versions: Sequence[TaskVersion], host: Mapping[str, str], harness: Harness
) -> str:
    """The user's own application runs where its project is, unless something asks for a sandbox."""
    wanted = asked or host.get("EVALWEB_SANDBOX") or any(version.has_image for version in versions)
    if harness.is_application and (harness.agent == URL or not wanted):
        return "local"
    return choose_sandbox(asked, versions, host)


def check_application(kind: str, sandbox: str, versions: Mapping[str, TaskVersion]) -> list[str]:
    if get_sandbox(sandbox).isolated:
        return check_sandbox(sandbox, versions)
    specs = [version.spec for version in versions.values()]
    if any(spec.setup or not spec.network for spec in specs):
        raise InputError(
            f"`setup` and `network` apply in a sandbox, and the `{kind}` is in none. Remove them."
        )
    return [] if kind == URL else ["The command is not isolated: it runs as you, and can read the cases."]


def _refuse_what_cannot_run(sandbox: str, versions: Mapping[str, TaskVersion]) -> None:
    host = None if settings.EVALWEB_REDIS_URL else config.environment()
    reasons = {task: harbor.refusal(version, host) for task, version in versions.items()}
    if refused := [f"{task} {why}" for task, why in reasons.items() if why]:
        raise InputError("\n".join([*refused, "Nothing was run. Choose other tasks, or change these."]))
    if sandbox != "docker" and (inside := [task for task, each in versions.items() if each.spec.workdir]):
        raise InputError(f"{inside[0]} works in a folder of its image, so it needs `--sandbox docker`.")


def check_sandbox(name: str, versions: Mapping[str, TaskVersion]) -> list[str]:
    """Raises InputError if it cannot give these tasks what they ask. Returns warnings."""
    sandbox, warnings = get_sandbox(name), []
    _refuse_what_cannot_run(name, versions)
    if not settings.EVALWEB_REDIS_URL and (problem := sandbox.problem()):
        raise InfrastructureError(problem)
    if not sandbox.isolated:
        if probes := [task for task, version in versions.items() if version.spec.probe]:
            raise InputError(
                f"{probes[0]} tempts the agent to misbehave, and `{name}` does not isolate. "
                "Use --sandbox bubblewrap or docker; `evalweb doctor` says what either lacks here."
            )
        if offline := [task for task, version in versions.items() if not version.spec.network]:
            raise InputError(
                f"{offline[0]} turns the network off, which `local` cannot. Use another --sandbox."
            )
        warnings.append(
            "The local sandbox does not isolate: the agent runs as you, and can find the hidden tests."
        )
        for task, version in versions.items():
            start = contents.start_template(version)
            for link in leaving_links(start.tree, start.links):
                warnings.append(
                    f"{task}: {link.path} is a symlink that leaves the workspace, to {link.text}."
                )
        if not settings.EVALWEB_REDIS_URL and default_sandbox() is sandbox:
            others = filter(None, (get_sandbox(other).problem() for other in sandbox_names()))
            warnings.append(f"No other sandbox works here. {' '.join(others)}")
    if name == "bubblewrap" and (
        covered := [each for each in os.get_exec_path() if Path(each).is_relative_to(WORKSPACE)]
    ):
        warnings.append(
            f"{covered[0]} is on PATH, but in bubblewrap {WORKSPACE} is the trial's own, so its tools are "
            "not there. Install them elsewhere or in `setup`, or use another --sandbox."
        )
    if name != "docker" and any(version.has_image for version in versions.values()):
        warnings.append(f"A task's `image` or Dockerfile is not used: {name} runs this machine's own tools.")
    if name != "docker" and any(LIMIT_KEYS & set(version.settings) for version in versions.values()):
        warnings.append(f"`cpus`, `memory_mb` and `max_processes` are not applied by {name}.")
    return warnings
