from typing import TYPE_CHECKING, Annotated

import typer

from evalweb.cli import completion
from evalweb.cli.common import Json, Yes, command, console, plain, print_json

if TYPE_CHECKING:
    from rich.console import Console

    from evalweb.triage.diagnosis_facts import DiagnosisDocument, Finding

app = typer.Typer()

_LEADS = {"test": "Failed {}", "file": "Changed {}", "command": "Ran {}", "habit": "{}"}


@app.command(epilog="Example: evalweb diagnose add-neg --reruns 10")
def diagnose(
    task: Annotated[
        str,
        typer.Argument(
            metavar="TASK", autocompletion=completion.tasks, help="A name, SUITE/NAME, an id, or `latest`."
        ),
    ],
    reruns: Annotated[
        int, typer.Option(metavar="N", help="How often to verify each different patch again.")
    ] = 5,
    harness: Annotated[
        str | None, typer.Option(metavar="NAME", help="Look at this harness's trials only.")
    ] = None,
    sandbox: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            autocompletion=completion.sandboxes,
            help="bubblewrap, docker or local. Default: the trials'.",
        ),
    ] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Say why a task's trials disagree. It verifies the stored patches again, and calls no agent."""
    with command(as_json):
        from evalweb.catalog.harnesses import find_harness
        from evalweb.catalog.queries import find_task
        from evalweb.cli.inspecting import follow
        from evalweb.triage import diagnosis

        inspection = diagnosis.start_diagnosis(
            find_task(task),
            reruns=reruns,
            harness=find_harness(harness) if harness else None,
            sandbox=sandbox,
        )
        follow(inspection)
        document = diagnosis.document_of(inspection)
        if as_json:
            print_json(document.model_dump(mode="json"))
        print_diagnosis(document, console(stderr=as_json))
        raise typer.Exit(3 if diagnosis.could_not_verify(document) else 0)


def print_diagnosis(document: "DiagnosisDocument", out: "Console") -> None:
    from rich.table import Table

    from evalweb.core.formats import DASH, count

    tally = f"{document.passed} passed, {document.failed} failed, {count(document.errors, 'error')}"
    out.print(plain(f"\n{document.task}: {document.cause.value}  ({tally})"), style="bold")
    _print_finding(document, out)
    for finding in document.also:
        _print_finding(finding, out, "Also: ")
    unreplayable = [
        f"{count(len(each.trials), 'trial')} not replayable. {each.why}" for each in document.not_replayable
    ]
    for note in [*unreplayable, *document.notes]:
        out.print(plain(note), style="dim")
    if document.in_common:
        table = Table(
            "What failing trials have in common", "Failing", "Passing", "Fisher p", box=None, pad_edge=False
        )
        for lead in document.in_common:
            table.add_row(
                plain(_LEADS[lead.kind].format(lead.name)),
                f"{lead.failing}/{document.failed}",
                f"{lead.passing}/{document.passed}",
                DASH if lead.p is None else f"{lead.p:.2g}",
            )
        out.print()
        out.print(table)
    if (aligned := document.aligned) and aligned.rows:
        table = Table(
            "", f"Passing {aligned.passing.id}", f"Failing {aligned.failing.id}", box=None, pad_edge=False
        )
        for row in aligned.rows:
            sides = (row.passing, row.failing)
            cells = [
                plain(f"{deed.action} {deed.subject}".partition("\n")[0][:70]) if deed else ""
                for deed in sides
            ]
            table.add_row("≠" if row.changes_differ or None in sides else "", *cells)
        out.print()
        out.print(table)


def _print_finding(finding: "Finding", out: "Console", prefix: str = "") -> None:
    out.print(plain(f"{prefix}{finding.headline}"))
    for line in [*finding.evidence, *(f"Next: {step}" for step in finding.next)]:
        out.print(plain(f"  {line}"))
