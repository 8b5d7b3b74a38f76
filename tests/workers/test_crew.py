"""What a worker takes, in which order, and what is said of the rest. No hint ever reaches these workers."""

import threading
from contextlib import contextmanager
from functools import partial

import pytest
from django.db import connection

from evalweb.core import outages
from evalweb.experiments import checks, pipeline, waiting
from evalweb.experiments.models import Attempt
from evalweb.jobs import broker, clock, pacing, queue, registry, roster
from evalweb.jobs.crew import Crew
from evalweb.jobs.holdups import holdups
from evalweb.jobs.models import Batch, Job, Worker
from evalweb.jobs.needs import Need, stored
from evalweb.verifiers import inspections
from evalweb.verifiers.validation import ValidateOptions, start_validation
from evalweb.workers.running import new_crew
from tests.support.chat_server import ChatServer
from tests.support.suites import FIXING_SCRIPT, eventually, write_files, write_suite, write_task

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def team(settings, monkeypatch):
    settings.EVALWEB_REDIS_URL = "redis://unused"
    monkeypatch.setattr(broker, "check_broker", lambda: None)
    monkeypatch.setattr(broker, "announce", lambda batch_id: None)
    monkeypatch.setattr("evalweb.jobs.crew._LOOK_S", 0.05)
    monkeypatch.setattr("evalweb.jobs.crew._ASK_UNMET_AGAIN_S", 0.1)
    monkeypatch.setenv("EVALWEB_SANDBOX", "local")


@contextmanager
def working(crew):
    (thread := threading.Thread(target=crew.work)).start()
    try:
        yield
    finally:
        crew.give_up()
        thread.join()


def batch_of(name, jobs, *, limit=8, needs=()):
    batch, subjects = queue.open_batch(Batch(limit=limit)), [f"{name}{n}" for n in range(jobs)]
    queue.add(batch.pk, "test", [(each, 0) for each in subjects], dict.fromkeys(subjects, stored(needs)))
    return batch


def why(batch_id):
    return holdups([Batch.objects.get(pk=batch_id)])[batch_id]


def unmet(batch_id):
    return {lack.need: lack.why for holdup in why(batch_id) for lack in holdup.lacks}


def test_batches_take_turns_and_a_job_waits_for_what_it_needs(team, monkeypatch):
    order = []
    monkeypatch.setattr(registry, "handle", lambda claim: (order.append(claim.job.subject), claim.finish()))
    stuck = batch_of("gpu", 3, needs=[Need(kind="gpu", label="a GPU", given={})])
    # These have no needs, like all that the first release queued.
    batch_of("large", 5), batch_of("small", 2)
    assert [each.kind for each in why(stuck.pk)] == ["no_worker"]

    with working(Crew(1, lack_of=lambda need: "It has none.", has=lambda: {"agents": []})):
        eventually(lambda: Job.objects.filter(state="done").count() == 7)
        assert unmet(stuck.pk) == {"a GPU": "It has none."}
        assert roster.load() == roster.Load(3, 0, stranded=3, workers=1, lost_workers=0, places=1)

    assert order == ["large0", "small0", "large1", "small1", "large2", "large3", "large4"]
    assert not Worker.objects.exists()


def test_a_worker_says_that_its_disk_is_full_until_there_is_room(team, monkeypatch, admin_client):
    monkeypatch.setattr(registry, "handle", lambda claim: claim.finish())
    monkeypatch.setattr(outages, "LEAST_ROOM_BYTES", 2**80)
    plain, stuck = batch_of("plain", 1), batch_of("gpu", 1, needs=[Need(kind="gpu", label="a GPU", given={})])

    with working(Crew(1, lack_of=lambda need: "It has none.", has=lambda: {"agents": []})):
        assert list(eventually(lambda: unmet(plain.pk))) == ["room on its disk"]
        assert list(unmet(stuck.pk)) == ["room on its disk", "a GPU"]
        assert "is full. Free some." in admin_client.get("/workers/").text

        monkeypatch.setattr(outages, "LEAST_ROOM_BYTES", 0)
        eventually(lambda: plain.jobs.get().state == "done" and list(unmet(stuck.pk)) == ["a GPU"])


def test_a_429_halves_the_pace_once_and_each_success_adds_a_place(team):
    batch = batch_of("trial", 40)
    claims = [queue.claim_next(batch.pk) for _ in range(8)]
    for _ in range(3):
        pacing.slow_down(batch, 600)
    for claim in claims:
        pacing.speed_up(batch)
        claim.finish()
    assert queue.claim_next(batch.pk) is None
    assert why(batch.pk)[0].text.startswith(("No trial starts for 10m", "No trial starts for 9m"))

    Batch.objects.update(paused_until=clock.now() - 1)
    batch.refresh_from_db()
    assert [bool(queue.claim_next(batch.pk)) for _ in range(5)] == [True] * 4 + [False]
    for places in (5, 6, 7, None):
        pacing.speed_up(batch)
        assert batch.slowed_to == places


def test_one_trials_429_keeps_the_others_from_starting(run, claude, tmp_path, monkeypatch, admin_client):
    monkeypatch.setattr(pipeline, "FIRST_BACKOFF_S", 600)
    claude.does("replay('err_429')")
    experiment = run(write_suite(tmp_path), trials=3, concurrency=1, retries=0, wait=False)
    eventually(lambda: experiment.trials.filter(code="provider.rate_limit").exists())

    assert queue.claim_next(experiment.batch_id) is None
    assert "Slowed by a rate limit" in admin_client.get(experiment.get_absolute_url()).text
    [work] = admin_client.get("/api/v1/workers/waiting").json()["items"]
    assert (work["queued"], work["holdups"][0]["kind"]) == (2, "rate_limit")

    claude.does("fix(); finish()")
    Batch.objects.update(paused_until=0)
    waiting.wait([experiment])
    assert experiment.trials.filter(outcome="pass").count() == 2


def test_a_429_that_the_agent_waits_out_slows_the_run_too(run, claude, tmp_path):
    claude.does("""
        import urllib.request
        token = os.environ.get("ANTHROPIC_AUTH_TOKEN") or os.environ["ANTHROPIC_API_KEY"]
        asked = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
        url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
        try:
            urllib.request.urlopen(urllib.request.Request(url, json.dumps(asked).encode(), {"x-api-key": token}))
        except OSError:
            while not (notes / "go").exists():
                time.sleep(0.05)
        fix(); finish()
    """)
    with ChatServer(FIXING_SCRIPT) as server:
        server.fail(429)
        experiment = run(write_suite(tmp_path), base_url=server.url, model="m", concurrency=4, wait=False)
        try:
            [holdup] = eventually(lambda: why(experiment.batch_id))
        finally:
            (claude.notes / "go").touch()
        waiting.wait([experiment])

    assert "in place of 4" in holdup.text


def test_what_cannot_travel_is_named_until_a_worker_has_it(
    team, run, claude, tmp_path, monkeypatch, admin_client
):
    monkeypatch.setenv("EVALWEB_JUDGE_PROVIDER", "anthropic")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    claude.program.rename(installed := tmp_path / "not-yet")
    monkeypatch.setenv("PATH", f"{claude.notes}:/usr/bin:/bin")
    plain = run(write_suite(tmp_path), wait=False)
    judged = run(write_suite(tmp_path, "judged", rubric=["Short."]), agent="mock", rubrics=True, wait=False)
    files = {"suite.toml": 'cases = "cases.csv"\ncommand = "echo hi"', "cases.csv": "input,expected\nHi,hi\n"}
    commanded = run(write_files(tmp_path / "app" / "evals" / "faq", files), wait=False)
    (tmp_path / "app").rename(tmp_path / "elsewhere")
    mounting = write_suite(tmp_path, "mounting", mounts=[str(tmp_path / "tools")])
    write_task(mounting / "tasks" / "free")
    mounted = run(mounting, agent="mock", sandbox="bubblewrap", wait=False)
    task = mounted.trials.get(task_name="add").task
    validation = start_validation(task, ValidateOptions(sandbox="bubblewrap"))

    with working(new_crew(2)):
        assert set(eventually(lambda: unmet(plain.batch_id))) == {
            "the agent claude-code",
            "a credential for claude-code",
        }
        assert "Install it: npm" in admin_client.get(plain.get_absolute_url()).text
        assert "Set EVALWEB_JUDGE_API_KEY" in str(unmet(judged.batch_id))
        assert f"{tmp_path}/app, where the suite's `command` runs" in unmet(commanded.batch_id)
        assert f"{tmp_path}/tools" in admin_client.get(f"/inspections/{validation.pk}/progress/").text
        assert not Attempt.objects.exclude(trial__task_name="free").exists()

        installed.rename(claude.program)
        monkeypatch.setenv("EVALWEB_BASE_URL", "https://gateway.invalid/v1")
        monkeypatch.setenv("EVALWEB_API_KEY", "dummy-key-of-a-gateway")
        eventually(lambda: "is for its EVALWEB_BASE_URL" in str(unmet(plain.batch_id)))
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key-of-the-vendor")
        (tmp_path / "elsewhere").rename(tmp_path / "app")
        waiting.wait([plain, commanded])
        assert "dummy-key" not in str(list(Worker.objects.values()))

    assert [each.trials.get().outcome for each in (plain, commanded)] == ["pass", "pass"]


def test_a_task_waits_alone_for_the_worker_that_has_its_variable(team, run, tmp_path, admin_client):
    assert "No worker is running" in admin_client.get("/workers/").text
    now = clock.now()
    other = {"name": "gpu-box/1 7 1", "host": "gpu-box", "places": 1, "started_at": now, "seen_at": now + 600}
    Worker.objects.create(**other, has={"variables": ["PIP_TOKEN"]})
    suite = write_suite(tmp_path, pass_env=["PIP_TOKEN", "SET_NOWHERE"])
    write_task(suite / "tasks" / "free")
    experiment = run(suite, agent="mock", wait=False)

    with working(new_crew(2)):
        eventually(lambda: experiment.trials.get(task_name="free").outcome == "pass")
        assert why(experiment.batch_id) == []
        Worker.objects.filter(host="gpu-box").update(seen_at=now - 600)
        assert list(unmet(experiment.batch_id)) == ["the variable PIP_TOKEN"]
        listed = admin_client.get("/api/v1/workers").json()["items"]

    assert [each["state"] for each in listed] == ["idle", "lost"]
    assert experiment.trials.get(task_name="add").attempt_count == 0


@pytest.mark.trials
def test_a_worker_with_other_blobs_takes_nothing_and_checks_no_more_than_it_has_places(
    team, run, tmp_path, settings, monkeypatch
):
    asked = []
    monkeypatch.setattr(checks, "check_tasks", lambda *_, concurrency, **__: asked.append(concurrency))
    experiment = run(write_suite(tmp_path), agent="mock", concurrency=200, wait=False)
    validation = start_validation(experiment.trials.get().task, ValidateOptions())
    shared, settings.EVALWEB_BLOB_URL = settings.EVALWEB_BLOB_URL, str(tmp_path / "other-blobs")

    with working(new_crew(2)):
        for batch in (experiment.batch_id, validation.batch_id):
            assert "the same EVALWEB_BLOB_URL" in eventually(partial(unmet, batch))["the tasks' files"]
        assert not Job.objects.exclude(claims=0).exists()
        inspections.cancel(validation)
        settings.EVALWEB_BLOB_URL = shared
        waiting.wait([experiment])

    assert (experiment.trials.get().outcome, asked) == ("pass", [2])


def test_ctrl_c_in_the_middle_of_a_query_still_stops_the_work(team, run, tmp_path):
    def interrupted():
        if connection.vendor == "postgresql":
            connection.connection.pgconn.send_query(b"SELECT 1")
        raise KeyboardInterrupt

    experiment = run(write_suite(tmp_path), agent="mock", wait=False)
    validation = start_validation(experiment.trials.get().task, ValidateOptions())
    for wait, work in ((waiting.wait, experiment), (inspections.wait, validation)):
        with pytest.raises(KeyboardInterrupt):
            wait([work], interrupted)

    assert (experiment.status, validation.status) == ("stopped", "cancelled")


def test_a_launchers_own_threads_are_listed(run, claude, tmp_path, admin_client):
    assert "Nothing is running" in admin_client.get("/workers/").text
    claude.does("while not (notes / 'go').exists(): time.sleep(0.05)")
    experiment = run(write_suite(tmp_path), retries=0, wait=False)
    eventually(lambda: claude.pids)

    [launcher] = admin_client.get("/api/v1/workers").json()["items"]
    assert "on its own threads" in admin_client.get("/workers/").text
    (claude.notes / "go").touch()
    waiting.wait([experiment])

    assert (launcher["kind"], launcher["state"]) == ("launcher", "working")
    assert [job["url"] for job in launcher["jobs"]] == [f"/trials/{experiment.trials.get().pk}/"]
