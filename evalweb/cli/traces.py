"""Trajectories from other tools, and traces for them."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalweb.cli.common import Json, Yes, ask, command, console, plain, print_json, say

if TYPE_CHECKING:
    from evalweb.traces.models import Trace

app = typer.Typer(
    help="Import trajectories, and export or purge traces.",
    epilog="Example: evalweb trace import ~/.claude/projects",
    no_args_is_help=True,
)
TraceId = Annotated[
    str,
    typer.Argument(metavar="ID", help="A trace's, trial's or session's id, the start of one, or `latest`."),
]


@app.command("import", epilog="Example: evalweb trace import ~/.claude/projects jobs/2026-01-05__10-00-00")
def import_(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH", help="Files, folders or zips.", readable=False)
    ],
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Import ATIF, Harbor jobs, Inspect logs, SWE-agent runs, and agents' session files or saved output."""
    with command(as_json):
        from evalweb.cli.report import dashboard_link
        from evalweb.core.people import local_user
        from evalweb.experiments.importing import import_paths
        from evalweb.experiments.models import Experiment
        from evalweb.traces.models import Trace

        report = import_paths([(str(path), path) for path in paths], launcher=local_user())
        for problems, style in ((report.warnings, "yellow"), (report.errors, "red")):
            for problem in problems:
                say(f"{problem.file}: {problem.message}", style=style)
        if as_json:
            print_json(report.model_dump(mode="json"))
        else:
            for trace in report.lone_traces:
                counts = f"prompts {trace.user_messages}, calls {trace.tool_calls}"
                console().print(
                    plain(f"{trace.id}  {trace.change:9}  {trace.format}, {counts}  {trace.file}")
                )
            for run in report.experiments:
                console().print(
                    plain(f"{run.id}  {run.change:9}  {run.format}, trials {run.trials}  {run.file}")
                )
            if report.experiments:
                console().print(f"Results: {dashboard_link(Experiment(pk=report.experiments[-1].id))}")
            elif report.traces:
                console().print(f"Replay: {dashboard_link(Trace(pk=report.traces[-1].id))}")
    raise typer.Exit(2 if report.errors else 0)


@app.command(epilog="Example: evalweb trace export latest --format html -o bug.html")
def export(
    reference: TraceId,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Default: stdout.")
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option("--format", metavar="atif|html", help="Default: atif, or html for FILE.html."),
    ] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Write a trace as ATIF v1.8, or as one HTML page that needs no server."""
    with command(as_json):
        from evalweb.experiments import exporting
        from runners.failures import InputError

        kind = kind or ("html" if output and output.suffix.lower() == ".html" else "atif")
        if kind not in list(exporting.ExportFormat):
            raise InputError(f'There is no format "{kind}". Choose atif or html.')
        if as_json and kind == "html" and not output:
            raise InputError("With --json, HTML needs a file. Add -o FILE.")
        trace = _trace(reference)
        pieces = exporting.export(trace, exporting.ExportFormat(kind))
        if output is None:
            sys.stdout.buffer.writelines(pieces)
            return
        try:
            with output.open("wb") as file:
                file.writelines(pieces)
        except OSError as error:
            raise InputError(f"{output}: cannot be written ({error.strerror}).") from None
        if as_json:
            print_json({"id": trace.pk, "format": kind, "file": str(output)})
        else:
            say(f"Wrote {output}")


@app.command(epilog="Example: evalweb trace purge trc_01k2m")
def purge(reference: TraceId, yes: Yes = False, as_json: Json = False) -> None:
    """Delete a trace's steps for good. A trial keeps its result and its patch."""
    with command(as_json):
        purge_after_asking(_trace(reference), yes=yes, as_json=as_json)


def purge_after_asking(trace: "Trace", *, yes: bool, as_json: bool) -> None:
    from evalweb.core.formats import count
    from evalweb.traces import purging

    name = getattr(trace, "session", None) or trace.source.get("name") or trace.activity
    say(f"{trace.pk}  {trace.agent}, {count(trace.step_count, 'step')}  {name}")
    if not (yes or ask("Purge it? This cannot be undone.")):
        say("Nothing was purged.")
        raise typer.Exit(1)
    purging.purge(trace)
    if as_json:
        print_json({"id": trace.pk, "purged": True})
    else:
        say("Purged.")


def _trace(reference: str) -> "Trace":
    from evalweb.accounts.tokens import owner
    from evalweb.authoring.sessions import find_session
    from evalweb.core.ids import find
    from evalweb.experiments.models import Trial
    from evalweb.traces.privacy import find_trace
    from runners.failures import InputError

    if reference.startswith("ses_"):
        return find_session(reference).trace
    if not reference.startswith("trl_"):
        return find_trace(owner(), reference)
    if trace := find(Trial.objects.all(), reference).trace:
        return trace
    raise InputError("That trial has not started, so it has no trace.")
