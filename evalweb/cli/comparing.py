"""Results for other people and programs: a comparison, and a report as a file."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from evalweb.cli import completion
from evalweb.cli.common import Json, Yes, command, console, plain, print_json, say

app = typer.Typer()


@app.command(epilog="Example: evalweb compare exp_01k2 latest --fail-on regression")
def compare(
    a: Annotated[
        str,
        typer.Argument(
            metavar="A",
            autocompletion=completion.experiments,
            help="The baseline: an id, or the start of one.",
        ),
    ],
    b: Annotated[
        str,
        typer.Argument(
            metavar="B",
            autocompletion=completion.experiments,
            help="The experiment to judge, such as `latest`.",
        ),
    ],
    fail_on: Annotated[
        Literal["regression", "broken"] | None,
        typer.Option(help="Exit 1 if B is worse; `broken` also if any task went from passing to failing."),
    ] = None,
    scope: Annotated[
        Literal["similar", "these"],
        typer.Option(help="A verdict on tasks like these, or on exactly these. Choose before you look."),
    ] = "similar",
    detect: Annotated[
        float, typer.Option(metavar="POINTS", min=0.1, max=100, help="The difference that is worth finding.")
    ] = 10,
    pair_changed: Annotated[
        bool, typer.Option("--pair-changed", help="Also pair tasks whose versions differ.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Say whether experiment B is better or worse than A, task by task.

    With --fail-on it exits 1 on a regression, and 3 when errors or an unfinished run leave no verdict.
    """
    with command(as_json):
        from evalweb.cli.comparison_report import print_comparison
        from evalweb.cli.report import RESULT_STYLES
        from evalweb.experiments.control import find_experiment
        from evalweb.reports import comparison
        from evalweb.reports.comparison_wording import comparison_gate
        from evalweb.reports.gate import exit_status
        from runners.failures import InputError

        if not detect > 0:
            raise InputError("--detect must be a number of percentage points, such as 10.")
        options = comparison.CompareOptions(scope=scope, detect=detect, pair_changed=pair_changed)
        found = comparison.compare(find_experiment(a), find_experiment(b), options)
        decided = comparison_gate(found, fail_on) if fail_on else None
        status = exit_status([decided.result]) if decided else 0
        if as_json:
            print_json(found.model_dump(mode="json") | {"exit_status": status})
        else:
            print_comparison(found, options, console())
        if decided:
            style = RESULT_STYLES.get(decided.result, "yellow")
            console(stderr=as_json).print(plain(f"\n{decided.reason}"), style=style)
    raise typer.Exit(status)


@app.command(epilog="Example: evalweb report latest --format junit -o results.xml")
def report(
    reference: Annotated[
        str,
        typer.Argument(
            metavar="EXPERIMENT",
            autocompletion=completion.experiments,
            help="An id, the start of one, or `latest`.",
        ),
    ] = "latest",
    kind: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="md|html|csv|json|junit|predictions",
            help="Default: by FILE's ending, else md.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Default: stdout.")
    ] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Write an experiment's report as a file. The HTML needs no server."""
    with command(as_json):
        from evalweb.experiments.control import find_experiment
        from evalweb.reports.formats import FORMATS, find_format, format_for
        from runners.failures import InputError
        from runners.textfiles import typed_path

        printing_json = as_json and not output
        chosen = (
            find_format(kind, output) if kind else FORMATS["json"] if printing_json else format_for(output)
        )
        if printing_json and chosen is not FORMATS["json"]:
            raise InputError(f"With --json, {chosen.label} needs a file. Add -o FILE.")
        experiment = find_experiment(reference)
        content = chosen.content(experiment)
        if output is None:
            sys.stdout.buffer.write(content)
            return
        try:
            typed_path(output).parent.mkdir(parents=True, exist_ok=True)
            typed_path(output).write_bytes(content)
        except OSError as error:
            raise InputError(f"{output} cannot be written ({error.strerror}). Name another file.") from None
        if as_json:
            print_json({"id": experiment.pk, "file": str(output)})
        else:
            say(f"Wrote {output}")
