"""A run that answers to a team's server: it takes the quarantines, and is set against the main branch."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from evalweb.core import formats
from evalweb.experiments import transitions
from evalweb.experiments.models import Experiment
from evalweb.experiments.planning import Plan
from evalweb.pushing.client import Server
from evalweb.pushing.documents import Baseline, Standing
from evalweb.reports.comparison import Comparison


@dataclass(frozen=True)
class AgainstMain:
    sentences: list[str]
    url: str


def standing_for(server: Server, plan: Plan) -> Standing:
    """With only the quarantines of tasks that will run."""
    subject = {"project": plan.suite.project.name, "suite": plan.suite.name}
    standing = server.get("/push/standing", Standing, **subject, agent=plan.agent, model=plan.model)
    names = {task.name for task in plan.tasks}
    standing.quarantines = {name: terms for name, terms in standing.quarantines.items() if name in names}
    return standing


def apply_quarantines(experiments: Sequence[Experiment], standings: Sequence[Standing]) -> None:
    """Beside those of this store. They are kept with the experiment, so every later report agrees."""
    for experiment, standing in zip(experiments, standings, strict=True):
        if standing.quarantines:
            with transitions.changing(experiment.batch_id) as current:
                current.quarantined |= standing.model_dump()["quarantines"]
            experiment.quarantined = current.quarantined


def in_words(baseline: Baseline | None) -> str:
    if not baseline:
        return "The server has no result of the main branch with this agent to compare with yet."
    commit = f" at {baseline.commit[:7]}" if baseline.commit else ""
    rate = formats.percent(baseline.pass_at_1)
    return f"The last result of {baseline.branch}{commit} has pass@1 {rate} ({baseline.created_at:%Y-%m-%d})."


def against_main(server: Server, baseline: Baseline, experiment: Experiment) -> AgainstMain:
    """Once the experiment has been pushed."""
    found = server.get(f"/experiments/{baseline.id}/compare/{experiment.pk}", Comparison)
    left_out = [f"{task.name} ({task.left_out})" for task in found.not_paired]
    listed = {"Broken": found.broken, "Fixed": found.fixed, "Not compared": left_out}
    sentences = [f"With that as A and this run as B: {found.verdict.reading}"]
    sentences += [f"{what}: {formats.some_of(names)}." for what, names in listed.items() if names]
    query = urlencode({"a": baseline.id, "b": experiment.pk})
    return AgainstMain(sentences, f"{server.url}/experiments/compare/?{query}")
