"""What the server shows of a pushed experiment is what the laptop shows."""

import json
import random
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx2
import pytest
from django.db import connection
from django.utils.html import strip_tags

from evalweb.blobs import store
from evalweb.catalog.harnesses import name_harness
from evalweb.experiments import control, waiting
from evalweb.experiments.models import Attempt, Experiment, ProbeFinding
from evalweb.experiments.rerunning import RerunOptions, plan_rerun, start_rerun
from evalweb.experiments.step_verifying import verify_steps
from evalweb.jobs.threads import wait_for_pools
from evalweb.pushing import sending
from evalweb.pushing.client import Refused, Server
from evalweb.pushing.tables import TABLES
from evalweb.skills.models import SkillRun
from evalweb.traces.purging import purge
from evalweb.triage import reviews
from evalweb.upkeep import pruning
from evalweb.verifiers import inspections
from evalweb.verifiers.auditing import start_audit
from evalweb.verifiers.crosscheck_decisions import decide
from evalweb.verifiers.crosscheck_results import reviewed_in
from evalweb.verifiers.crosschecking import plan_crosscheck, start_crosscheck
from evalweb.verifiers.regrading import start_regrade
from evalweb.verifiers.witnesses import NewWitness
from runners.failures import InfrastructureError
from runners.judges.settings import MOCK, choose_judge
from tests.support.factories import signed_in_client
from tests.support.suites import FIXING_SCRIPT, eventually, write_files
from tests.support.trajectories import bring, harbor_job
from tests.upkeep import kept

pytestmark = pytest.mark.slow

OF_ONE_STORE = {"folder", "observation", "judgement", "witness", "suite_id"}


def comparable(value):
    """Without the numbers that each store gives its rows."""
    if isinstance(value, dict):
        own = [key for key in value if key in OF_ONE_STORE or (key == "id" and isinstance(value[key], int))]
        shared = {key: comparable(each) for key, each in value.items() if key not in own}
        if "witnesses" in shared.get("options", {}):
            shared["options"]["witnesses"] = len(shared["options"]["witnesses"])
        return shared
    if isinstance(value, list):
        return [comparable(each) for each in value]
    if isinstance(value, float):
        return round(value, 8)  # Each database adds up in an order of its own.
    return re.sub(r"/(verdicts|judgements)/\d+", "", value) if isinstance(value, str) else value


def number_rows_apart():
    """In two new stores the numbers agree by chance, which would hide one that travelled unchanged."""
    if connection.vendor != "sqlite":
        return
    with connection.cursor() as cursor:
        for table in (model._meta.db_table for model in TABLES):
            cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
            cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, 700000)", [table])


def text_of(html):
    main = re.search(r"<main.*</main>", html, re.DOTALL)
    lasting = re.sub(r"just now|\d+ \w+ ago|<dt>Pushed by</dt>.*?</dd>", "", main[0] if main else html)
    # PostgreSQL keeps the keys of a call's input in an order of its own.
    return Counter(re.findall(r"\w+", strip_tags(lasting)))


def assert_same(team, api=(), pages=()):
    laptop = signed_in_client()
    for path in [*(f"/api/v1{each}" for each in api), *pages]:
        here, there = laptop.get(path), team.ask("GET", path, "owner")
        assert (here.status_code, there.status_code) == (200, 200), path
        body = b"".join(here) if here.streaming else here.content
        if "json" in here["content-type"]:
            assert comparable(there.json()) == comparable(json.loads(body)), path
        else:
            assert text_of(there.text) == text_of(body.decode()), path


def of_experiment(experiment):
    paths = [f"/experiments/{experiment.pk}"]
    for attempt in Attempt.objects.filter(trial__experiment=experiment):
        at = f"/trials/{attempt.trial_id}/attempts/{attempt.number}"
        paths += [f"/trials/{attempt.trial_id}", at, f"{at}/verdicts", f"{at}/judgements", f"{at}/snapshots"]
        paths += [f"/traces/{attempt.trace_id}/events"]
    return paths


@pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")
def test_all_of_an_experiment_arrives_once_and_then_only_what_is_new(run, suite, team, push, cli):
    number_rows_apart()
    word = suite.project.replace("-", "")
    wordy = FIXING_SCRIPT.replace("I will read it first.", f"{word} " * 3000)
    folder = suite(files={"solution/script.toml": wordy, "solution/reference.patch": ""}, tags=["sums"])
    # A harness is named by its content, and no other test may have brought this one.
    write_files(folder.parent.parent, {"AGENTS.md": word})
    experiment = run(folder, trials=2, allow_shell=True, note="<b>first</b> 🦓")
    attempt = Attempt.objects.order_by("pk").first()
    trial, task, trace = attempt.trial, attempt.trial.task, attempt.trace_id
    name_harness(experiment.harness, suite.project)
    verify_steps(attempt)
    judge = choose_judge({}, provider=MOCK)
    crosscheck = start_crosscheck(plan_crosscheck(task, judge, experiment=experiment))
    audit = start_audit(
        task, experiment, NewWitness({"tests/w.py": b"assert 0"}, command="python3 tests/w.py")
    )
    inspections.wait([crosscheck, audit])
    decide(reviewed_in(crosscheck)[0], "both", by="lead")
    reviews.add_ruling(trial, reviews.NewRuling(kind="override", outcome="fail", why="Lucky."), by="lead")
    scores = dict.fromkeys(reviews.spec_of(trial).criteria, 4)
    reviews.add_review(trial, reviews.NewReview(scores=scores, disposition="accept"), by="lead")
    rerun = start_rerun(plan_rerun(attempt, 3, RerunOptions(hint="Go on.")), by="lead")
    waiting.wait([rerun])
    wait_for_pools(30)
    SkillRun.objects.create(
        experiment=rerun, kind="help", skill=suite.project, version="1", baseline=experiment
    )
    ProbeFinding.objects.create(
        attempt=Attempt.objects.get(trial__experiment=rerun), finding={"attempted": False}
    )
    before = team.counts()

    pushed = json.loads(cli("push", rerun.pk, "--json").stdout)["experiments"]

    assert [(each["id"], each["change"], each["traces"]) for each in pushed] == [
        (experiment.pk, "added", 2),
        (rerun.pk, "added", 1),
    ]
    after = team.counts()
    gained = {model: after.get(table := model._meta.db_table, 0) - before.get(table, 0) for model in TABLES}
    assert gained == {model: model.objects.count() or "none to test with" for model in TABLES}
    assert after.get("jobs_job") == before.get("jobs_job")
    long = attempt.trace.events.exclude(blob="").order_by("seq").first()
    at, last = f"/trials/{trial.pk}/attempts/1", attempt.trace.step_count
    assert_same(
        team,
        api=[
            *of_experiment(experiment),
            *of_experiment(rerun),
            f"/traces/{trace}/events/{long.seq}",
            f"/traces/{trace}/export",
            f"/traces/search?q={word}",
            f"{at}/patch",
            f"{at}/steps/{last}/diff",
            f"{at}/steps/{last}/files",
            f"{at}/steps/{last}/file?path=calc.py",
            f"/trials/{trial.pk}/reviews",
            f"/tasks/{task.pk}/history",
            f"/tasks/{task.pk}/versions",
            f"/tasks/{task.pk}/witnesses",
            f"/inspections/{audit.pk}",
            f"/crosschecks/{crosscheck.pk}",
            f"/skill-runs/{rerun.pk}",
        ],
        pages=[
            f"/experiments/{experiment.pk}/",
            f"/traces/{trace}/",
            f"/traces/{trace}/steps/",
            f"/traces/{trace}/steps/{last}/workspace/",
            f"/inspections/{audit.pk}/",
            f"/inspections/{crosscheck.pk}/",
        ],
    )
    [witness] = team.get(f"/inspections/{audit.pk}")["options"]["witnesses"]
    assert team.sql("SELECT task_id FROM verifiers_witness WHERE id = %s", witness) == [(task.pk,)]
    assert team.get("/traces/search", q=word)["count"] >= 2
    assert "Pushed by" in team.ask("GET", f"/experiments/{experiment.pk}/").text

    assert "is there already" in cli("push", "--all").stderr
    assert team.counts() == after

    team.ask(
        "PUT", f"/api/v1/experiments/{experiment.pk}/note", json={"note": "the team's"}
    ).raise_for_status()
    write_files(folder, {"tasks/add/tests/check.py": "assert 0"})
    inspections.wait([regrade := start_regrade(experiment)])
    again = push(experiment)

    assert (again.change, again.traces, again.notes) == ("updated", 0, [])
    grown = {name for name, count in team.counts().items() if count != after.get(name)}
    assert {name for name in grown if not name.startswith(("jobs_batch", "pushing_"))} == {
        *("catalog_taskversion", "catalog_solution", "verifiers_inspection", "verifiers_observation")
    }
    assert team.get(f"/experiments/{experiment.pk}")["note"] == "the team's"
    assert_same(team, api=[f"/inspections/{regrade.pk}"], pages=[f"/inspections/{regrade.pk}/"])

    asked = f"/api/v1/experiments/{experiment.pk}/regrades"
    assert team.ask("POST", asked, "member", json={}).status_code == 403
    started = team.ask("POST", asked, json={}).raise_for_status().json()
    summary = eventually(lambda: team.get(f"/inspections/{started['id']}")["summary"])
    assert summary == regrade.summary and summary["changed"] == 2


def test_a_resumed_run_brings_its_new_trials_unless_the_server_went_on_too(run, suite, team, push, cli):
    experiment = run(suite(), trials=2, wait=False, concurrency=1, pace_s=30)
    assert "is still running" in cli("push", experiment.pk, status=2).stderr
    assert json.loads(cli("push", "--all", "--json").stdout)["running"] == [experiment.pk]
    eventually(Attempt.objects.exists)
    control.interrupt(experiment)
    waiting.wait([experiment])
    assert (push(experiment).traces, team.get(f"/experiments/{experiment.pk}")["status"]) == (1, "stopped")
    Experiment.objects.update(scripted_pace_s=0)
    control.resume(experiment)
    waiting.wait([experiment])
    cancelled_there = "UPDATE experiments_trial SET revision = revision + %s WHERE experiment_id = %s"

    team.sql(cancelled_there, 1000, experiment.pk)
    with pytest.raises(Refused, match="resumed or cancelled on the server"):
        push(experiment)
    team.sql(cancelled_there, -1000, experiment.pk)

    assert push(experiment).change == "updated"
    assert_same(team, api=of_experiment(experiment))
    assert team.get(f"/experiments/{experiment.pk}")["pass_at_1"] == 1


def test_a_push_that_is_cut_off_shows_nothing_and_can_be_repeated(run, suite, team, push, proxy, monkeypatch):
    noise = random.Random(1).randbytes(400_000) + suite.project.encode()
    experiment = run(suite(files={"repo/data.bin": noise}), trials=2)
    monkeypatch.setattr(sending, "PARCEL_RECORDS", 5)
    lists = ["/experiments", "/trials", "/traces", "/tasks", "/traces/search?q=calc", "/people"]
    shown = [team.ask("GET", f"/api/v1{path}", "owner").json() for path in lists]

    def cut_at(path, nth):
        def rule(request, forward):
            if len(request.content) > 100_000:
                return httpx2.Response(413)
            if sum(each.url.path.endswith(path) for each in proxy.requests) >= nth:
                raise httpx2.ReadError("Connection reset")
            return forward()

        return rule

    for path, nth in [("/parts", 5), ("/traces", 3), ("/experiments", 1)]:
        proxy.requests.clear()
        proxy.rule = cut_at(path, nth)
        with pytest.raises(InfrastructureError, match="Connection reset"):
            push(experiment)
        assert [team.ask("GET", f"/api/v1{each}", "owner").json() for each in lists] == shown
        for trial in experiment.trials.all():
            assert team.ask("GET", f"/traces/{trial.trace_id}/").status_code == 404

    def losing_the_first_answer(request, forward):
        response = forward()
        if sum(each.url == request.url for each in proxy.requests) == 1:
            response.close()
            return httpx2.Response(504)
        return response

    proxy.rule = losing_the_first_answer
    done = push(experiment)

    assert (done.blobs, done.traces) == (0, 0)
    trial = experiment.trials.first()
    assert_same(team, api=of_experiment(experiment))
    assert team.ask("GET", f"/api/v1/tasks/{trial.task_id}/export").status_code == 200
    assert team.sql("SELECT 1 FROM pushing_arrival WHERE trace_id = %s", trial.trace_id) == []


def test_the_history_of_the_first_release_can_be_pushed(team, tmp_path):
    laptop, record = kept.unpacked(kept.FIRST, tmp_path), kept.record_of(kept.FIRST)["api"]

    pushed = laptop.json("push", "--all")["experiments"]

    assert sorted(each["id"] for each in pushed) == sorted(
        each["id"] for each in record["/experiments"]["items"]
    )
    for path in filter(re.compile(r"/(trials/\w+|experiments/\w+/rates)").fullmatch, record):
        assert list(kept.differences(comparable(record[path]), comparable(team.get(path, "owner")))) == []


def test_pushes_at_once_do_not_collide(run, suite, team, monkeypatch):
    first, second = run(suite(), trials=2), run(suite())
    monkeypatch.setattr(sending, "PARCEL_RECORDS", 5)

    def pushing(pk):
        try:
            with Server(None) as server:
                return sending.push(server, Experiment.objects.get(pk=pk))[-1].change
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        changes = list(pool.map(pushing, [first.pk, first.pk, second.pk, second.pk]))

    assert sorted(changes) == ["added", "added", "unchanged", "unchanged"]
    assert_same(team, api=[*of_experiment(first), *of_experiment(second)])


def test_imported_pruned_purged_and_lost_things_arrive_as_they_are(run, suite, team, cli, tmp_path):
    experiment = run(suite(), trials=2)
    purged, robbed = Attempt.objects.order_by("pk")
    purge(purged.trace)
    pruning.prune(pruning.plan(timedelta(0)))
    store.remove(robbed.patch)
    bring(harbor_job(tmp_path / "job"))

    cli("push", "--all")

    assert Experiment.objects.exclude(imported_from="").exists()
    for each in Experiment.objects.all():
        assert_same(team, api=of_experiment(each), pages=[f"/experiments/{each.pk}/"])
    assert_same(team, pages=[f"/traces/{each.trace_id}/" for each in (purged, robbed)])
    assert team.ask("GET", f"/api/v1/trials/{robbed.trial_id}/patch").status_code == 404
    assert team.get(f"/experiments/{experiment.pk}")["pass_at_1"] == 1
