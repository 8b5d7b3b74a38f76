"""Checking a verifier against a judge."""

from typing import TYPE_CHECKING, Annotated

import typer

from evalweb.cli import completion, judge_flag
from evalweb.cli.common import Json, Sandbox, Yes, ask, command, console, plain, print_json, say

if TYPE_CHECKING:
    from evalweb.verifiers.crosscheck_documents import CrosscheckDocument
    from evalweb.verifiers.models import Observation

app = typer.Typer()


@app.command(epilog="Example: evalweb crosscheck fix-rounding --judge claude-code --max 10")
def crosscheck(
    task: Annotated[
        str,
        typer.Argument(metavar="TASK", autocompletion=completion.tasks, help="A name, SUITE/NAME, or an id."),
    ],
    experiment: Annotated[
        str | None, typer.Option(metavar="ID", help="Only its solutions. Default: those of every stored run.")
    ] = None,
    most: Annotated[int, typer.Option("--max", metavar="N", help="Stored solutions to review.")] = 5,
    judge: judge_flag.Judge = None,
    solver: Annotated[
        str | None,
        typer.Option(metavar="BUNDLE", help="First solve the task with this harness, and review that too."),
    ] = None,
    sandbox: Sandbox = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Have a judge review a task's stored passes and fails, blind, and show where it and the verifier differ.

    One model call a solution. Exits 3 when the judge gave no verdict at all.
    """
    with command(as_json):
        from evalweb.catalog.queries import find_task
        from evalweb.cli import confirming, inspecting
        from evalweb.core.formats import count
        from evalweb.experiments import launch
        from evalweb.experiments.control import find_experiment
        from evalweb.verifiers.crosscheck_documents import crosscheck_document
        from evalweb.verifiers.crosschecking import plan_crosscheck, start_crosscheck
        from runners.failures import InputError

        within = find_experiment(experiment) if experiment else None
        planned = plan_crosscheck(
            find_task(task),
            judge_flag.settings_from(judge, sandbox),
            experiment=within,
            most=most,
            solver=solver,
            sandbox=sandbox,
        )
        say(f"{planned.task}: {count(planned.calls, 'solution')}, judged by {planned.judge_description}")
        if planned.solver:
            confirming.describe([planned.solver], launch.check([planned.solver]))
            if not (yes or ask("Run the solver once?")):
                raise InputError("Nothing was run.")
        inspection = start_crosscheck(planned)
        inspecting.follow(inspection, _both_verdicts)
        document = crosscheck_document(inspection)
        if as_json:
            print_json(document.model_dump(mode="json"))
        _print(document, as_json=as_json)
    raise typer.Exit(0 if document.judged else 3)


def _both_verdicts(observation: "Observation") -> str:
    if observation.state not in ("pass", "fail"):
        return "no verdict"
    return f"verifier {observation.result['verifier']}, judge {observation.state}"


def _print(document: "CrosscheckDocument", *, as_json: bool) -> None:
    from evalweb.cli.report import dashboard_link
    from evalweb.core import formats

    out = console(stderr=as_json)
    out.print(f"\n{'':15}{'judge pass':>12}{'judge fail':>12}", style="dim")
    for verdict, (passed, failed) in zip(("pass", "fail"), document.table, strict=True):
        out.print(f"{f'verifier {verdict}':15}{passed:12}{failed:12}")
    kappa = formats.DASH if document.kappa is None else f"{document.kappa:.2f}"
    cost = formats.dollars(document.usage.cost_usd if document.usage else None)
    spent = "The judge is scripted: no model was asked." if document.scripted else f"Cost {cost}."
    solutions = formats.count(document.judged, "solution")
    out.print(f"\nAgreement {formats.percent(document.agreement)}, κ {kappa}, on {solutions}. {spent}")
    for each in document.solutions:
        if not each.judge:
            out.print(plain(f"\n{each.trial or 'The solver'}: no verdict. {each.problem}"), style="yellow")
        elif each.judge != each.verifier:
            out.print(f"\n{each.trial}: verifier {each.verifier}, judge {each.judge}", style="bold")
            out.print(plain(each.reasons or ""))
    out.print(f"\nThe patches, and who was right: {dashboard_link(document.url)}", style="dim")
