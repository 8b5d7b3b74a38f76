"""What people leave beside the runs: reviews, triage, sessions, skill runs and a regrade."""

import random
from collections.abc import Sequence

from django.db.models import F

from benchmarks.stores.copying import copy, digest
from benchmarks.stores.history import Ran
from evalweb.accounts.models import User
from evalweb.accounts.tokens import owner
from evalweb.authoring.models import Session
from evalweb.catalog.models import Suite, Task
from evalweb.experiments.models import Attempt, Experiment, Judgement, Review
from evalweb.jobs.models import Batch
from evalweb.skills.models import SkillRun
from evalweb.traces.models import Trace
from evalweb.triage.models import Entry, Item, Notice, State
from evalweb.verifiers import regrading
from evalweb.verifiers.models import Inspection, Observation

SKILL = "release-notes"


def add_people() -> list[User]:
    return [owner(), *(User.objects.create(username=f"member{n}", role="member") for n in range(4))]


def add_reviews(ran: Sequence[Ran], people: Sequence[User]) -> None:
    """Of one trial in fifty, by up to three people and a judge."""
    draw = random.Random(5)
    reviewed = [each for each in ran[::50] if each.outcome != "error"]
    Review.objects.bulk_create(
        Review(
            trial_id=each.trial,
            by=person.username,
            scores=[{"criterion": "correctness", "score": draw.randint(1, 5)}],
            disposition=draw.choice(["accept", "accept", "revise", "reject"]),
        )
        for each in reviewed
        for person in draw.sample(people, draw.randint(1, 3))
    )
    attempts = Attempt.objects.filter(trial__in=Review.objects.values("trial")).values_list("pk", "outcome")
    copy(Judgement.objects.earliest("pk"), [{"attempt_id": pk, "outcome": said} for pk, said in attempts])


def add_triage(people: Sequence[User]) -> None:
    """One task in five has an item with ten comments, of which the owner is told."""
    draw, tasks = random.Random(6), list(Task.objects.filter(item=None).order_by("pk"))[1::5]
    states = [State.NEW, State.INVESTIGATING, State.ACCEPTED, State.RESOLVED]
    Item.objects.bulk_create(
        Item(task=t, state=draw.choice(states), owner=draw.choice(people)) for t in tasks
    )
    comments = Entry.objects.bulk_create(
        Entry(task=task, kind="comment", by=people[1].username, text=f"Seen **again**, {n}.", revision=1)
        for task in tasks
        for n in range(10)
    )
    Notice.objects.bulk_create(Notice(user=people[0], entry=entry) for entry in comments)


def add_sessions(traces: Sequence[Trace], people: Sequence[User]) -> None:
    Session.objects.bulk_create(
        Session(
            trace=trace,
            owner=people[0],
            agent=trace.agent,
            agent_session_id=trace.pk,
            first_prompt=trace.activity,
            edits=number % 4,
            tests_red=number % 3 == 0,
            started_at=trace.created_at,
            ended_at=trace.created_at,
        )
        for number, trace in enumerate(traces)
    )
    Trace.objects.filter(pk__in=[trace.pk for trace in traces[::2]]).update(private_to=people[0])


def add_skill_runs(suite: Suite) -> None:
    """Its experiments, two by two, compare versions of a skill."""
    runs = list(suite.experiments.order_by("pk"))
    SkillRun.objects.bulk_create(
        SkillRun(
            experiment=experiment,
            kind=SkillRun.Kind.TRIGGER,
            skill=SKILL,
            version=digest((number + 1) // 2),
            description="Writes release notes.",
            baseline=runs[number - 1] if number % 2 else None,
        )
        for number, experiment in enumerate(runs)
    )
    loaded = Attempt.objects.filter(trial__experiment__suite=suite, outcome="pass")
    loaded.update(loaded_skills=[SKILL])


def add_regrade(experiment: Experiment) -> None:
    """One that turns every hundredth trial into a failure."""
    regrade = Inspection.objects.create(
        kind=regrading.KIND, experiment=experiment, status="finished", batch=Batch.objects.create(limit=1)
    )
    attempts = Attempt.objects.filter(trial__experiment=experiment).select_related("trial").order_by("pk")
    observations = Observation.objects.bulk_create(
        Observation(
            inspection=regrade,
            attempt=attempt,
            version_id=attempt.trial.version_id,
            label=str(attempt.trial),
            status="done",
            params={"outcome": attempt.outcome, "code": attempt.code, "message": "", "kept": ""}
            | {"task": attempt.trial.task_id, "task_name": attempt.trial.task_name},
            result={"outcome": attempt.outcome if attempt.pk % 100 else "fail", "code": "", "message": ""},
        )
        for attempt in attempts
    )
    versions = {"old_version": F("current__digest"), "new_version": F("current__digest")}
    tasks = experiment.suite.tasks.order_by("name").values("id", "name", **versions)
    regrade.options = {"judge": None, "tasks": [{**task, "refused": ""} for task in tasks]}
    regrade.summary, regrade.finished_at = regrading.conclude(regrade, observations), regrade.created_at
    regrade.save()
