"""`evalweb capture`."""

from typing import Annotated

import typer

from evalweb.cli.common import Json, Yes, ask, command, print_json, say

app = typer.Typer(
    help="Record each session's exact start and end, with a hook.",
    epilog="Example: evalweb capture install -a claude-code",
    no_args_is_help=True,
)

Agents = Annotated[
    list[str] | None,
    typer.Option(
        "-a",
        "--agent",
        metavar="NAME",
        help="claude-code, codex or gemini-cli. Default: those found here. Repeatable.",
    ),
]


@app.command(epilog="Example: evalweb capture install -a claude-code")
def install(agent: Agents = None, yes: Yes = False, as_json: Json = False) -> None:
    """Add the hook to the agents' own settings. It writes only to evalweb's data folder."""
    _change(agent or [], install=True, yes=yes, as_json=as_json)


@app.command(epilog="Example: evalweb capture uninstall")
def uninstall(agent: Agents = None, yes: Yes = False, as_json: Json = False) -> None:
    """Take the hook out again. What it has recorded stays."""
    _change(agent or [], install=False, yes=yes, as_json=as_json)


def _change(agents: list[str], *, install: bool, yes: bool, as_json: bool) -> None:
    with command(as_json):
        from evalweb.authoring import capture
        from runners.failures import InputError

        changes = capture.plan(agents, install=install)
        needed = [each for each in changes if each.text is not None]
        for each in changes:
            state = "already has the hook" if install else "does not have the hook"
            action = "gets the hook" if install else "loses the hook"
            say(f"{each.agent}: {each.file} {action if each in needed else state}")
        if needed and not (yes or ask("Your other settings stay as they are. Go ahead?")):
            raise InputError("Nothing was changed.")
        for each in needed:
            each.apply()
            if install and (remark := capture.AGENTS[each.agent].remark):
                say(remark, style="yellow")
        done = "Installed. It records sessions that begin from now on." if install else "Removed."
        say(done if needed else "Nothing to change.")
        if as_json:
            rows = [
                {"agent": each.agent, "file": str(each.file), "changed": each in needed} for each in changes
            ]
            print_json({"installed": install, "agents": rows})
