"""Permissions for Claude Code, and for the CLIs that have its tool names and flags."""

from runners.agents.turn import Permissions, Turn

# A mode or a path approves these inside the workspace; a bare rule would approve them everywhere.
_EDITING = ("Edit", "MultiEdit", "Write", "NotebookEdit")


def mode_and_tools(turn: Turn, *, editing: str, unattended: str) -> list[str]:
    """The flags `--permission-mode` and `--tools`, given the CLI's own names for two modes."""
    return [*mode_flag(turn, editing=editing, unattended=unattended), *tools_flag(turn)]


def mode_flag(turn: Turn, *, editing: str, unattended: str) -> list[str]:
    by_level = {Permissions.DEFAULT: None, Permissions.UNATTENDED: unattended}
    mode = turn.options.permission_mode or by_level.get(turn.permissions, editing)
    return ["--permission-mode", mode] if mode else []


def tools_flag(turn: Turn) -> list[str]:
    """`Bash(git *)` offers Bash, and approves only that use of it."""
    if (tools := turn.options.allowed_tools) is None:
        return []
    return ["--tools", ",".join(dict.fromkeys(tool.partition("(")[0] for tool in tools))]


def is_confined(turn: Turn) -> bool:
    """Whether it is up to us to keep its edits in the workspace."""
    return not turn.options.permission_mode and turn.permissions in (Permissions.EDIT, Permissions.SHELL)


def approved_tools(turn: Turn) -> list[str]:
    """The rules for what it may use without asking."""
    tools = turn.options.allowed_tools
    if not is_confined(turn):
        return tools or []
    withheld = _EDITING if turn.permissions is Permissions.SHELL else (*_EDITING, "Bash")
    wanted = ["Read", "Skill", "Bash"] if tools is None else tools
    return [tool for tool in wanted if not tool.startswith(withheld)]
