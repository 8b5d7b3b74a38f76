"""Checks of the CLIs themselves, in the sandbox where a trial would start them. None calls a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from runners import config
from runners.agents.base import Agent
from runners.agents.options import OrqLaunchOptions
from runners.agents.turn import Endpoint, Turn
from runners.doctor.findings import Finding, Status, Subject
from runners.process import Command, Transcript
from runners.routes import Route
from runners.sandboxes import installs
from runners.sandboxes.base import Box
from runners.turns import inside, not_found
from runners.versions import VERSION

_TIMEOUT_S = 60
# By executable: a launcher goes by the name of the agent that it starts.
_OLDEST = {"codex": (0, 133), "hermes": (0, 17)}


def check_programs(subject: Subject, route: Route | None) -> list[Finding]:
    findings = []
    needs = replace(subject.needs, hidden=(config.data_home(),), program=subject.agent)
    with subject.sandbox.open_empty(needs, subject.host) as box:
        for program in subject.agent.programs:
            if not (path := box.locate(program)):
                findings.append(_absent(subject, program))
                continue
            findings.append(Finding("binary", Status.OK, path))
            # An agent of the user's own making may take any argument for a prompt.
            findings += [_version(box, program, path)] if program.package else []
        if route and subject.options.launcher == "orq" and all(map(box.locate, subject.agent.programs)):
            findings.append(_orq(box, subject, route))
    return findings


def _absent(subject: Subject, program: Agent) -> Finding:
    if not subject.sandbox.uses_host_tools and subject.auto_install and installs.can_install(program):
        said = f"The image has no `{program.executable}`. A run installs {installs.requirement(program)}."
        return Finding("binary", Status.WARNING, said)
    return Finding("binary", Status.FAILED, not_found(program).message)


def _ask(box: Box, argv: Sequence[str], env: Mapping[str, str] = {}) -> tuple[bool, str]:
    """Whether it succeeded, and what it printed: stdout first."""
    stdout, stderr = Transcript(64_000), Transcript(64_000)
    command = Command(argv, box.root, box.env | dict(env), _TIMEOUT_S)
    exited = box.run(command, stdout=stdout, stderr=stderr, checkpoint=lambda: None)
    printed = f"no answer in {_TIMEOUT_S} s" if exited.timed_out else f"{stdout.text}\n{stderr.text}"
    return exited.code == 0 and not exited.timed_out, printed.strip()


def _version(box: Box, program: Agent, path: str) -> Finding:
    assert program.package
    succeeded, printed = _ask(box, [path, "--version"])
    asked, install = f"`{program.executable} --version`", program.package.install_command
    if not succeeded:
        return Finding(
            "version", Status.FAILED, f"{asked} failed ({printed[-200:]}). Reinstall it: {install}"
        )
    if not (found := VERSION.search(printed)):
        return Finding("version", Status.WARNING, f"{asked} printed no version.")
    said, oldest = f"{program.executable} {found[0]}", _OLDEST.get(program.executable, (0, 0))
    if (int(found[1]), int(found[2])) < oldest:
        upgrade = install.replace("pipx install", "pipx upgrade")
        message = f"{said} is too old: it must be {oldest[0]}.{oldest[1]} or later. Update it: {upgrade}"
        return Finding("version", Status.FAILED, message)
    tested = program.package.version
    return Finding("version", Status.OK, said if tested in (None, found[0]) else f"{said} (tested: {tested})")


def _orq(box: Box, subject: Subject, route: Route) -> Finding:
    offline = OrqLaunchOptions(mcp=False, skills=False, fetch_models=False)
    turn = Turn(
        "Hello", inside(box), box.root, subject.model, subject.options.model_copy(update={"orq": offline})
    )
    invocation = subject.agent.invocation(turn, Endpoint(route.base_url, route.key), route.own_variables)
    arguments = list(invocation.arguments)
    arguments.insert(arguments.index("--"), "--dry-run")
    succeeded, printed = _ask(box, [str(box.locate(subject.agent)), *arguments], invocation.env)
    update = "Update it: npm install -g @orq-ai/cli"
    if not succeeded:
        # What it printed is not quoted: a dry run lists the agent's environment.
        return Finding(
            "launcher", Status.WARNING, f"`orq launch --dry-run` failed. Check its login. {update}"
        )
    if printed.count("--full-auto") > arguments.count("--full-auto"):
        message = f"orq injects `--full-auto`, which takes the choice of permissions from the run. {update}"
        return Finding("launcher", Status.FAILED, message)
    return Finding("launcher", Status.OK, "orq does not inject `--full-auto`")
