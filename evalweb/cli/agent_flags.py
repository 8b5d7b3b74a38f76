"""The flags that set an agent up, and say how it reaches its model."""

from typing import Annotated, Any

import typer

from evalweb.cli import completion

Model = Annotated[str | None, typer.Option(metavar="NAME", help="Default: EVALWEB_MODEL.")]
BaseUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="Reach the model through the bridge, at this endpoint.")
]
Protocol = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="What the base URL speaks: chat (default), anthropic, responses or gemini."
    ),
]
Direct = Annotated[
    bool, typer.Option("--direct", help="Skip the bridge: the base URL speaks the agent's protocol.")
]
Bridge = Annotated[bool, typer.Option("--bridge", help="Reach the agent's own vendor through the bridge.")]

Harness = Annotated[
    str | None, typer.Option(metavar="NAME", help="Start from this stored harness. Other flags change it.")
]
AgentFiles = Annotated[
    bool | None,
    typer.Option(
        "--agent-files/--no-agent-files",
        help="Give the agent today's CLAUDE.md, AGENTS.md and the like, or leave each start tree its own.",
    ),
]
AllowShell = Annotated[
    bool, typer.Option("--allow-shell", help="Let the agent run shell commands on this machine.")
]
SystemPrompt = Annotated[str | None, typer.Option(metavar="TEXT|@FILE", help="Added to the agent's own.")]
PermissionMode = Annotated[str | None, typer.Option(metavar="MODE", help="In the agent's own words.")]
AllowedTools = Annotated[
    list[str] | None, typer.Option(metavar="A,B", help="Offer only these tools; '' disables all.")
]
ExtraArgs = Annotated[
    list[str] | None,
    typer.Option("--extra-args", metavar="ARGS", help="More arguments for the CLI, quoted as in a shell."),
]
Skills = Annotated[
    list[str] | None,
    typer.Option(
        "--skills", "--skill", metavar="DIR", help="A skill's folder, or a folder of them. Repeatable."
    ),
]
SkillNudge = Annotated[
    bool | None, typer.Option("--skill-nudge/--no-skill-nudge", help="End the prompt by naming the skills.")
]
Home = Annotated[
    str | None, typer.Option(metavar="DIR", help="Reuse the login in this HOME, in place of a fresh one.")
]
Launcher = Annotated[
    str | None, typer.Option(metavar="NAME", help="direct (default), or orq for `orq launch`.")
]
NoMcp = Annotated[bool, typer.Option("--no-mcp", help="With orq: leave out its MCP server.")]
NoSkills = Annotated[bool, typer.Option("--no-skills", help="With orq: leave out its skills.")]
NoFetchModels = Annotated[bool, typer.Option("--no-fetch-models", help="With orq: skip its model catalogue.")]


def agent_option(text: str) -> Any:
    return typer.Option("-a", "--agent", metavar="NAME", autocompletion=completion.agents, help=text)


def set_up(flags: dict[str, Any]) -> dict[str, Any]:
    """From a command's parameters, the run options that make its harness."""
    from runners.agents.options import split_arguments, split_tools

    as_given = ("harness", "agent_files", "permission_mode", "skills", "skill_nudge", "home", "launcher")
    switched_off = {name: False for name in ("mcp", "skills", "fetch_models") if flags[f"no_{name}"]}
    return {name: flags[name] for name in (*as_given, "allow_shell")} | {
        "system_prompt": text_or_file(flags["system_prompt"]),
        "allowed_tools": split_tools(flags["allowed_tools"]),
        "extra_args": split_arguments(flags["extra_args"]),
        "orq": switched_off or None,
    }


def text_or_file(given: str | None) -> str | None:
    from runners.textfiles import read_text, typed_path

    return read_text(typed_path(given[1:])).strip() if given and given.startswith("@") else given
