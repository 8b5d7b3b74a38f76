"""The addresses that the benchmarks ask a grown store for: each page at its largest, and with its filters."""

import re
from collections.abc import Iterable
from datetime import timedelta
from urllib.parse import urlsplit

from django.db.models import Sum
from django.urls import resolve

from benchmarks.stores.teamwork import SKILL
from evalweb.catalog.models import Harness, Suite, Task
from evalweb.experiments.models import Experiment, Judgement, Snapshot, Trial, Verdict
from evalweb.traces.models import Trace
from evalweb.verifiers.models import Inspection
from tests.accounts.routes import ROUTES

LEFT_OUT = {
    "a file to download, whose time grows with its size": """
        /experiments/<experiment_id>/report/<format_name>/ /traces/<trace_id>/export.<kind>
        /tasks/<task_id>/edits/<edit_id>.patch /inspections/<inspection_id>/<observation_id>.patch
        /traces/<trace_id>/steps/<step>/images/<index>
    """,
    "for someone who is not signed in": "/sign-in/ /sign-in/oidc/ /sign-in/oidc/callback/ /join/<secret>/",
    "reads the agent's own files and the repository, not the store": "/sessions/<session_id>/new-task/",
}


def document() -> dict[str, object]:
    found: dict[str, object] = {
        "experiment": largest_experiment().get_absolute_url(),
        "longest": [trace.get_absolute_url() for trace in longest_traces()],
        "trials": Trial.objects.count(),
        "events": Trace.objects.aggregate(all=Sum("last_seq"))["all"],
    }
    if Experiment.objects.filter(suite__name="nightly").exists():
        check_complete(pages := every_page())
        found["pages"] = pages
    return found


def check_complete(addresses: Iterable[str]) -> None:
    """The table of routes is itself held complete by a test."""
    pages = {route for method, route in ROUTES if method == "GET" and not route.startswith("/api/")}
    asked = {"/" + re.sub(r"<\w+:", "<", resolve(urlsplit(each).path).route) for each in addresses}
    if missing := pages - asked - {route for routes in LEFT_OUT.values() for route in routes.split()}:
        raise SystemExit(f"Neither measured nor left out, in {__file__}: {', '.join(sorted(missing))}")


def largest_experiment() -> Experiment:
    return Experiment.objects.get(suite__name="large")


def longest_traces() -> list[Trace]:
    return list(Trace.objects.order_by("-step_count", "pk")[:2])


def every_page() -> list[str]:
    plain = """
        / /healthz /metrics /workers/ /account/ /people/ /runs/new/ /inbox/ /inbox/?page=999
        /traces/import/
        /harnesses/
        /experiments/ /experiments/?page=999 /experiments/?suite=nightly
        /experiments/?agent=codex&branch=main&note=run&status=finished
        /tasks/ /tasks/?page=999 /tasks/?name=job-01&tag=refactor&status=validated
        /triage/ /triage/?view=all&page=999 /triage/?kind=flaky&suite=nightly&sort=cost&q=job
        /reviews/ /reviews/?page=9999 /reviews/?blind=1 /reviews/?stage=second /reviews/?stage=disputed
        /reviews/?stage=done /reviews/agreement/ /sessions/ /sessions/?where=is:failed+edits>0
        /skills/
    """
    return [*plain.split(), *_experiments(), *_tasks(), *_traces(), *_searches()]


def _experiments() -> list[str]:
    large, nightly = largest_experiment(), Suite.objects.get(name="nightly")
    newer, older = nightly.experiments.order_by("-pk")[:2]
    demo = Experiment.objects.filter(suite__name="demo").latest("pk")
    skill_run = Experiment.objects.filter(skill_run__skill=SKILL).latest("pk")
    regrade = Inspection.objects.get(experiment=large)
    before, after = Harness.objects.exclude(agent="mock").order_by("pk")[:2]
    trial = large.trials.latest("pk")
    return f"""
        /experiments/{large.pk}/ /experiments/{large.pk}/?tasks=flaky&order=name&measure=tokens
        /experiments/{large.pk}/?trials=all&page=999 /experiments/{large.pk}/?trials=incorrect&sort=cost
        /experiments/{large.pk}/audit/ /experiments/{large.pk}/regrade/ /experiments/{demo.pk}/again/
        /experiments/{newer.pk}/ /matrices/{newer.matrix}/ /matrices/{newer.matrix}/?tasks=differing
        /experiments/compare/?a={older.pk}&b={newer.pk} /experiments/compare/?a={newer.pk}&b={large.pk}
        /suites/{nightly.pk}/ /suites/{nightly.pk}/?agent=codex&branch=main /suites/{large.suite_id}/
        /tasks/?suite={large.suite_id} /reviews/?suite={nightly.pk} /reviews/?experiment={large.pk}
        /reviews/{trial.pk}/ /reviews/{trial.pk}/?blind=1 /trials/{trial.pk}/
        /inspections/{regrade.pk}/ /inspections/{regrade.pk}/?trials=all&page=999
        /inspections/{regrade.pk}/progress/
        /harnesses/{before.pk}/ /harnesses/{large.harness_id}/experiments/
        /harness-diff/?before={before.pk}&after={after.pk}
        /skills/{SKILL}/ /skills/runs/{skill_run.pk}/
    """.split()


def _tasks() -> list[str]:
    """The demo's have the longest histories, and the only crosschecks, audits and diagnoses."""
    weak, flaky = (Task.objects.get(name=name).pk for name in ("fix-skipped-events", "fix-lost-cents"))
    nightly = Task.objects.filter(suite__name="nightly").order_by("name").values_list("pk", flat=True)[:50]
    inspections = Inspection.objects.filter(task__in=[weak, flaky]).order_by("pk")
    panels = "verifier/ verifier/audit/ verifier/crosscheck/ audit/ diff/ edit/ export/"
    return [
        *(f"/tasks/{weak}/{panel}" for panel in ["", *panels.split()]),
        *(f"/panels/tasks/{task}/history/" for task in (weak, nightly[0])),
        *(each.get_absolute_url() for each in {each.kind: each for each in inspections}.values()),
        *f"/tasks/{flaky}/diagnosis/ /triage/?task={flaky} /triage/{flaky}/more/".split(),
        "/panels/latest-trials/?" + "&".join(f"task={task}" for task in nightly),
    ]


def _traces() -> list[str]:
    long = longest_traces()[0].pk
    snapshot = Snapshot.objects.filter(attempt__trial__task_name="fix-lost-cents", number=1).earliest("pk")
    real, step = snapshot.attempt.trace, snapshot.step
    call = real.events.filter(kind="model_call").latest("seq").seq
    session = Trace.objects.filter(session__isnull=False).earliest("pk").pk
    parts = """
        ?step=5000 panels/ marks/ spending/ purge/ model-call/?step=99 steps/?first=41
        find/?find=case_00042 find/?only=commands steps/2/output/ steps/2/output.txt
    """
    return [
        *(f"/traces/{long}/{part}" for part in ["", *parts.split(), f"compare/{real.pk}/"]),
        *(f"/traces/{real.pk}/{part}" for part in ["", "patch", "spending/", f"requests/{call}.txt"]),
        *(f"/traces/{real.pk}/steps/{step}/{part}/" for part in ["workspace", "rerun"]),
        *f"/traces/{session}/ /panels/traces/{session}/session/ /panels/traces/{long}/comments/".split(),
        f"/verdicts/{Verdict.objects.earliest('pk').pk}/output.txt",
        f"/judgements/{Judgement.objects.earliest('pk').pk}.txt",
    ]


def _searches() -> list[str]:
    """w1 is in most steps, w100 in one of fifty, w1000 in one of five hundred, and `nowhere` in none."""
    day = (Trial.objects.earliest("pk").finished_at or largest_experiment().created_at).date()
    month = f"since={day + timedelta(30)}&until={day + timedelta(60)}"
    queries = f"""
        page=1 page=9999 agent=codex outcome=fail outcome=cancelled outcome=running tool=shell tool=nowhere
        {month} q=w1 q=w1&page=20 q=w100 q=w1000 q=w5000 q=case_00042 q=nowhere q=w100+w200 q="pytest+q+w1"
        q=w1&agent=codex&outcome=error q=w100&tool=edit q=w1&{month}
    """
    return [f"/traces/?{query}" for query in queries.split()]
