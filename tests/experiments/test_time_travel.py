"""Snapshots of real attempts: reading them, verifying them, and going on from one."""

import json
import shutil
from pathlib import Path

import pytest
from django.conf import settings

from evalweb.accounts.tokens import create_token
from evalweb.blobs import store
from evalweb.experiments import waiting
from evalweb.experiments.estimate import estimate_cost
from evalweb.experiments.models import Experiment, Trial
from evalweb.jobs.models import Batch, Job
from evalweb.jobs.threads import wait_for_pools
from evalweb.reports import overview, rows
from runners import limits
from tests.support.sandboxes import need_sandbox
from tests.support.suites import BUGGY, FIX_THEN_BREAK, commit_all, write_files, write_suite
from tests.traces.samples import body

FIXED = BUGGY.replace("-", "+")
# Prints nothing until it has ended, so its output lags as far as any can.
SILENT_AGENT = """
    import urllib.request
    messages, printed = [{"role": "user", "content": prompt}], []
    tools = [{"name": "Bash", "input_schema": {"type": "object", "properties": {"command": {"type": "string"}}}}]
    while True:
        body = json.dumps({"model": "m", "max_tokens": 99, "messages": messages, "tools": tools}).encode()
        key = os.environ.get("ANTHROPIC_AUTH_TOKEN") or os.environ["ANTHROPIC_API_KEY"]
        asked = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body, {"x-api-key": key})
        said = json.load(urllib.request.urlopen(asked))["content"]
        if not (uses := [block for block in said if block["type"] == "tool_use"]):
            break
        for use in uses:
            os.system(use["input"]["command"])
        results = [{"type": "tool_result", "tool_use_id": use["id"], "content": "ok"} for use in uses]
        messages += [{"role": "assistant", "content": said}, {"role": "user", "content": results}]
    for message in messages[1:]:
        send(type=message["role"], message=message)
    finish()
"""


def script(*turns):
    calls = (", ".join(f"{{shell = {json.dumps(command)}}}" for command in turn) for turn in turns)
    text = "".join(f"[[variants.turns]]\ncalls = [{each}]\n" for each in calls)
    return {"solution/script.toml": f'[[variants]]\n{text}[[variants.turns]]\nsay = "Done."\n'}


class Api:
    def __init__(self, client, experiment):
        self.client, self.trial = client, experiment.trials.get()
        self.attempt = self.trial.attempts.get()
        self.base = f"/api/v1/trials/{self.trial.pk}/attempts/1"

    def get(self, path, /, **query):
        response = self.client.get(self.base + path, query)
        return body(response).decode() if response.streaming else response.json()

    def post(self, path, **given):
        return self.client.post(self.base + path, given, content_type="application/json")

    def step(self, subject):
        return self.attempt.trace.events.get(kind="tool_call", data__subject__regex=subject).step

    def page(self, step, **query):
        return self.client.get(f"/traces/{self.attempt.trace_id}/steps/{step}/workspace/", query).text

    def verified(self):
        assert self.post("/snapshots/verify").status_code == 202
        wait_for_pools(120)
        return self.get("/snapshots")["snapshots"]


@pytest.fixture
def api(transactional_db, client):
    client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {create_token(name='test')}"
    return lambda experiment: Api(client, experiment)


@pytest.fixture
def scripted(run, api, tmp_path):
    def scripted(files=None, *, given=(), **more):
        suite = write_suite(tmp_path, files=files or {"solution/script.toml": FIX_THEN_BREAK}, **more)
        return api(run(suite, **{"agent": ["mock"], "scripted": True, "allow_shell": True} | dict(given)))

    return scripted


def test_every_step_has_its_diff_and_its_files_once_the_caches_are_gone(scripted):
    trial = scripted(setup=["echo made > made.txt"])
    shutil.rmtree(Path(settings.EVALWEB_HOME, "cache"))
    broke = trial.step("sed")
    fixed = broke - 2

    snapshots = trial.get("/snapshots")["snapshots"]

    assert [(each["step"], each["covers"], each["exact"]) for each in snapshots] == [
        (0, [], True),
        (fixed, [fixed], True),
        (broke, [broke], True),
    ]
    assert "-    return a + b\n+    return a * b" in trial.get(f"/steps/{broke}/diff")
    assert trial.get(f"/steps/{broke - 1}/diff") == ""
    assert trial.get(f"/steps/{broke}/diff", since="start").encode() == store.read(trial.attempt.patch)
    texts = [trial.get(f"/steps/{step}/file", path="calc.py")["text"] for step in (0, fixed, broke - 1)]
    assert texts == [BUGGY, FIXED, FIXED]
    assert trial.get("/steps/1/files")["items"] == ["calc.py", "made.txt"]
    assert trial.get("/steps/1/file", path="made.txt")["text"] == "made\n"
    assert "There is no file" in trial.get("/steps/1/file", path="../files")["detail"]
    assert "There is no step 999" in trial.get("/steps/999/files")["detail"]


def test_through_the_bridge_late_output_is_tied_to_the_right_steps(scripted, claude):
    claude.does(SILENT_AGENT)
    turns = script(["touch one"], ["true"], ["touch two", "touch three"], ["rm one"])
    trial = scripted(turns, given={"agent": ["claude-code"]})

    assert [each.covers for each in trial.attempt.snapshots.all()[1:]] == [
        [trial.step("touch one")],
        [trial.step("two"), trial.step("three")],
        [trial.step("rm one")],
    ]
    assert "One snapshot covers steps" in trial.page(trial.step("two"))
    assert trial.post(f"/steps/{trial.step('two')}/rerun/plan").json()["step"] == trial.step("three")


def test_without_the_bridge_a_snapshot_says_that_it_is_not_exact(run, api, claude, tmp_path):
    claude.does("""
        fix(); call("fix it", "ok")
        while not Path("../shadow-steps/index").exists():
            time.sleep(0.02)
        finish()
    """)
    trial = api(run(write_suite(tmp_path), sandbox="local"))

    assert list(trial.attempt.snapshots.values_list("covers", "exact"))[1:] == [([2], False)]
    assert "may cover the next steps too" in trial.page(2)


def test_a_deleted_secret_is_in_no_blob_and_its_snapshot_is_not_rebuilt(scripted, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "hunter2-correct-horse")
    trial = scripted(script(["echo $DB_PASSWORD > leak"], ["rm leak"]), pass_env=["DB_PASSWORD"])

    start, leaked, clean = trial.verified()

    for row in trial.attempt.snapshots.all():
        assert all(b"hunter2" not in store.read(blob) for blob in (row.patch, row.step_diff, row.contents))
    assert ("leak holds a secret" in leaked["flaw"], leaked["verdict"]) == (True, None)
    assert start["verdict"] == clean["verdict"]
    assert trial.attempt.step_verdicts.count() == 1
    assert "leak holds a secret" in trial.post(f"/steps/{leaked['step']}/rerun").json()["detail"]


def test_a_sandbox_shows_no_snapshot_and_a_reused_setup_is_their_start(scripted):
    need_sandbox("bubblewrap")
    looks = "find .. ~/.. -maxdepth 1 -name 'shadow*' > found 2> /dev/null"
    turns = script(["echo more >> made.txt"], [looks])
    trial = scripted(turns, given={"sandbox": "bubblewrap"}, setup=["echo made > made.txt"])
    shutil.rmtree(Path(settings.EVALWEB_HOME, "cache"))

    assert " made\n+more\n" in trial.get(f"/steps/{trial.step('echo more')}/diff")
    assert trial.get("/steps/0/file", path="made.txt")["text"] == "made\n"
    assert trial.get(f"/steps/{trial.step('find')}/file", path="found")["text"] == ""


def test_the_files_of_the_harness_are_in_no_snapshot(scripted, tmp_path):
    commit_all(write_files(tmp_path, {"AGENTS.md": "Be brief.\n"}))
    turns = script(["cp AGENTS.md seen.md; echo more >> AGENTS.md"])
    trial = scripted(turns | {"repo/AGENTS.md": "The task's own.\n"})

    step = trial.step("cp")
    assert trial.get(f"/steps/{step}/file", path="seen.md")["text"] == "Be brief.\n"
    assert trial.get(f"/steps/{step}/files")["items"] == ["calc.py", "seen.md"]
    assert "AGENTS.md" not in trial.get(f"/steps/{step}/diff", since="start")


def test_text_stays_text_and_a_binary_file_is_named(scripted):
    trial = scripted(script(["echo '<script>x</script>' > '<b>'; head -c 9 /dev/zero > blob"]))
    step = trial.step("echo")

    for query in ({}, {"view": "files"}, {"view": "files", "file": "<b>"}):
        page = trial.page(step, **query)
        assert ("&lt;b&gt;" in page, "<b>" in page, "<script>" in page) == (True, False, False)
    assert "A binary file." in trial.page(step, view="files", file="blob")


def test_snapshots_end_at_their_limit_and_the_attempt_goes_on(scripted, monkeypatch):
    monkeypatch.setattr(limits, "SNAPSHOTS", 1)
    trial = scripted(script(["touch a"], ["touch b"], ["sed -i s/-/+/ calc.py"]))

    assert (trial.trial.outcome, trial.trial.changed_files) == ("pass", ["a", "b", "calc.py"])
    assert trial.get(f"/steps/{trial.step('touch a')}/files")["items"] == ["a", "calc.py"]
    assert "keeps at most 1" in trial.get(f"/steps/{trial.step('sed')}/files")["detail"]


@pytest.mark.parametrize(
    ("suite", "reason", "kept"),
    [({"toml": 'record = "actions"'}, "actions only", 0), ({"verify_in": "same"}, "own sandbox", 3)],
)
def test_what_cannot_be_rebuilt_is_refused_with_the_reason(scripted, suite, reason, kept):
    trial = scripted(**suite)

    assert trial.attempt.snapshots.count() == kept
    for path in ("/snapshots/verify", "/steps/2/rerun"):
        refused = trial.post(path)
        assert (refused.status_code, reason in refused.json()["detail"]) == (400, True)


def test_verifying_the_steps_finds_both_turns_and_changes_no_trial(scripted):
    trial = scripted()
    before = list(Trial.objects.values()), list(trial.attempt.verdicts.values())

    snapshots = trial.verified()

    assert [(each["verdict"]["outcome"], each["turn"]) for each in snapshots] == [
        ("fail", None),
        ("pass", "passes"),
        ("fail", "fails"),
    ]
    assert (list(Trial.objects.values()), list(trial.attempt.verdicts.values())) == before


def test_verifying_that_lost_its_process_ends_and_can_be_asked_for_again(scripted, monkeypatch):
    trial = scripted()
    with monkeypatch.context() as patch:
        patch.setattr("evalweb.experiments.step_verifying.dispatch", lambda batches: None)
        trial.post("/snapshots/verify")
        assert trial.post("/snapshots/verify").json()["to_verify"] == trial.attempt.step_verdicts.count() == 3
    Batch.objects.filter(pk=trial.attempt.step_verdicts.first().batch_id).update(
        owner="gone 1 1", lease_until=0
    )

    lost = trial.get("/snapshots")

    assert (lost["verified"], {each["verdict"]["outcome"] for each in lost["snapshots"]}) == (3, {"error"})
    assert not Job.objects.exclude(state="done").exists()
    assert trial.verified()[1]["turn"] == "passes"


def test_a_fault_in_verifying_a_step_is_logged_without_the_machines_secrets(scripted, monkeypatch, caplog):
    trial, password = scripted(), "only-this-machine-knows-it"
    monkeypatch.setenv("STORE_PASSWORD", password)

    def broken(*_, **__):
        raise RuntimeError(f"refused {password}")

    monkeypatch.setattr("evalweb.experiments.step_verifying.verify", broken)

    assert {each["verdict"]["outcome"] for each in trial.verified()} == {"error"}
    for said in (trial.attempt.step_verdicts.first().message, caplog.text):
        assert "refused [redacted" in said
        assert password not in said


def test_a_rerun_goes_on_from_the_step_and_counts_nowhere_else(run, api, claude, tmp_path):
    claude.does("""
        fix(); call("fix it", "what it printed in " + os.getcwd()); say("Said later."); finish()
    """)
    origin = api(run(write_suite(tmp_path), sandbox="local"))
    task = origin.trial.task
    estimate = estimate_cost([task], 1, agent="claude-code", model="")
    claude.does("""
        (notes / "prompt").write_text(prompt.replace(os.getcwd(), "HERE"))
        Path("more.txt").touch(); finish()
    """)

    started = origin.post("/steps/2/rerun", hint="Add a file.", trials=2).json()
    rerun = Experiment.objects.get(pk=started["experiment"])
    waiting.wait([rerun])

    assert (
        list(rerun.trials.values_list("outcome", "changed_files")) == [("pass", ["calc.py", "more.txt"])] * 2
    )
    prompt = (claude.notes / "prompt").read_text()
    assert all(text in prompt for text in ("Fix add in calc.py.", "fix it", "printed in HERE", "Add a file."))
    assert "Said later." not in prompt
    assert [each.interventions.get().kind for each in rerun.trials.all()] == ["rerun"] * 2
    assert origin.client.get("/api/v1/reruns", {"trial": origin.trial.pk}).json()["items"] == [started]
    assert rerun.pk in origin.client.get(f"/traces/{origin.attempt.trace_id}/").text
    assert origin.attempt.trace_id in origin.client.get(rerun.get_absolute_url()).text
    assert list(rows.experiments_with(task)) == [origin.trial.experiment]
    assert rows.latest_trials([task.pk], most=9) == {task.pk: [origin.trial]}
    assert overview.overview().suites[0][1].experiment == origin.trial.experiment
    assert estimate_cost([task], 1, agent="claude-code", model="") == estimate


def test_a_rerun_is_never_told_what_the_verifier_printed_and_may_have_another_model(
    run, api, claude, tmp_path
):
    trial = api(run(write_suite(tmp_path, verifier="echo hidden-$((6 * 7))")))

    planned = trial.post(f"/steps/{trial.attempt.trace.step_count}/rerun/plan", model="other").json()

    assert ("hidden-" in planned["prompt"], planned["plan"]["model"]) == (False, "other")
    assert trial.post("/steps/1/rerun", trials=0).status_code == 422
    assert Experiment.objects.count() == 1
