import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.html import strip_tags

from runners.events import Message
from tests.support.factories import make_experiment, make_suite, make_task, make_trial, signed_in_client

GRID = {"steady": "PPP", "flaky": "PFP", "broken": "FFF", "unlucky": "PPE"}


@pytest.fixture
def client(db):
    return signed_in_client()


def words(response):
    assert response.status_code == 200
    return " ".join(strip_tags(response.text.replace("><", "> <")).split())


def listed(client, query=""):
    """The list's experiments, which the API must agree on."""
    on_page = re.findall(r'id="row-(exp_\w+)"', client.get(f"/experiments/?{query}").text)
    assert on_page == [item["id"] for item in client.get(f"/api/v1/experiments?{query}").json()["items"]]
    return on_page


def grid(client, experiment, query=""):
    page = client.get(f"{experiment.get_absolute_url()}?{query}")
    return re.findall(r'href="/tasks/tsk_\w+/">([^<]+)<', page.text)


@pytest.mark.parametrize("path", ["/", "/experiments/", "/tasks/", "/runs/new/"])
def test_an_empty_page_says_what_to_do(client, path):
    assert "evalweb demo" in words(client.get(path))


@pytest.mark.parametrize(
    "query",
    [
        "project=web",
        "suite=ui",
        "agent=codex",
        "branch=fix%2Fa",
        "commit=ABC1",
        "launcher=ci",
        "note=50%25+SHORTER",
        "status=active",
        "project=web&agent=codex&branch=",
    ],
)
def test_experiments_are_filtered(client, query):
    make_experiment(branch="main", commit="1abc1", launcher="laptop", note="50 or shorter")
    fields = {"branch": "fix/a", "commit": "abc123", "launcher": "ci", "note": "A 50% shorter prompt"}
    wanted = make_experiment(suite=make_suite("ui", project="web"), agent="codex", status="queued", **fields)

    assert listed(client, query) == [wanted.pk]


def test_archived_experiments_are_hidden_until_asked_for(client):
    kept, archived = make_experiment(), make_experiment(archived=True)

    assert listed(client) == [kept.pk]
    assert listed(client, "archived=yes") == [archived.pk]
    assert listed(client, "archived=any") == [archived.pk, kept.pk]
    assert archived.pk not in client.get("/").text


def test_the_list_has_pages_that_keep_the_filter(client):
    oldest, *_ = [make_experiment(branch="main") for _ in range(26)]

    assert 'href="?branch=main&amp;page=2"' in client.get("/experiments/?branch=main").text
    assert re.findall(r'id="row-(\w+)"', client.get("/experiments/?branch=main&page=2").text) == [oldest.pk]


def test_an_experiment_shows_its_figures_and_its_gate(client):
    experiment = make_experiment(GRID, purpose="regression")

    text = words(client.get(experiment.get_absolute_url()))

    for expected in (
        "gate failed scripted model",
        "Regression: most trials of broken failed.",
        "pass@1 67% 95% interval",
        "pass@3 67% from 3 of 4 tasks",
        "pass^3 33%",
        "Flaky tasks 1 of 4 tasks",
        "Errors 1 not counted as failures",
        "Cost $0.60 120k tokens, 67% cached",
    ):
        assert expected in text


def test_a_cost_with_unknown_parts_is_a_lower_bound_and_an_unknown_one_is_no_zero(client):
    experiment = make_experiment({"a": "PP"}, route="vendor")

    experiment.trials.filter(number=1).update(cost_usd=None)
    assert "Cost ≥ $0.05" in words(client.get(experiment.get_absolute_url()))
    experiment.trials.update(cost_usd=None)
    text = words(client.get(experiment.get_absolute_url()))
    assert "Cost – 20k tokens" in text
    assert "scripted" not in text


def test_a_stop_is_explained_even_when_the_gate_failed(client):
    stop = {"status": "stopped", "stop_reason": "usage_limit", "stop_message": "The allowance is spent."}
    experiment = make_experiment({"a": "FF."}, purpose="regression", **stop)

    text = words(client.get(experiment.get_absolute_url()))

    assert "most trials of a failed. The allowance is spent." in text


@pytest.mark.parametrize(
    ("trials", "status", "offered"),
    [
        ("PR", "running", {"cancel"}),
        ("PF", "finished", {"archive"}),
        ("PE", "finished", {"archive", "retry-errors"}),
        ("P.", "stopped", {"archive", "resume"}),
    ],
)
def test_only_actions_that_apply_are_offered(client, trials, status, offered):
    page = client.get(make_experiment({"a": trials}, status=status).get_absolute_url())

    assert set(re.findall(r'id="action-([\w-]+)"', page.text)) == offered


def test_the_grid_puts_trouble_first_and_filters(client):
    experiment = make_experiment(GRID | {"also-steady": "PPP"})

    assert grid(client, experiment) == ["broken", "flaky", "unlucky", "also-steady", "steady"]
    assert grid(client, experiment, "order=name&tasks=passing") == ["also-steady", "steady", "unlucky"]
    for group, name in {"failing": "broken", "flaky": "flaky", "errors": "unlucky"}.items():
        assert grid(client, experiment, f"tasks={group}") == [name]


def test_a_big_grid_is_cut_both_ways(client):
    experiment = make_experiment({f"t{n:02}": "." for n in range(41)} | {"a": "." * 45})

    assert grid(client, experiment, "page=2") == ["t39", "t40"]
    assert "+5 more" in words(client.get(experiment.get_absolute_url()))


def test_squares_lead_to_the_replay_or_else_the_trial(client):
    experiment = make_experiment({"a": "P."})
    ran, queued = experiment.trials.order_by("number")

    page = client.get(experiment.get_absolute_url()).text

    assert f'class="square pass" href="{ran.trace.get_absolute_url()}"' in page
    assert f'class="square queued" href="/trials/{queued.pk}/"' in page


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("trials=error", ["unlucky #3"]),
        ("trials=denied", ["flaky #2"]),
        ("trials=graded&task=unlucky", ["unlucky #1", "unlucky #2"]),
        ("trials=pass&work_class=refactor", ["flaky #1", "flaky #3"]),
        ("trials=all&task=flaky&sort=cost", ["flaky #2", "flaky #3", "flaky #1"]),
    ],
)
def test_figures_lead_to_their_trials(client, query, expected):
    make_task("flaky", work_class="refactor")
    experiment = make_experiment(GRID)
    experiment.trials.filter(task_name="flaky", number=1).update(cost_usd=None)
    experiment.trials.filter(task_name="flaky", number=2).update(denied_calls=2, cost_usd=1)

    page = client.get(f"{experiment.get_absolute_url()}?{query}")
    items = client.get(f"/api/v1/experiments/{experiment.pk}/trials?{query}").json()["items"]

    assert re.findall(r'tabindex="-1">(\w+ #\d)<', page.text) == expected
    assert [f"{item['task']} #{item['number']}" for item in items] == expected
    assert "2 tool calls were denied" in words(page)


def test_running_now_says_what_each_trial_is_doing(client):
    trial = make_trial(
        make_experiment(status="running"), state="running", events=[Message(role="agent", text="Reading")]
    )

    assert "add-neg #1 step 1 Reading" in words(client.get(trial.experiment.get_absolute_url()))


def test_latest_leads_to_one_experiment_for_good(client):
    experiment = make_experiment()

    assert (
        client.get("/experiments/latest/?tasks=flaky")["Location"]
        == f"/experiments/{experiment.pk}/?tasks=flaky"
    )


def test_the_overview_asks_for_attention_by_each_suites_last_finished_run(client):
    make_experiment({"since-fixed": "FF"})
    make_experiment({"since-fixed": "PP", "flips": "PF"})
    running = make_experiment({"too-early": "FR"})

    text, answer = words(client.get("/")), client.get("/api/v1/overview").json()

    assert "flips" in text and "since-fixed" not in text and "too-early" not in text
    assert [(task["name"], task["concerns"]) for task in answer["attention"]] == [("flips", ["flaky"])]
    assert [each["id"] for each in answer["active"]] == [running.pk]


def test_a_tasks_history_holds_its_own_trials_only(client):
    task = make_task("a")
    make_experiment({"a": "PF", "b": "FFF"})
    make_experiment({"b": "F"})
    make_experiment({"a": "PP"})

    panel = client.get(f"/panels/tasks/{task.pk}/history/")
    latest = client.get(f"/panels/latest-trials/?task={task.pk}")
    items = client.get(f"/api/v1/tasks/{task.pk}/history").json()["items"]

    assert re.findall(r'class="square (\w+)', panel.text) == ["pass", "pass", "pass", "fail"]
    assert re.findall(r'class="square (\w+)', latest.text) == ["pass", "fail", "pass", "pass"]
    assert [(item["passed"], item["failed"]) for item in items] == [(2, 0), (1, 1)]


def test_queries_do_not_grow_with_the_data(client):
    def fill(size):
        for number in range(size):
            suite = make_suite(f"suite-{number}")
            make_task("t0", suite=suite, tags=[f"tag-{number}"])
            make_experiment({f"t{n}": "PFE" for n in range(size)}, suite=suite)
            make_task("t0", instruction=f"Version {size} {number}")
            live = make_experiment({f"t{n}": "PFR" for n in range(size)})
        page, task = f"experiments/{live.pk}", f"tasks/{live.trials.get(task_name='t0', number=1).task_id}"
        pages = ["", "experiments/", f"{page}/", f"{page}/?trials=all", "tasks/", f"{task}/", "runs/new/"]
        api = ["overview", "experiments", page, f"{page}/tasks", f"{page}/trials", f"{page}/rates"]
        api += ["suites", "tasks", task, f"{task}/versions", f"{task}/history"]
        return [*pages, f"panels/{task}/history/", *(f"api/v1/{path}" for path in api)]

    def queries(path):
        with CaptureQueriesContext(connection) as captured:
            assert client.get(f"/{path}").status_code == 200
        return len(captured)

    few = [queries(path) for path in fill(1)]

    assert [queries(path) for path in fill(4)] == few
    assert max(few) <= 20
