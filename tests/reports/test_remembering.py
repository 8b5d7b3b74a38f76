"""What pages keep between requests. Nothing is kept inside a transaction, so these tests commit."""

import pytest
from django.db import connection, transaction
from django.db.models import F
from django.test.utils import CaptureQueriesContext

from evalweb.catalog.models import Task
from evalweb.experiments import control, transitions
from evalweb.experiments.models import Attempt, Experiment, Intervention, Review, Trial
from evalweb.reports import columns, remembering
from evalweb.reports.classes import by_class
from evalweb.reports.conditions import conditions_of
from evalweb.reports.summary import summarize
from evalweb.triage import flakiness
from tests.support.factories import make_experiment

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.slow]


@pytest.fixture(autouse=True)
def keep_small_experiments(monkeypatch):
    monkeypatch.setattr(remembering, "FEWEST_TRIALS", 1)


def figures(experiment):
    experiment = Experiment.objects.get(pk=experiment.pk)
    groups = {task: [vars(each) for each in found] for task, found in flakiness.groups_by_task().items()}
    return (
        summarize(experiment).tasks,
        by_class(experiment),
        conditions_of([experiment]),
        columns.figures(experiment, {"a", "b"}),
        groups,
    )


def end_a_trial(experiment, outcome, **which):
    with transitions.changing(experiment.batch_id) as current:
        trial = current.trials.get(**which)
        trial.status, trial.outcome, trial.finished_at = "finished", outcome, current.created_at
        transitions.save_trial(current, trial)


def test_kept_figures_follow_every_kind_of_change():
    experiment = make_experiment({"a": "PFE", "b": "PP"})
    other = make_experiment({"a": "PR.", "c": "FF"})
    one = experiment.trials.get(task_name="b", number=1)

    def run_goes_on():
        # As a run whose other jobs are still waiting.
        Experiment.objects.filter(pk=other.pk).update(revision=1)
        other.trials.filter(outcome="", number=2).update(
            outcome="fail", finished_at=one.finished_at, revision=1
        )

    def import_breaks_off():
        Trial.objects.filter(pk=one.pk).update(output_tokens=F("output_tokens") + 1, revision=99)

    changes = [
        lambda: end_a_trial(experiment, "pass", task_name="a", number=3),
        run_goes_on,
        lambda: Task.objects.filter(name="a").update(work_class="refactor"),
        lambda: Review.objects.create(trial=one, by="member", disposition="reject"),
        lambda: Intervention.objects.create(trial=one, kind="override", outcome="fail"),
        lambda: control.set_archived(experiment, True),
        lambda: control.set_archived(experiment, False),
        lambda: make_experiment({"b": "FF"}),
        import_breaks_off,
        import_breaks_off,
    ]
    for number, change in enumerate(changes):
        before = figures(experiment)
        change()
        with transaction.atomic():
            afresh = figures(experiment)
        assert figures(experiment) == afresh != before, number


def test_an_ended_experiment_is_read_once_and_a_running_one_every_time():
    ended, running = make_experiment({"a": "PF"}), make_experiment({"a": "PR"})
    first = figures(ended), conditions_of([running])
    Attempt.objects.filter(trial__experiment=running).update(cli_version="2.0")

    with CaptureQueriesContext(connection) as queries:
        assert figures(ended) == first[0]
    assert not [each for each in queries if "SUM(" in each["sql"] or "experiments_attempt" in each["sql"]]
    assert conditions_of([running])[running.pk].facts["CLI version"] == "2.0"


def test_what_was_undone_or_least_used_is_not_kept(monkeypatch):
    monkeypatch.setattr(remembering, "MOST_TRIALS", 4)
    a, b, c = (make_experiment({"a": "PF"}).pk for _ in range(3))
    asked = []
    remembered = remembering.Remembered(lambda ids: asked.extend(ids) or dict.fromkeys(ids))
    with transaction.atomic():
        remembered([a])
    for ids in ([a, b], [a], [c], [a, b]):
        remembered(ids)
    assert asked == [a, a, b, c, b]
