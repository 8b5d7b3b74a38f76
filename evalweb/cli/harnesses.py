"""Saving an agent's set-up under a name, and looking at stored ones."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalweb.cli import agent_flags as flags
from evalweb.cli.common import Json, Yes, command, console, plain, print_json, say

if TYPE_CHECKING:
    from evalweb.catalog.harness_documents import HarnessDifference
    from evalweb.catalog.models import Harness

app = typer.Typer(
    help="Save, list and compare agent set-ups.",
    epilog="Example: evalweb harness save baseline --agent claude-code --model sonnet",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}


@app.command(epilog="Example: evalweb harness save baseline --agent claude-code --model sonnet")
def save(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name in use moves; its old harness stays.")],
    suite: Annotated[
        str | None, typer.Option(metavar="NAME", help="Start from this suite's agent settings.")
    ] = None,
    agent: Annotated[str | None, flags.agent_option("Default: claude-code.")] = None,
    model: flags.Model = None,
    harness: flags.Harness = None,
    agent_files: flags.AgentFiles = None,
    system_prompt: flags.SystemPrompt = None,
    permission_mode: flags.PermissionMode = None,
    allowed_tools: flags.AllowedTools = None,
    extra_args: flags.ExtraArgs = None,
    skills: flags.Skills = None,
    skill_nudge: flags.SkillNudge = None,
    home: flags.Home = None,
    launcher: flags.Launcher = None,
    no_mcp: flags.NoMcp = False,
    no_skills: flags.NoSkills = False,
    no_fetch_models: flags.NoFetchModels = False,
    allow_shell: flags.AllowShell = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Freeze an agent, its model, its flags and this project's agent files, for `run --harness NAME`."""
    with command(as_json):
        from evalweb.catalog import harnesses
        from evalweb.catalog.harness_documents import document, files_in_words
        from evalweb.catalog.queries import find_suites
        from evalweb.catalog.specs import SuiteSpec
        from evalweb.experiments.bundling import bundle_one
        from evalweb.experiments.options import RunOptions

        harnesses.check_name(name)
        options = RunOptions.checked(agent=agent, model=model, **flags.set_up(locals()))
        found = find_suites(suite)[0] if suite else None
        draft, warnings = bundle_one(
            found.spec if found else SuiteSpec(), Path(found.folder if found else "").absolute(), options
        )
        before = harnesses.name_harness(draft, name)
        for warning in warnings:
            say(f"warning: {warning}", style="yellow")
        if before and before != draft.pk:
            say(f"The name has moved. See what changed: evalweb harness show {before[:7]} {name}")
        if as_json:
            print_json(document(harnesses.find_harness(name)).model_dump(mode="json"))
        else:
            console().print(plain(f"{name} is {draft}: {draft.agent}, with {files_in_words(draft)}"))


@app.command("list", epilog="Example: evalweb harness list --json")
def list_harnesses(yes: Yes = False, as_json: Json = False) -> None:
    """List the stored harnesses: the named ones, then those that runs froze."""
    with command(as_json):
        from evalweb.catalog.harness_documents import headline
        from evalweb.catalog.harnesses import all_harnesses
        from evalweb.cli.report import print_table, table

        found = [headline(harness) for harness in all_harnesses()]
        if as_json:
            print_json({"harnesses": [each.model_dump(mode="json") for each in found]})
        elif not found:
            say("There is no harness yet. Every run stores one, and `evalweb harness save NAME` names one.")
        else:
            rows = table("digest", "name", "agent", "model", "files", "experiments", "made")
            for each in found:
                files = "–" if each.agent_files is None else len(each.agent_files)
                cells = (each.digest[:7], ", ".join(each.names), each.agent, each.model or "–", files)
                rows.add_row(
                    *(plain(str(cell)) for cell in (*cells, each.experiments, each.created_at.date()))
                )
            print_table(rows, console())


@app.command(epilog="Example: evalweb harness show baseline terse")
def show(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name, or the start of a digest.")],
    other: Annotated[
        str | None, typer.Argument(metavar="OTHER", help="Show what differs in this one.")
    ] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Print a harness's settings and files, or what differs between two."""
    with command(as_json):
        from evalweb.catalog.harness_documents import difference, document
        from evalweb.catalog.harnesses import find_harness

        harness = find_harness(name)
        differing = None if other is None else difference(harness, find_harness(other))
        if as_json:
            print_json((differing or document(harness)).model_dump(mode="json"))
        elif differing:
            _print_difference(differing, name, str(other))
        else:
            _print_harness(harness)


def _print_harness(harness: "Harness") -> None:
    from evalweb.catalog.harness_documents import settings_of
    from evalweb.catalog.harness_files import read_files
    from evalweb.cli.report import dashboard_link, print_table, table

    out, rows = console(), table("", "")
    rows.add_row("digest", harness.pk)
    for setting, value in settings_of(harness).items():
        rows.add_row(setting, plain(value))
    for path, file in read_files(harness).items():
        rows.add_row("", plain(f"{path} ({len(file.content):,} bytes)"))
    out.print(harness.label, style="bold")
    print_table(rows, out)
    out.print(f"\nIts files and experiments: {dashboard_link(harness)}")


def _print_difference(difference: "HarnessDifference", name: str, other: str) -> None:
    from evalweb.cli.report import print_table, table

    out, rows = console(), table("setting", name, other)
    for pair in difference.settings:
        if pair.differs:
            rows.add_row(pair.name, plain(pair.before or "–"), plain(pair.after or "–"))
    if rows.row_count:
        print_table(rows, out)
    else:
        out.print("The settings are the same." if difference.files else "Nothing differs.")
    for file in difference.files:
        out.print(plain(f"\n{file.path}: {file.change}" + (file.note and f" ({file.note})")), style="bold")
        for line in file.diff.splitlines():
            out.print(plain(line), style=_DIFF_STYLES.get(line[:1]))
