"""The `evalweb` command. Each command parses, calls a service and prints.

Django and the rest load inside the commands, so that `--help` stays instant.
"""

from typing import Annotated

import typer

from evalweb.cli import (
    audits,
    capture,
    comparing,
    crosschecks,
    diagnosing,
    diagnostics,
    garbage,
    harnesses,
    images,
    init,
    new,
    operation,
    people,
    push,
    results,
    runs,
    sessions,
    skills,
    tasks,
    traces,
    upkeep,
    validating,
)
from evalweb.cli.overview import Sections
from evalweb.core.version import __version__

app = typer.Typer(
    cls=Sections,
    help="Run real coding agents on your own tasks, watch them live, and replay every trial.",
    epilog="Example: evalweb demo",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for family in (
    init,
    new,
    sessions,
    runs,
    results,
    comparing,
    validating,
    crosschecks,
    audits,
    skills,
    diagnosing,
    tasks,
    operation,
    people,
    push,
    upkeep,
    diagnostics,
):
    app.add_typer(family.app)
app.add_typer(sessions.session_app, name="session")
app.add_typer(capture.app, name="capture")
app.add_typer(traces.app, name="trace")
app.add_typer(harnesses.app, name="harness")
app.add_typer(images.app, name="image")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"evalweb {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    garbage.loading()
    app(prog_name="evalweb")
