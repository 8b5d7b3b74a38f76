"""What trials and verifications ask of a worker: the team's blobs, and all that cannot travel.

`abilities` has the other half, a check for each kind of need.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from urllib.parse import urlsplit

from evalweb.catalog import harbor
from evalweb.catalog.models import Harness, TaskVersion
from evalweb.experiments.answering import project_folder
from evalweb.experiments.models import Experiment, Trial
from evalweb.experiments.needs import forwardable
from evalweb.jobs import roster
from evalweb.jobs.needs import Need, stored
from runners import config
from runners.application import COMMAND, URL
from runners.judges.settings import JudgeSettings
from runners.routes import RouteChoice, RouteKind, is_loopback
from runners.sandboxes import get_sandbox


def of_checks(experiment: Experiment) -> int | None:
    """The NeedSet for what is tried before its first trial."""
    versions = TaskVersion.objects.filter(trials__experiment=experiment).order_by("pk")[:1]
    return stored([*_of_run(experiment), *of_blobs(versions)])


def _of_run(experiment: Experiment) -> list[Need]:
    """What all of its trials have in common."""
    harness, sandbox = experiment.harness, experiment.sandbox
    needs = [_sandbox(sandbox), *of_judge(experiment.judge_settings)]
    if harness.is_application:
        if harness.agent == COMMAND and not get_sandbox(sandbox).isolated:
            needs.append(_path(str(project_folder(experiment.suite)), "where the suite's `command` runs"))
        return needs
    given = {"harness": harness.pk, "sandbox": sandbox}
    needs.insert(0, Need(kind="agent", label=f"the agent {harness.agent}", given=given))
    if experiment.route != RouteKind.SCRIPTED or harness.agent_options.home:
        given = {"harness": harness.pk, **asdict(experiment.route_choice)}
        needs.append(Need(kind="credential", label=f"a credential for {harness.agent}", given=given))
    return needs


def of_trials(experiment: Experiment) -> dict[str, int | None]:
    """The NeedSet of each trial that is queued."""
    waiting = experiment.trials.filter(status=Trial.Status.QUEUED)
    versions = TaskVersion.objects.filter(pk__in=waiting.values("version"))
    sets = of_versions(versions, experiment.sandbox, _of_run(experiment))
    return {trial: sets[version] for trial, version in waiting.values_list("pk", "version")}


def of_versions(
    versions: Iterable[TaskVersion], sandbox: str, besides: Sequence[Need] = ()
) -> dict[int, int | None]:
    """The NeedSet for running the commands of each, by its id."""
    offered, sets, known = variables_on_workers(), {}, dict[str, int | None]()
    versions = list(versions)
    common = [*besides, _sandbox(sandbox), *of_blobs(versions)]
    for version in versions:
        own = list(of_task(version, sandbox, offered))
        if repr(own) not in known:
            known[repr(own)] = stored([*common, *own])
        sets[version.pk] = known[repr(own)]
    return sets


def of_task(version: TaskVersion, sandbox: str, offered: Mapping[str, str]) -> Iterator[Need]:
    """A task can do without a variable of `pass_env`. But if one worker has it, all its trials get it."""
    wanted = dict.fromkeys(version.spec.pass_env, False) | harbor.from_host(version.spec)
    for name in (name for name, needed in wanted.items() if needed or name in offered):
        yield Need(kind="variable", label=f"the variable {name}", given={"name": name})
    for path in version.spec.mounts if get_sandbox(sandbox).isolated else ():
        yield _path(path, "which a task `mounts`")


def of_blobs(versions: Iterable[TaskVersion]) -> list[Need]:
    """One blob stands for all. A worker that looks in another store would fail every job that it took."""
    trees = sorted(version.start_tree for version in versions)
    return [Need(kind="blob", label="the tasks' files", given={"digest": each}) for each in trees[:1]]


def of_judge(judge: JudgeSettings | None) -> list[Need]:
    if not judge or judge.scripted:
        return []
    return [Need(kind="judge", label=f"the judge {judge.label}", given={"settings": judge.stored()})]


def left_behind(harness: Harness, route: RouteChoice, versions: Iterable[TaskVersion]) -> list[str]:
    """Warnings of what the launcher has, and its user may take to go along."""
    said, here, offered = [], forwardable(config.environment()), variables_on_workers()
    passed = {name for version in versions for name in version.spec.pass_env}
    if only_here := sorted((passed & here.keys()) - offered.keys()):
        said.append(
            f"`pass_env` takes a worker's variables, and no worker has {', '.join(only_here)}. "
            "The value that is set here stays here."
        )
    address = harness.options.get(URL) if harness.is_application else route.base_url
    if address and is_loopback(address):
        said.append(f"Each worker takes {urlsplit(address).hostname} to mean itself, not this machine.")
    return said


def variables_on_workers() -> dict[str, str]:
    """Those that a task could be given, each with a worker that has it."""
    workers = roster.present_workers()
    return forwardable({name: each.host for each in workers for name in each.has.get("variables", [])})


def _sandbox(name: str) -> Need:
    return Need(kind="sandbox", label=f"the {name} sandbox", given={"name": name})


def _path(path: str, why: str) -> Need:
    return Need(kind="path", label=f"{path}, {why}", given={"path": path})
