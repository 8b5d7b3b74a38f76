"""What the board lists, and what people can do there."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from evalweb.catalog.models import Quarantine, Task
from evalweb.experiments.control import set_archived
from evalweb.experiments.models import Attempt, Rerun, Trial
from evalweb.triage.items import record_diagnosis
from evalweb.triage.models import Entry
from tests.support.factories import (
    make_experiment,
    make_task,
    make_trace,
    make_trial,
    make_user,
    signed_in_client,
)
from tests.traces.samples import said

pytestmark = [pytest.mark.django_db, pytest.mark.slow]

ITEMS = "/api/v1/triage/items"


class Person:
    def __init__(self, name, **options):
        self.client = signed_in_client(make_user(name, **options))

    def get(self, path):
        return self.client.get(path).json()

    def names(self, query=""):
        return [item["name"] for item in self.get(f"{ITEMS}?{query}")["items"]]

    def change(self, task, **fields):
        return self.client.patch(f"{ITEMS}/{task.pk}" if task else ITEMS, fields, "application/json")

    def post(self, path, **fields):
        return self.client.post(path, fields, "application/json")

    def inbox(self):
        return [
            each["entry"]["text"] or each["entry"]["new"]
            for each in self.get("/api/v1/inbox?unread=1")["items"]
        ]


@pytest.fixture
def first():
    return Person("first")


@pytest.fixture
def second():
    return Person("second")


@pytest.fixture
def task():
    make_experiment({"wobbly": "PFP"})
    return Task.objects.get()


def deeds(task):
    return [str(entry) for entry in task.entries.all()]


def test_only_trials_of_one_version_and_harness_can_disagree(first):
    grid = {"flaky": "PFE", "broken": "FFE", "steady": "PEC", "once": "F", "by-agent": "P", "rerun": "P"}
    make_experiment(grid | {"by-version": "P", "split": "P", "mended": "FF", "was-flaky": "PF", "gone": "PF"})
    make_experiment({"by-agent": "F"}, agent="codex")
    make_experiment({"archived": "PF"}, archived=True)
    Rerun.objects.create(experiment=make_experiment({"rerun": "FF"}), origin=Attempt.objects.first(), step=1)
    for name in ("by-version", "mended", "was-flaky"):
        make_task(name, instruction="Put otherwise.")
    make_experiment({"by-version": "F", "split": "F", "mended": "P", "was-flaky": "P"})
    Task.objects.filter(name="gone").update(removed=True)

    listed = {item["name"]: item for item in first.get(ITEMS)["items"]}

    kinds = {name: item["kind"] for name, item in listed.items()}
    assert kinds == {"flaky": "flaky", "split": "flaky", "was-flaky": "flaky", "broken": "broken"}
    assert [(group["passed"], group["failed"]) for group in listed["flaky"]["groups"]] == [(1, 1)]
    assert (listed["broken"]["wasted_s"], listed["broken"]["wasted_usd"]) == (23, 0.1)
    assert "an earlier version" in first.client.get("/triage/?q=was").text


def test_time_and_money_both_rank_and_filters_narrow(first):
    make_experiment({"slow": "PF", "dear": "PF", "both": "PF", "cheap": "FF"})
    for name, seconds, usd in [("slow", 100, None), ("dear", 1, 9), ("both", 80, 8), ("cheap", 2, 0.01)]:
        Trial.objects.filter(task_name=name).update(duration_s=seconds, cost_usd=usd)
    first.change(Task.objects.get(name="dear"), owner="first", cause="drift")
    first.change(Task.objects.get(name="slow"), state="resolved")

    assert first.names("view=all") == ["both", "slow", "dear", "cheap"]
    assert first.names("sort=time") == ["both", "cheap", "dear"]
    assert first.names("sort=cost") == ["dear", "both", "cheap"]
    assert first.names("view=mine") == first.names("cause=drift") == first.names("q=EAR") == ["dear"]
    assert first.names("state=resolved") == first.names("view=resolved") == ["slow"]
    assert first.names("kind=flaky&owner=(nobody)") == ["both"]
    assert first.names("suite=other") == []
    assert first.client.get("/triage/?state=lost").status_code == 400


def test_the_page_costs_the_same_queries_for_any_number_of_tasks(first, task):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert first.client.get(f"/triage/?task={task.pk}").status_code == 200
        return len(captured)

    few = queries()
    make_experiment({f"task-{number}": "PF" for number in range(5)})
    first.change(None, tasks=[each.pk for each in Task.objects.all()], owner="first")
    assert queries() == few
    set_archived(task.trials.first().experiment, True)
    assert first.get(f"{ITEMS}?q=wobbly")["items"][0]["groups"] == []


def test_two_people_at_once_lose_nothing(first, second, task):
    seen = first.get(f"{ITEMS}/{task.pk}")["revision"]
    first.change(task, owner="first", seen=seen)
    second.change(task, state="investigating", cause="agent", seen=seen)
    refused = second.change(task, owner="second", state="accepted", seen=seen)

    assert (refused.status_code, "first took it" in refused.json()["detail"]) == (409, True)
    item = second.get(f"{ITEMS}/{task.pk}")
    assert (item["owner"], item["state"], item["cause"]) == ("first", "investigating", "agent")

    first.change(task, state="resolved", reason="Pinned the clock.", seen=item["revision"])
    second.change(task, state="resolved", reason="Seeded it.", seen=item["revision"])
    assert [entry.text for entry in task.entries.exclude(text="")] == ["Pinned the clock.", "Seeded it."]
    assert deeds(task)[:3] == ["first opened it", "first took it", "second marked it investigating"]


def test_a_bulk_change_is_made_to_all_or_none(first, second, task):
    other = make_task("other")
    first.change(other, state="investigating")

    assert second.change(None, tasks=[task.pk, other.pk], state="accepted", seen=0).status_code == 409
    assert deeds(task) == []
    assert second.change(None, tasks=[task.pk, other.pk, task.pk], state="accepted").status_code == 204
    assert second.names("view=accepted") == ["wobbly", "other"]


def test_history_cannot_be_edited(first, task):
    first.change(task, state="new")
    entry = task.entries.get()
    for edit in (entry.save, entry.delete, task.entries.all().delete, lambda: Entry.objects.update(text="x")):
        with pytest.raises(TypeError, match="History cannot"):
            edit()


def test_bad_changes_say_why_and_change_nothing(first, task):
    make_user("looker", role="viewer")
    today, quarantine = timezone.localdate(), {"task": task.pk, "state": "quarantined"}
    for fields, why in [
        (quarantine | {"until": today}, "needs a reason"),
        (quarantine | {"reason": "clock"}, "needs a last day"),
        (quarantine | {"reason": "clock", "until": today - timedelta(1)}, "needs a last day"),
        (quarantine | {"reason": "clock", "until": "soon"}, '"until" is not valid'),
        ({"task": task.pk, "state": "unopened"}, '"state" is not valid'),
        ({"task": task.pk, "owner": "looker"}, "No member or admin"),
        ({"task": task.pk}, "Nothing would change"),
        ({"task": "tsk_\0", "state": "new"}, "No task has"),
        ({"state": "new"}, "Choose from 1"),
    ]:
        answer = first.client.post("/triage/change/", fields, headers={"X-In-Place": "1"})
        assert (answer.status_code, why in answer.text) == (400, True), answer.text
    assert deeds(task) == []


def test_a_quarantine_ends_with_its_state_or_its_last_day(first, second, task):
    today = timezone.localdate()
    terms = {"state": "quarantined", "reason": "Reads the clock", "until": str(today)}
    assert first.change(task, **terms).json()["quarantine"] == {
        "reason": "Reads the clock",
        "until": str(today),
    }
    assert first.change(task, state="accepted").json()["quarantine"] is None

    first.change(task, owner="second", **terms)
    Quarantine.objects.update(until=today - timedelta(1))
    item = first.get(f"{ITEMS}/{task.pk}")
    assert (item["state"], item["quarantine"]) == ("investigating", None)
    assert "gates again" in second.inbox()[0]


def test_a_diagnosis_sets_the_cause_unless_a_person_has(first, task):
    def standing():
        item = first.get(f"{ITEMS}/{task.pk}")
        return item["state"], item["cause"]

    record_diagnosis(task, "agent", "It varies.")
    assert standing() == ("unopened", "agent")
    flipped_at = timezone.now()
    for _ in range(2):
        record_diagnosis(task, "verifier", "test_clock flips.", flipped_at=flipped_at)
    assert standing() == ("new", "verifier")
    assert deeds(task)[1:] == ["evalweb opened it", "evalweb diagnosed it: verifier flips"]

    first.change(task, state="resolved", cause="infrastructure")
    record_diagnosis(task, "verifier", "The same old flip.", flipped_at=flipped_at)
    assert standing() == ("resolved", "infrastructure")
    record_diagnosis(task, "verifier", "A new flip.", flipped_at=timezone.now())
    assert standing() == ("new", "infrastructure")


def test_comments_are_sanitised_markdown_and_reach_the_right_inboxes(first, second, task):
    third, comments = Person("third"), f"{ITEMS}/{task.pk}/comments"
    text = "**Look**, @Second. `@third` me@third @nobody <script>alert(1)</script> [x](javascript:alert(1))\0"

    assert first.post(comments, text=text).json()["mentions"] == ["second"]
    page = second.client.get("/triage/").text
    assert '<strong>Look</strong>, <b class="mention">@Second</b>. <code>@third</code>' in page
    assert "<script>alert" not in page and 'href="javascript' not in page
    assert '<span id="unread">1</span>' in second.client.get("/tasks/").text
    assert (
        first.post(comments, text=" \n").status_code
        == first.post(comments, text="x" * 10_001).status_code
        == 400
    )

    second.post(comments, text="Seen.")
    second.change(task, owner="third")
    assert (first.inbox(), len(second.inbox()), third.inbox()) == (["new", "Seen."], 1, ["third"])

    [notice] = second.get("/api/v1/inbox")["items"]
    assert first.client.post(f"/inbox/{notice['id']}/").status_code == 404
    inbox = second.client.get("/inbox/").text
    assert "mentions you" in inbox and "Look, @Second. @third me@third @nobody &lt;script&gt;" in inbox
    assert (
        second.client.post(f"/inbox/{notice['id']}/").url
        == f"/triage/?task={task.pk}#entry-{notice['entry']['id']}"
    )
    assert first.post("/api/v1/inbox/read").json() == {"unread": 0}
    assert (second.inbox(), third.inbox()) == ([], ["third"])


def test_a_comment_is_pinned_to_a_step_of_any_trace(first):
    trial, loose = make_trial(events=said(3)), make_trace(said(1))

    pinned = first.post(f"/api/v1/traces/{trial.trace_id}/comments", step=2, text="Here.").json()
    assert first.get(f"{ITEMS}/{trial.task_id}/history")["items"] == [pinned]
    assert (
        f"/traces/{trial.trace_id}/?step=2#entry-" in first.client.get(f"/triage/?task={trial.task_id}").text
    )
    assert first.post(f"/api/v1/traces/{loose.pk}/comments", step=2, text="No.").status_code == 400
    assert first.post(f"/api/v1/traces/{loose.pk}/comments", step=1, text="Yes.").json()["task"] is None
    assert [each["text"] for each in first.get(f"/api/v1/traces/{loose.pk}/comments")["items"]] == ["Yes."]
