"""`evalweb --help`: the commands by what they are for."""

from typing import Any

from typer.core import TyperGroup

SECTIONS = {
    "Start": ("demo", "doctor", "serve"),
    "Write tasks": ("init", "candidates", "new", "import", "export", "list", "session", "capture"),
    "Run them": ("run", "resume", "cancel", "trigger", "skill", "harness", "image", "bridge"),
    "Read results": ("show", "compare", "report", "diagnose", "trace"),
    "Check the verifier": ("validate", "crosscheck", "audit", "regrade"),
    "Share and keep": ("push", "worker", "invite", "token", "backup", "restore", "prune"),
}


class Sections(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands = {name: self.get_command(ctx, name) for name in self.list_commands(ctx)}
        width = max(map(len, commands))
        for title, names in SECTIONS.items():
            rows = [
                (name.ljust(width), command.get_short_help_str(200))
                for name in names
                if (command := commands.get(name))
            ]
            with formatter.section(title):
                formatter.write_dl(rows)
