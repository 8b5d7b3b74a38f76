"""Opens and reopens items as trials finish. Most trials cost it one query."""

from django.db.models import Count, Max, Q

from evalweb.core import formats
from evalweb.core.statements import Select
from evalweb.experiments.models import Experiment, Trial
from evalweb.triage.flakiness import FEWEST_TO_BE_BROKEN, GRADED, counted_trials
from evalweb.triage.items import open_item
from evalweb.triage.models import Item, State
from runners.failures import Outcome

_ITEM = Select(lambda task_id: Item.objects.filter(task=task_id))
_A_FAILURE = Select(lambda version_id: Trial.objects.filter(version=version_id, outcome=Outcome.FAIL)[:1])


def on_trial_finished(trial: Trial, experiment: Experiment) -> None:
    if not trial.task_id or trial.outcome not in GRADED:
        return
    item = _ITEM.first(trial.task_id)
    state, since = (item.state, item.since) if item else (State.UNOPENED, None)
    regression = experiment.purpose == "regression"
    if state != State.RESOLVED and not (state == State.UNOPENED and regression):
        return
    if trial.outcome == Outcome.PASS and trial.version_id and not _A_FAILURE.count(trial.version_id):
        return
    # A run that was launched before the item was resolved does not have the fix, however late it fails.
    failed = Q(outcome=Outcome.FAIL) & (Q(experiment__created_at__gt=since) if since else Q())
    alike = counted_trials().filter(version=trial.version_id, experiment__harness=experiment.harness_id)
    seen = alike.aggregate(
        passed=Count("pk", filter=Q(outcome=Outcome.PASS)),
        failed=Count("pk", filter=failed),
        last=Max("experiment__created_at", filter=failed),
    )
    failures = formats.count(seen["failed"], "trial") + (" since it was resolved" if since else "")
    if seen["failed"] and seen["passed"]:
        why = f"It failed {failures}, and has passed {seen['passed']:,} with the same version and harness."
    elif regression and seen["failed"] >= FEWEST_TO_BE_BROKEN:
        why = f"It failed {failures}, and has passed none with this version and harness."
    else:
        return
    assert trial.task
    open_item(trial.task, why, seen_at=seen["last"])
