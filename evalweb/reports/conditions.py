"""What an experiment really ran under, as its attempts recorded it. Any of it can move a pass rate."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel

from evalweb.core import formats
from evalweb.experiments.models import Attempt, Experiment, Trial
from evalweb.reports.remembering import Remembered

CLI_VERSION, MODEL, TASKS = "CLI version", "model", "tasks"


class Change(BaseModel):
    name: str
    before: str
    after: str


@dataclass(frozen=True)
class Conditions:
    facts: dict[str, str] = field(default_factory=dict)
    """Those that are known."""
    versions: dict[str, set[str | None]] = field(default_factory=lambda: defaultdict(set))
    """The digests of each task, by its name. None is that of an imported trial."""

    def changes_since(self, earlier: "Conditions") -> list[Change]:
        return [
            Change(name=name, before=earlier.facts[name], after=value)
            for name, value in self.facts.items()
            if earlier.facts.get(name, value) != value
        ]


def conditions_of(experiments: Sequence[Experiment]) -> dict[str, Conditions]:
    """By id, in a fixed number of queries."""
    recorded, found = _remembered_records(each.pk for each in experiments), {}
    for experiment in experiments:
        facts = {"agent": experiment.harness.agent} | recorded[experiment.pk].facts
        facts[MODEL] = facts.get(MODEL) or experiment.harness.model
        if not experiment.imported_from:
            facts["sandbox"] = experiment.sandbox
            facts["turn limit"] = str(experiment.max_turns or "none")
            facts["time limit"] = formats.duration(experiment.trial_timeout_s).replace(formats.DASH, "none")
        known = {name: value for name, value in facts.items() if value}
        found[experiment.pk] = Conditions(known, recorded[experiment.pk].versions.copy())
    return found


def _records(experiment_ids: list[str]) -> dict[str, Conditions]:
    """What the attempts and trials say."""
    seen: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    attempts = Attempt.objects.filter(trial__experiment__in=experiment_ids).order_by()
    columns = ("trial__experiment", "cli_version", "model", "route", "permissions")
    for experiment_id, version, model, route, permissions in attempts.values_list(*columns).distinct():
        # A route ends by naming its credential, which is no part of the way.
        told = {CLI_VERSION: version, MODEL: model, "gateway": route.rpartition(", with ")[0] or route}
        for name, value in (told | {"permissions": permissions}).items():
            seen[experiment_id][name] |= {value} - {""}
    found = {
        pk: Conditions({name: ", ".join(sorted(values)) for name, values in seen[pk].items()})
        for pk in experiment_ids
    }
    trials = Trial.objects.filter(experiment__in=experiment_ids).order_by()
    for pk, name, digest in trials.values_list("experiment", "task_name", "version__digest").distinct():
        found[pk].versions[name].add(digest)
    return found


_remembered_records = Remembered(_records)
