"""The demo, from the built wheel and outside the checkout."""

import json
import subprocess
import sys
import urllib.request
import zipfile
from http.cookiejar import CookieJar
from pathlib import Path

import pytest

from tests.support.command import trials_of
from tests.support.suites import eventually

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=CHECKOUT, check=True
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


@pytest.fixture(autouse=True)
def from_the_wheel(evalweb, installed):
    # A base URL in the settings must not draw the demo away from its scripted model.
    evalweb.extra_env = {"PYTHONPATH": str(installed), "EVALWEB_BASE_URL": "http://127.0.0.1:1/v1"}
    where = subprocess.check_output(
        [sys.executable, "-c", "import evalweb; print(evalweb.__file__)"], env=evalweb.env, cwd=evalweb.folder
    )
    assert where.decode().startswith(str(installed))


def test_without_a_server_it_runs_and_exits(evalweb):
    done = evalweb("demo", "--no-serve", "--json")
    [demo] = json.loads(done.stdout)["experiments"]

    assert (demo["project"], demo["scripted"], demo["errors"], demo["denied_calls"]) == ("demo", True, 0, 0)
    assert demo["flaky_tasks"] == ["fix-lost-cents", "review-attachment-access", "test-retry-backoff"]
    assert len({task["work_class"] for task in demo["tasks"]}) == 6
    assert all(trial["changed_files"] for trial in trials_of(demo))
    assert demo["unvalidated_tasks"] == {}
    assert "The agent varies" in done.stderr and "Trials run out of time" in done.stderr
    assert "disagrees with the verifier on 1 of 3" in done.stderr
    assert "a witness refutes 1 of the 3 that passed" in done.stderr


def test_its_link_signs_in_to_a_running_experiment_and_stopping_leaves_that_resumable(evalweb):
    process = evalweb.start("demo", "--port", "0")
    link = process.stdout.readline().split()[1]
    browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(CookieJar()))
    base = link.partition("/?token=")[0]

    assert b"scripted" in browser.open(link).read()
    assert browser.open(f"{base}/static/css/base.css").status == 200
    eventually(lambda: json.load(browser.open(f"{base}/api/v1/experiments/latest"))["status"] == "running")
    process.terminate()
    evalweb.finish(process)
    assert evalweb.json("show")["stop_reason"] == "interrupted"
