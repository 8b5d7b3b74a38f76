"""Container images with an agent in them, and the offer to install an agent on this machine."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from evalweb.cli import completion
from evalweb.cli.common import Json, Yes, ask, command, print_json, say

if TYPE_CHECKING:
    from evalweb.experiments.planning import Plan

app = typer.Typer(
    help="Build container images for the docker sandbox.",
    epilog="Example: evalweb image build claude-code",
    no_args_is_help=True,
)

AutoInstall = Annotated[
    bool | None,
    typer.Option(
        "--auto-install/--no-auto-install",
        show_default=False,
        help="Install a missing agent CLI; on this machine, after asking. Default: the suite's, else on.",
    ),
]
InstallTimeout = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS", min=1, help="Limit for installing an agent. Default: 300, for Codex 600."
    ),
]


@app.command(epilog="Example: evalweb image build claude-code --base node:22")
def build(
    agent: Annotated[
        str,
        typer.Argument(
            metavar="AGENT", autocompletion=completion.agents, help="An agent that npm or pip can install."
        ),
    ],
    base: Annotated[
        str | None,
        typer.Option(
            metavar="IMAGE", help="Default: EVALWEB_IMAGE, else the docker sandbox's default image."
        ),
    ] = None,
    install_timeout: InstallTimeout = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Add an agent's CLI to an image, and print the new image's name. Runs on that base then use it."""
    with command(as_json):
        from runners import config
        from runners.agents import get_agent
        from runners.failures import InfrastructureError, InputError
        from runners.process import Lines
        from runners.sandboxes import images, installs
        from runners.sandboxes.base import Needs, SandboxError
        from runners.sandboxes.docker_engine import find_engine

        program = get_agent(agent)
        if not installs.can_install(program):
            raise InputError(f"{program.name} names no npm or pip package. Put it in an image of your own.")
        try:
            engine = find_engine(config.environment())
            below = images.image_for(Needs(image=base), engine)
            built = images.install(
                engine, below, program, install_timeout, Lines(lambda line: say(line, style="dim"))
            )
        except SandboxError as error:
            raise InfrastructureError(str(error)) from None
        version = installs.version_in(installs.prefix_of(program, below.id))
        say(f"{program.name} {version} is installed on {below.name}.", style="green")
        if as_json:
            print_json({"image": built.name, "id": built.id, "base": below.name, "version": version})
        else:
            print(built.name)


def offer_install(plan: "Plan", *, yes: bool) -> None:
    """If the user does not agree, the plan's own check goes on to say what is missing."""
    from evalweb.experiments.subject import missing_on_host
    from runners import config
    from runners.failures import InfrastructureError
    from runners.sandboxes import installs
    from runners.sandboxes.base import SandboxError

    for program in filter(installs.can_install, missing_on_host(plan.harness, plan.sandbox)):
        what = f"{installs.requirement(program)} into {installs.prefix_of(program)}"
        if not (yes or (sys.stdin and sys.stdin.isatty())):
            say(f"With --yes, evalweb would install {what}.", style="dim")
        elif yes or ask(f"`{program.executable}` is not on PATH. Install {what}?"):
            say(f"Installing {what}…", style="dim")
            try:
                installs.install_on_host(program, config.environment(), plan.install_timeout_s)
            except SandboxError as error:
                raise InfrastructureError(f"`{program.executable}` is not on PATH. {error}") from None
