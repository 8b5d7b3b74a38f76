"""What a run elsewhere asks the team's server before it starts."""

from pydantic import BaseModel

from evalweb.catalog.models import Quarantine, Suite
from evalweb.experiments.models import Experiment
from evalweb.pushing.documents import Baseline, Quarantined, Standing
from evalweb.reports.summary import summarize
from evalweb.reports.trend import TrendFilter
from evalweb.triage.flakiness import GRADED
from runners.config import environment


class Subject(BaseModel):
    project: str
    suite: str
    agent: str = ""
    model: str = ""


def main_branches() -> list[str]:
    return environment().get("EVALWEB_MAIN_BRANCH", "main,master").replace(",", " ").split()


def standing_of(subject: Subject) -> Standing:
    if not (suite := Suite.objects.filter(project__name=subject.project, name=subject.suite).first()):
        return Standing(quarantines={}, baseline=None)
    in_force = Quarantine.in_force(suite.pk)
    quarantines = {
        name: Quarantined(reason=reason, until=str(until))
        for name, reason, until in in_force.order_by("task__name").values_list(
            "task__name", "reason", "until"
        )
    }
    last = _last_result(suite, subject)
    baseline = last and Baseline(
        id=last.pk,
        branch=last.branch,
        commit=last.commit,
        created_at=last.created_at,
        pass_at_1=summarize(last).rate.mean,
    )
    return Standing(quarantines=quarantines, baseline=baseline)


def _last_result(suite: Suite, subject: Subject) -> Experiment | None:
    """Of the same agent and, if there is one, the same model. A change of harness is often what is tested."""
    for alike in ({"harness__model": subject.model}, {}):
        found: list[Experiment] = []
        for branch in main_branches():
            results = TrendFilter(agent=subject.agent, branch=branch).results(suite).filter(**alike)
            found += results.filter(trials__outcome__in=GRADED).order_by("-created_at", "-pk")[:1]
        if found:
            return max(found, key=lambda each: each.created_at)
    return None
