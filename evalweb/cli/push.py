"""Sending results to a team's server."""

from typing import TYPE_CHECKING, Annotated

import typer

from evalweb.cli import completion
from evalweb.cli.common import Json, Yes, command, print_json, say

if TYPE_CHECKING:
    from evalweb.experiments.models import Experiment
    from evalweb.pushing.sending import Pushed

app = typer.Typer()


@app.command(epilog="Example: evalweb push latest --server https://evals.example.com")
def push(
    references: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="EXPERIMENT",
            autocompletion=completion.experiments,
            help="Ids, the starts of ids, or `latest`. Default: all of the latest run.",
        ),
    ] = None,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="The team's server. Default: EVALWEB_SERVER.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Every experiment here that has ended, oldest first.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Upload experiments, with their tasks, traces and patches, to a team's server.

    The token is in EVALWEB_TOKEN. Pushing twice adds nothing, and an interrupted push can be repeated.
    Exits 2 when something is refused, and 3 when the server cannot be reached.
    """
    with command(as_json):
        from evalweb.pushing import sending
        from evalweb.pushing.client import Refused, Server

        pushed, refused, running = [], [], []
        with Server(server, tell=lambda said: say(said, style="dim")) as team:
            experiments = _chosen(references or [], everything)
            say(f"Pushing to {team.url} as {team.greet().user}…", style="dim")
            for experiment in experiments:
                if everything and experiment.active:
                    say(f"{experiment.pk} is still running, so it is left for later.", style="yellow")
                    running.append(experiment.pk)
                    continue
                try:
                    for done in sending.push(team, experiment):
                        tell_pushed(done)
                        pushed.append(done.model_dump())
                except Refused as error:
                    say(f"{experiment.pk} was not pushed. {error}", style="red")
                    refused.append({"id": experiment.pk, "error": str(error)})
        if as_json:
            print_json({"server": team.url, "experiments": pushed, "refused": refused, "running": running})
    raise typer.Exit(2 if refused else 0)


def tell_pushed(done: "Pushed") -> None:
    from evalweb.core.formats import count

    sent = f"{count(done.traces, 'trace')} and {count(done.blobs, 'file')}, {done.bytes / 1000:,.0f} kB"
    how = "is there already" if done.change == "unchanged" else f"{done.change} ({sent})"
    say(f"{done.id} {how}: {done.url}")
    for note in done.notes:
        say(f"  {note}", style="yellow")


def _chosen(references: list[str], everything: bool) -> "list[Experiment]":
    from evalweb.experiments import control
    from evalweb.experiments.models import Experiment
    from runners.failures import InputError

    if everything and references:
        raise InputError("Name experiments, or give --all, but not both.")
    if references:
        return list(dict.fromkeys(map(control.find_experiment, references)))
    latest = control.find_launch(None)
    return list(Experiment.objects.order_by("created_at", "pk")) if everything else latest
