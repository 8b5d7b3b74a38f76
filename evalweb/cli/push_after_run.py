"""`run --server`: asks the team's server before the run, and pushes to it afterwards."""

import logging
from collections.abc import Sequence
from pathlib import Path

from evalweb.cli.common import say
from evalweb.cli.push import tell_pushed
from evalweb.core.faults import log_fault
from evalweb.experiments.models import Experiment
from evalweb.experiments.planning import Plan
from evalweb.pushing import sending, team
from evalweb.pushing.client import Server
from evalweb.pushing.documents import Baseline, Standing
from evalweb.reports.markdown import append_text, escaped
from runners.failures import InputError

logger = logging.getLogger(__name__)


class TeamRun:
    """Making one shows that the server is there and takes the token, before anything is spent."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._standings: list[Standing] = []
        with self._connect() as server:
            say(f"Results will go to {server.url}, as {server.greet().user}.", style="dim")

    def read(self, plans: Sequence[Plan]) -> None:
        with self._connect() as server:
            self._standings = [team.standing_for(server, plan) for plan in plans]
        for plan, standing in zip(plans, self._standings, strict=True):
            say(f"{plan.suite.name}: {team.in_words(standing.baseline)}")
            for name, terms in standing.quarantines.items():
                say(f"  {name} is quarantined until {terms.until}: {terms.reason}")

    def launched(self, experiments: Sequence[Experiment]) -> None:
        team.apply_quarantines(experiments, self._standings)

    def push(self, experiments: Sequence[Experiment], summary: Path | None, *, interrupted: bool) -> None:
        """The gate has spoken by now, and nothing that goes wrong here may take its place."""
        for experiment, standing in zip(experiments, self._standings, strict=True):
            said = [f"#### {escaped(str(experiment))} on the team's server"]
            try:
                if interrupted:
                    raise KeyboardInterrupt
                said += self._push(experiment, standing.baseline)
            except (Exception, KeyboardInterrupt) as error:
                interrupted = interrupted or isinstance(error, KeyboardInterrupt)
                if not isinstance(error, InputError | OSError | KeyboardInterrupt):
                    log_fault(logger, "The push failed")
                why = "It was interrupted." if interrupted else str(error)
                again = f"evalweb push {experiment.pk} --server {self._url}"
                say(f"{experiment.pk} was NOT pushed. {why}\nIt is kept here. Push it: {again}", style="red")
                said.append(f"**Not pushed.** {escaped(why)} To push it: `{again}`")
                said.append(escaped(team.in_words(standing.baseline)))
            if summary:
                append_text(summary, said)

    def _push(self, experiment: Experiment, baseline: Baseline | None) -> list[str]:
        with self._connect() as server:
            *_, done = sending.push(server, experiment)
            tell_pushed(done)
            links, sentences = [f"[Open in the dashboard]({done.url})"], [team.in_words(baseline)]
            if baseline:
                try:
                    compared = team.against_main(server, baseline, experiment)
                    links.append(f"[Compare with {escaped(baseline.branch)}]({compared.url})")
                    sentences += compared.sentences
                except InputError as error:
                    sentences.append(f"The two could not be compared. {error}")
        say(" ".join(sentences))
        return [" · ".join(links), *map(escaped, [" ".join(sentences), *done.notes])]

    def _connect(self) -> Server:
        server = Server(self._url, tell=lambda said: say(said, style="dim"))
        self._url = server.url
        return server
