"""Looking at runs, and calling them off."""

from typing import Annotated

import typer

from evalweb.cli import completion
from evalweb.cli.common import ExperimentId, Json, Yes, command, console, print_json, say

app = typer.Typer()


@app.command(epilog="Example: evalweb show latest --json")
def show(
    reference: Annotated[
        str,
        typer.Argument(
            metavar="ID",
            autocompletion=completion.experiments,
            help="An experiment's or trial's id, the start of one, or `latest`.",
        ),
    ] = "latest",
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Print an experiment's report, or a trial's attempts; with --json, all its evidence."""
    with command(as_json):
        from evalweb.cli.report import print_report, print_trial
        from evalweb.experiments.control import find_experiment
        from evalweb.experiments.trial_evidence import TrialWithEvidence, find_trial
        from evalweb.reports.documents import document

        if reference.startswith("trl_"):
            trial = find_trial(reference)
            if as_json:
                print_json(TrialWithEvidence.from_orm(trial).model_dump(mode="json"))
            else:
                print_trial(trial, console())
        elif as_json:
            print_json(document(find_experiment(reference)).model_dump(mode="json"))
        else:
            print_report(find_experiment(reference), console())


@app.command(epilog="Example: evalweb cancel latest")
def cancel(reference: ExperimentId = None, yes: Yes = False, as_json: Json = False) -> None:
    """Stop a run, wherever it was started. Its finished trials are kept."""
    with command(as_json):
        from evalweb.experiments import control, waiting
        from evalweb.reports.documents import document

        found = control.find_launch(reference)
        experiments = [each for each in found if each.status != "finished"] or found
        for experiment in experiments:
            control.cancel(experiment)
        waiting.until_ended(experiments, timeout_s=15)
        for experiment in experiments:
            state = (
                "told to stop, but its trials have not ended yet" if experiment.active else experiment.status
            )
            say(f"{experiment.pk} is {state}.")
        if as_json:
            print_json(document(experiments[-1]).model_dump(mode="json"))
