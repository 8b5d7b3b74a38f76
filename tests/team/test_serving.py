"""Web processes that share nothing but the team's three stores."""

import asyncio
import json
import re
import subprocess
import sys
import time

import psutil
import pytest
import requests
from django.db import transaction
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

from evalweb.accounts.limits import PER_NAME_AND_ADDRESS
from evalweb.accounts.tokens import create_token
from evalweb.core import wake_ups
from evalweb.monitoring import stores
from evalweb.monitoring.checkup import check_team
from evalweb.traces import tailing
from tests.support.command import Evalweb
from tests.support.factories import make_experiment
from tests.support.services import PASSWORD, team_variables


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def samples(text):
    families = text_string_to_metric_families(text)
    return {
        (each.name, *sorted(each.labels.values())): each.value for one in families for each in one.samples
    }


@pytest.fixture
def serve(tmp_path):
    started = []

    def serve(env, *flags):
        machine = Evalweb(tmp_path, tmp_path / f"home-{len(started)}")
        machine.extra_env = env | {"TMPDIR": str(tmp_path)}
        started.append(machine.start("serve", "--port", 0, *flags))
        return started[-1]

    yield serve
    for process in started:
        process.kill()
        process.communicate()


def link_of(process):
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return line.removeprefix("Open ").strip().split("/?token=")


@pytest.mark.slow
def test_servers_with_folders_of_their_own_are_one_dashboard(serve, database_url, redis_url, tmp_path):
    env = team_variables(database_url, redis_url, str(tmp_path / "blobs"))
    # Both find the database empty.
    first, second = serve(env), serve(env, "--processes", 2)
    (one, token), (other, _) = link_of(first), link_of(second)
    bearer, browser = {"Authorization": f"Bearer {token}"}, requests.Session()

    def csrf(session, url):
        return {
            "csrfmiddlewaretoken": re.search(r'csrfmiddlewaretoken" value="(\w+)', session.get(url).text)[1]
        }

    browser.get(f"{one}/?token={token}")
    made = browser.post(f"{other}/account/tokens/", csrf(browser, f"{one}/account/") | {"name": "made there"})
    assert made.ok and "made there" in browser.get(f"{one}/account/").text

    stranger = requests.Session()
    guess = csrf(stranger, f"{one}/sign-in/") | {"username": "nobody", "password": "a wrong guess"}
    answers = [stranger.post(f"{url}/sign-in/", guess) for url in [one] * PER_NAME_AND_ADDRESS + [other]]
    assert ["Too many" in each.text for each in answers[-2:]] == [False, True]

    def scraped():
        return samples(requests.get(f"{other}/metrics", headers=bearer).text)

    # With the first process stopped, only its sibling can answer.
    parent = psutil.Process(second.pid)
    [sibling] = parent.children()
    requests.head(f"{other}/healthz")
    parent.suspend()
    requests.head(f"{other}/healthz")
    with connect(f"{other.replace('http', 'ws')}/ws/triage/", additional_headers=bearer) as board:
        assert json.loads(board.recv(60))["seq"] == 0
        parent.resume()
        sibling.suspend()
        requests.head(f"{other}/healthz")
        found = scraped()
        assert (found["evalweb_http_requests_total", "200", "HEAD"], found["evalweb_websockets",]) == (3, 1)
        sibling.kill()
        eventually(lambda: scraped()["evalweb_websockets",] == 0)
    eventually(lambda: parent.children() not in ([], [sibling]))

    first.terminate()
    second.kill()
    assert first.communicate(timeout=60)[1].count("Traceback") == first.returncode == 0
    # Its output ends when the sibling, which shares it, has ended too.
    assert f"Web process {sibling.pid} ended" in second.communicate(timeout=120)[1]
    with pytest.raises(requests.ConnectionError):
        requests.get(f"{other}/healthz")


@pytest.mark.slow
def test_redis_wakes_live_views_and_may_go_away(
    redis_url, redis_server, settings, monkeypatch, transactional_db
):
    config = {"hosts": [{"address": redis_url}]}
    layer = {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": config}
    settings.CHANNEL_LAYERS = {wake_ups.LAYER: layer}
    monkeypatch.setattr(wake_ups, "LOOK_ANYWAY_AFTER_S", 3600)
    monkeypatch.setattr(wake_ups, "_RETRY_AFTER_S", 0.05)
    state = {"thing": 0}

    def probe(keys):
        return dict(state)

    def change():
        with transaction.atomic():
            state["thing"] += 1
            wake_ups.send_on_commit()

    async def until_resting():
        while not tailing._alarm._rung._waiters:
            await asyncio.sleep(0.01)

    async def watch():
        changes = tailing.changes(probe, "thing")
        assert await anext(changes) == 0
        await until_resting()
        await asyncio.to_thread(change)
        assert await anext(changes) == 1

        await until_resting()
        monkeypatch.setattr(wake_ups, "LOOK_ANYWAY_AFTER_S", 0.01)
        tailing._alarm.ring()
        await asyncio.to_thread(redis_server.stop)
        await asyncio.to_thread(change)
        assert await anext(changes) == 2

        await asyncio.to_thread(redis_server.start)
        while not redis_server.connect().pubsub_channels("*changes"):
            await asyncio.sleep(0.05)
        await changes.aclose()

    asyncio.run(asyncio.wait_for(watch(), 120))


@pytest.mark.slow
def test_healthz_and_the_doctor_name_what_is_down(client, db, redis_url, settings, monkeypatch, tmp_path):
    monkeypatch.setattr(stores, "FRESH_FOR_S", 0)

    def health():
        answer = client.get("/healthz")
        return answer.status_code, answer.json()

    def doctor():
        return {each.check: f"{each.status}: {each.message}" for each in check_team()}

    assert health() == (200, {"status": "ok"})
    settings.EVALWEB_REDIS_URL, settings.EVALWEB_BLOB_URL = redis_url, str(tmp_path / "blobs")
    checks = {"database": "ok", "redis": "ok", "blobs": "ok"}
    assert health() == (200, {"status": "ok", "checks": checks})
    assert doctor()["blobs"].startswith("ok") and "no worker is present" in doctor()["redis"]

    settings.EVALWEB_REDIS_URL = redis_url.replace(PASSWORD, "wrong-password")
    assert health() == (200, {"status": "no redis", "checks": checks | {"redis": "down"}})
    assert doctor()["redis"].startswith("failed: Redis refused the password")

    settings.EVALWEB_REDIS_URL, settings.EVALWEB_BLOB_URL = redis_url, str(tmp_path / "not" / "mounted")
    assert health() == (503, {"status": "no blobs", "checks": checks | {"blobs": "down"}})
    assert re.match("failed: .*Check that it is mounted", doctor()["blobs"])
    settings.EVALWEB_BLOB_URL = None
    assert health()[0] == 200


def test_metrics_need_a_token_and_count_trials(client, db, django_assert_max_num_queries):
    make_experiment({"add-neg": "PPF", "other": "RP"})
    assert client.get("/metrics", headers={"Accept": "text/plain"}).status_code in (302, 401)
    headers = {"Authorization": f"Bearer {create_token(name='prometheus')}"}

    with django_assert_max_num_queries(10):
        found = samples(client.get("/metrics", headers=headers).content.decode())

    assert [found["evalweb_trials", state] for state in ("pass", "fail", "running", "error")] == [3, 1, 1, 0]
    assert (found["evalweb_workers",], found["evalweb_store_up", "database"]) == (0, 1)


_BEHIND_TLS = """
import django, json
django.setup()
from django.core.management import call_command
from django.test import Client
call_command("check", "--deploy", "--fail-level", "WARNING")
for path, scheme in [("/sign-in/", "https"), ("/sign-in/", "http"), ("/sign-in/", ""), ("/healthz", "http")]:
    answer = Client().get(path, headers={"Host": "evals.test"} | ({"X-Forwarded-Proto": scheme} if scheme else {}))
    print(json.dumps([answer.status_code, answer.get("Location"), "Strict-Transport-Security" in answer]))
"""


@pytest.mark.slow
def test_behind_tls_djangos_checks_pass_and_only_plain_http_is_redirected(evalweb):
    env = evalweb.env | {
        "EVALWEB_PUBLIC_URL": "https://evals.test",
        "DJANGO_SETTINGS_MODULE": "evalweb.settings",
    }

    checked, *answers = subprocess.check_output(
        [sys.executable, "-c", _BEHIND_TLS], env=env, text=True
    ).splitlines()

    assert checked == "System check identified no issues (0 silenced)."
    assert list(map(json.loads, answers)) == [
        [200, None, True],
        [301, "https://evals.test/sign-in/", False],
        [200, None, False],
        [200, None, False],
    ]
