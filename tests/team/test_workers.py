"""Workers, web processes and a launcher that share the team's three stores, and no folder."""

import shutil
import signal
import subprocess
import sys
import time
from collections import Counter

import psycopg
import pytest
import requests
from playwright.sync_api import expect

from tests.support.browser import chromium, watched_page
from tests.support.command import Evalweb, trials_of
from tests.support.suites import eventually, is_running, write_files, write_suite, write_task

__all__ = ["chromium"]
pytestmark = pytest.mark.slow

# It notes whose key it was given, and holds its place until the test lets it go.
WAITS = """
(notes / f"key-{os.getpid()}").write_text(os.environ["ANTHROPIC_API_KEY"])
say("Waiting for the signal.")
while not (notes / "go").exists():
    time.sleep(0.05)
fix(); say("All fixed."); finish()
"""
KINDS = ["audit", "crosscheck", "diagnosis", "regrade", "validate"]
REFERENCE = """\
--- a/calc.py
+++ b/calc.py
@@ -1,2 +1,2 @@
 def add(a, b):
-    return a - b
+    return a + b
"""


@pytest.fixture
def machine(team_env, tmp_path):
    machines = []

    def machine(name, **variables):
        (folder := tmp_path / name / "work").mkdir(parents=True)
        machines.append(each := Evalweb(folder, tmp_path / name / "home"))
        each.extra_env = team_env | {"EVALWEB_SANDBOX": "local", "ANTHROPIC_API_KEY": ""} | variables
        return each

    yield machine
    for process in (process for each in machines for process in each.started if process.poll() is None):
        process.kill()
        process.communicate()


class Web:
    def __init__(self, process):
        line = process.stdout.readline()
        assert line, process.stderr.read()
        self.url, self.token = line.removeprefix("Open ").strip().split("/?token=")

    def ask(self, path, body=None):
        method, bearer = "GET" if body is None else "POST", {"Authorization": f"Bearer {self.token}"}
        response = requests.request(method, f"{self.url}{path}", json=body, headers=bearer)
        assert response.ok, f"{path}: {response.text}"
        return response

    def api(self, path, body=None):
        return self.ask(f"/api/v1{path}", body).json()

    def listed(self, path):
        """For polling, which would otherwise take a core and run into the request rate."""
        time.sleep(0.25)
        return self.api(path)["items"]

    def until_idle(self):
        for _ in range(300):
            work = [*self.listed("/inspections"), *self.listed("/experiments")]
            # Verifying steps is neither of those.
            if not (
                any(each["status"] in ("queued", "running") for each in work)
                or self.listed("/workers/waiting")
                or any(each["jobs"] for each in self.listed("/workers"))
            ):
                return
        pytest.fail(f"Still at work: {self.api('/workers')} {self.api('/workers/waiting')}")


def test_a_run_goes_through_two_workers_and_two_web_processes_while_a_browser_watches(
    machine, claude, chromium, tmp_path
):
    claude.does(WAITS)
    laptop = machine("laptop", PATH="/usr/bin:/bin")
    write_suite(laptop.folder)
    assert not shutil.which("claude", path=laptop.env["PATH"])
    run = laptop.start("run", "-y", "-k", 6, "-c", 3, "--json")
    one, other = map(Web, [machine(name).start("serve", "--port", 0) for name in ("web-1", "web-2")])
    [experiment] = eventually(lambda: one.listed("/experiments"))
    shutil.rmtree(laptop.folder / "evals")
    shutil.rmtree(laptop.home / "cache", ignore_errors=True)

    with watched_page(chromium, one.url) as page, watched_page(chromium, other.url) as second:
        for each in (page, second):
            each.request.get(f"/healthz?token={one.token}")
        page.goto(f"/experiments/{experiment['id']}/")
        expect(page.locator(".holdup")).to_contain_text("No worker is running")
        assert any("No worker is running" in line for line in run.stderr)

        first = machine("worker-1")
        stopping = first.start("worker", "-c", 2)
        eventually(lambda: one.listed("/workers"))
        expect(page.locator(".holdup")).to_contain_text("Needs a credential for claude-code")
        assert any("Needs a credential for claude-code" in line for line in run.stderr)
        assert not claude.pids

        (first.home / ".env").write_text("ANTHROPIC_API_KEY=dummy-key-of-the-first\n")
        machine("worker-2", ANTHROPIC_API_KEY="dummy-key-of-the-second").start("worker", "-c", 2)
        eventually(lambda: len(claude.pids) == 3)
        expect(page.locator(".running-now a")).to_have_count(3)
        expect(page.locator(".holdup")).to_have_count(0)

        second.goto("/workers/")
        expect(second.locator("#roster tbody tr")).to_have_count(2)
        expect(second.locator("#roster .jobs p")).to_have_count(3)
        expect(second.locator("#waiting")).to_contain_text("at its own limit of 3")
        assert "ANTHROPIC_API_KEY" in second.content()
        assert "dummy-key" not in second.content() + str(other.api("/workers"))
        second.locator("#roster .jobs a").first.click()
        expect(second.get_by_text("Waiting for the signal.").first).to_be_visible()

        stopping.terminate()
        eventually(lambda: "stopping" in [each["state"] for each in one.listed("/workers")])
        eventually(lambda: len(list(claude.notes.glob("key-*"))) == 3)
        assert len(claude.pids) == 3
        (claude.notes / "go").touch()
        expect(second.get_by_text("All fixed.").first).to_be_visible()
        expect(page.locator("#table .square.pass")).to_have_count(6)

    first.finish(stopping)
    laptop.finish(run)
    trials = trials_of(other.api(f"/experiments/{experiment['id']}"))
    assert [(trial["outcome"], trial["attempts"]) for trial in trials] == [("pass", 1)] * 6
    keys = Counter(note.read_text() for note in claude.notes.glob("key-*"))
    assert (keys["dummy-key-of-the-first"], keys["dummy-key-of-the-second"]) in ((1, 5), (2, 4))
    assert len(one.api("/workers")["items"]) == 1
    assert not list(tmp_path.glob("*/home/blobs/*"))


def test_every_kind_of_job_runs_once_the_launcher_is_gone(machine, claude):
    claude.does(
        "Path('CLAUDE.md').exists() and (Path.home() / '.claude/skills/sums').exists() and fix(); finish()"
    )
    laptop = machine("laptop")
    suite = write_suite(laptop.folder, toml='agent = "mock"', files={"solution/reference.patch": REFERENCE})
    write_suite(laptop.folder, "skilled", tasks=["sum"], toml='skills = ["../../skills/sums"]')
    write_task(suite / "tasks" / "talk", follow_ups=["Are you sure?"], rubric=["It is polite."])
    write_files(
        laptop.folder,
        {
            "CLAUDE.md": "Be brief.\n",
            "skills/sums/SKILL.md": "---\nname: sums\ndescription: Adds numbers.\n---\nAdd them.\n",
            "evals/faq/suite.toml": 'cases = "cases.csv"\nmatch = "regex"\nagent = "mock"',
            "evals/faq/cases.csv": "input,expected\nHello,.\n",
        },
    )
    run = laptop.start("run", "-y", "-k", 1, "--allow-shell", "--judge", "mock")
    web = Web(machine("web").start("serve", "--port", 0))
    launched = eventually(lambda: web.listed("/experiments") if run.poll() is None else laptop.finish(run))
    run.kill()
    shutil.rmtree(laptop.folder.parent)
    # With one place, a crosscheck that waits for its solver must give way to it.
    machine("worker", ANTHROPIC_API_KEY="dummy-key").start("worker", "-c", 1)
    web.until_idle()

    found = {each["suite"]: web.api(f"/experiments/{each['id']}") for each in launched}
    outcomes = {
        task["name"]: task["trials"][0]["outcome"] for each in found.values() for task in each["tasks"]
    }
    assert len(outcomes) == 4
    assert set(outcomes.values()) == {"pass"}, outcomes
    experiment = found["calc"]
    task = next(each for each in experiment["tasks"] if each["name"] == "add")
    attempt = f"/trials/{task['trials'][0]['id']}/attempts/1"
    harness = next(each["digest"] for each in web.api("/harnesses")["items"] if each["agent"] == "mock")

    web.api(f"{attempt}/snapshots/verify", {})
    edit = web.api(f"{attempt}/snapshots")["snapshots"][1]["step"]
    rerun = web.api(f"{attempt}/steps/{edit}/rerun", {})["experiment"]
    web.api(f"/experiments/{experiment['id']}/regrades", {})
    web.api(f"/tasks/{task['id']}/validate", {})
    web.api(f"/tasks/{task['id']}/diagnosis", {"reruns": 2})
    web.api(f"/tasks/{task['id']}/crosscheck", {"judge": "mock", "solver": harness})
    witness = {"command": "grep -q 'a + b' calc.py", "requirement": "It adds."}
    web.api(f"/tasks/{task['id']}/audits", {"experiment": experiment["id"], "witness": witness})
    web.until_idle()

    inspections = web.api("/inspections")["items"]
    assert sorted(each["kind"] for each in inspections) == KINDS
    for each in inspections:
        observations = web.api(f"/inspections/{each['id']}/observations")["items"]
        assert (each["status"], {one["status"] for one in observations}) == ("finished", {"done"}), (
            observations
        )
        web.ask(f"/inspections/{each['id']}/")
    assert web.api(f"/tasks/{task['id']}")["status"] == "validated"
    assert trials_of(web.api(f"/experiments/{rerun}"))[0]["outcome"] == "pass"
    steps = web.api(f"{attempt}/snapshots")["snapshots"]
    assert [each["verdict"]["outcome"] for each in steps][:2] == ["fail", "pass"]
    assert "a + b" in web.api(f"{attempt}/steps/{edit}/file?path=calc.py")["text"]
    for page in (f"/tasks/{task['id']}/", f"/trials/{task['trials'][0]['id']}/", f"/harnesses/{harness}/"):
        web.ask(page)
    [suite_id] = [each["id"] for each in web.api("/suites")["items"] if each["name"] == "calc"]
    [plan] = web.api("/runs/plan", {"suites": [suite_id], "agent": ["mock"]})["plans"]
    assert any("agent files" in warning for warning in plan["warnings"]), plan


def test_a_worker_hands_its_trials_back_and_refuses_another_schema(machine, claude, team_env):
    claude.does("start == 1 and time.sleep(600); fix(); finish()")
    host = machine("host", ANTHROPIC_API_KEY="dummy-key")
    write_suite(host.folder)
    run, hurried = host.start("run", "-y", "-k", 1, "--json"), host.start("worker")
    [agent] = eventually(lambda: claude.pids)

    hurried.terminate()
    hurried.send_signal(signal.SIGINT)
    host.finish(hurried)
    assert not is_running(agent)
    outdated = host.start("worker")
    assert '"attempts": 2' in host.finish(run).stdout

    with psycopg.connect(team_env["EVALWEB_DATABASE_URL"], autocommit=True) as database:
        database.execute(
            "INSERT INTO django_migrations (app, name, applied) VALUES ('jobs', '0999_x', now())"
        )
        assert "written by a newer evalweb" in host.finish(outdated, status=2).stderr
        database.execute("DELETE FROM django_migrations WHERE app = 'jobs' AND name > '0003'")
    assert "newer than the team's database" in host("worker", status=2).stderr


def test_a_worker_upgrades_the_tables_of_the_first_release(machine, database_url):
    host = machine("host", EVALWEB_DATABASE_URL=database_url)
    as_it_was = [sys.executable, "-m", "django", "migrate", "jobs", "0001", "--settings", "evalweb.settings"]
    subprocess.run(as_it_was, env=host.env, check=True, capture_output=True)

    worker = host.start("worker")
    assert any("The worker is ready" in line for line in worker.stderr)

    with psycopg.connect(database_url, autocommit=True) as database:
        eventually(lambda: database.execute("SELECT 1 FROM jobs_worker").fetchone())
