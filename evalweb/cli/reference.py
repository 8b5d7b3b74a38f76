"""Writes docs/cli.md from the commands themselves: `make docs`."""

import inspect
from collections.abc import Iterator
from typing import Any

import typer

from evalweb.cli import app
from evalweb.cli.overview import SECTIONS

_OPENING = """# Commands

Generated from the commands by `make docs`; `evalweb COMMAND --help` says the same.

- `--json` prints one JSON document on stdout and nothing else there. Progress and warnings go to stderr.
- `-y`, `--yes` answers every question with yes. Without a terminal, a command that would ask exits 2.
- An id may be cut short as long as it stays unique. `latest` is the newest.
- `evalweb --install-completion` sets up Tab in bash, zsh or fish, for suites, tasks and experiments too.

| Exit status | Meaning |
|---|---|
| 0 | Done |
| 1 | A quality gate failed |
| 2 | Bad usage or input |
| 3 | No verdict, because infrastructure failed |
| 130 | Interrupted |
"""
_EVERYWHERE = ("yes", "as_json")


def walk(command: Any, path: str) -> Iterator[tuple[str, Any]]:
    """A command and all below it, each with the words that call it."""
    yield path, command
    for name, below in getattr(command, "commands", {}).items():
        yield from walk(below, f"{path} {name}")


def reference() -> str:
    commands = typer.main.get_group(app).commands
    parts = [_OPENING]
    for title, names in SECTIONS.items():
        parts.append(f"## {title}\n")
        for name in names:
            parts += [
                _entry(*each) for each in walk(commands[name], name) if not hasattr(each[1], "commands")
            ]
    return "\n".join(parts)


def _entry(path: str, command: Any) -> str:
    context = command.context_class(command, info_name=path)
    lines = [f"### {path}", "", _as_text(inspect.cleandoc(command.help)), ""]
    lines += ["```sh", command.epilog.removeprefix("Example: "), "```", ""]
    rows = []
    for parameter in command.params:
        if parameter.name not in _EVERYWHERE and (record := parameter.get_help_record(context)):
            name = parameter.metavar if parameter.param_type_name == "argument" else record[0]
            rows.append([f"`{name}`", _as_text(" ".join(record[1].split()))])
    if rows:
        cells = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in rows)
        lines += ["| Takes | Meaning |", "|---|---|", *(f"| {row} |" for row in cells), ""]
    return "\n".join(lines)


def _as_text(help: str) -> str:
    """Outside code, Markdown would take `<` for a tag."""
    parts = help.split("`")
    return "`".join(part if at % 2 else part.replace("<", "&lt;") for at, part in enumerate(parts))


if __name__ == "__main__":
    print(reference(), end="")
