"""Adds to a data folder in which the demo has run.

It gets an experiment of `tasks` tasks with ten trials each, of which some have these `lengths` in steps,
and twelve suites of about `runs` experiments. 1,000 tasks and 40 runs make 100,000 trials.
"""

from collections.abc import Sequence

from django.db import connection, transaction

from benchmarks.peers import viewed
from benchmarks.stores import events, history, teamwork
from benchmarks.stores.history import Plan
from evalweb.experiments.models import Trial
from evalweb.traces.models import Trace


def grow(tasks: int, runs: int, lengths: Sequence[int]) -> None:
    with connection.cursor() as cursor:
        # A build that breaks off is thrown away, so it needs no journal.
        cursor.execute("PRAGMA journal_mode=OFF")
        cursor.execute("PRAGMA cache_size=-500000")
    with connection.constraint_checks_disabled(), transaction.atomic():
        _add(tasks, runs, lengths)


def _add(tasks: int, runs: int, lengths: Sequence[int]) -> None:
    like = Trial.objects.filter(task_name="fix-lost-cents", outcome="pass").earliest("pk")
    assert like.task
    trigger: dict[str, object] = {"trigger": {"skill": teamwork.SKILL, "should_load": True}}
    teams = [history.add_suite(f"team-{n}", 25, like=like.task) for n in range(9 if runs else 0)]
    prompts = history.add_suite("prompts", 25, like=like.task, settings=trigger)
    nightly = history.add_suite("nightly", 200, like=like.task)
    large = history.add_suite("large", tasks, like=like.task)
    plans = [
        *(Plan(suite, runs, k=5) for suite in [*teams, prompts]),
        Plan(like.task.suite, runs * 23 // 8, k=5),
        Plan(nightly, runs * 3 // 2, k=3, together=4),
        Plan(large, 1, k=viewed.TRIALS_A_TASK),
    ]
    originals = events.write_originals(max(1, 4 * runs))
    ran = history.add_experiments(plans, like=like.experiment)
    events.add_traces(ran, originals)
    history.add_trials(ran, like=like)
    passed = Trial.objects.filter(task__suite=large, outcome="pass").order_by("-pk")
    for trial, steps in zip(passed[: len(lengths)], lengths, strict=True):
        _lengthen(trial, steps)

    people = teamwork.add_people()
    teamwork.add_reviews(ran, people)
    teamwork.add_triage(people)
    teamwork.add_sessions([trace for traces in originals.values() for trace in traces], people)
    teamwork.add_skill_runs(prompts)
    teamwork.add_regrade(large.experiments.get())


def _lengthen(trial: Trial, steps: int) -> None:
    trial.trace = events.write(Trace.objects.create(agent="codex"), events.long_run(steps), trial.outcome)
    trial.save()
    trial.attempts.update(trace=trial.trace)
