"""What the command says when there is no good server. Scripted answers stand in for it."""

import json

import httpx2
import pytest

from evalweb.experiments.models import Experiment
from evalweb.pushing.client import Server
from tests.support.factories import make_experiment
from tests.support.suites import write_suite

TOKEN, URL = f"evw_{'1' * 48}", "http://127.0.0.1:9"
WELCOME = {"format": 1, "version": "0.1.0", "user": "ci"}


@pytest.fixture(autouse=True)
def laptop(db, monkeypatch):
    monkeypatch.setenv("EVALWEB_TOKEN", TOKEN)
    make_experiment({"add": "P"})


def unreachable(request, forward):
    raise httpx2.ConnectError("Connection refused")


@pytest.mark.parametrize(
    ("answer", "status", "said"),
    [
        (httpx2.Response(401, json={"detail": "unknown"}), 2, "does not know this token"),
        (httpx2.Response(401, text="<h1>Proxy login</h1>"), 2, "not as evalweb does"),
        (httpx2.Response(404, text="<html>"), 2, "takes no pushes"),
        (httpx2.Response(200, text="<html>"), 2, "does not answer as evalweb"),
        (
            httpx2.Response(307, headers={"location": "http://127.0.0.1:10/?s=1"}),
            2,
            "redirects to http://127.0.0.1:10/,",
        ),
        (httpx2.Response(200, json=WELCOME | {"format": 2, "version": "9.0"}), 2, "runs evalweb 9.0"),
        (httpx2.Response(413), 3, "bodies of 1 MB"),
        (httpx2.Response(502), 3, "answered 502"),
        (httpx2.Response(429, headers={"retry-after": "86400"}), 3, "answered 429"),
        (None, 3, "cannot be reached (Connection refused)"),
    ],
)
def test_each_bad_answer_has_its_message_and_status(cli, proxy, answer, status, said):
    proxy.rule = (lambda request, forward: answer) if answer else unreachable

    done = cli("push", "--server", URL, "--json", status=status)

    assert said in json.loads(done.stdout)["error"] and TOKEN not in done.output
    assert {str(request.url) for request in proxy.requests} == {f"{URL}/api/v1/push"}


@pytest.mark.parametrize(
    ("arguments", "token", "said"),
    [
        ([], TOKEN, "--server URL"),
        (["--server", "evals.example.com"], TOKEN, "Write it as https://"),
        (["--server", f"{URL}/?token={TOKEN}"], TOKEN, "The token goes in EVALWEB_TOKEN"),
        (["--server", "http://evals.example.com"], TOKEN, "unencrypted"),
        (["--server", URL], "", "needs a token"),
        (["--server", URL], "hunter2\n", "begins with evw_"),
        (["--server", URL, "--all", "latest"], TOKEN, "not both"),
        (["--server", URL, "exp_nothing"], TOKEN, "No experiment has the id"),
    ],
)
def test_bad_usage_is_refused_before_any_request(cli, proxy, monkeypatch, arguments, token, said):
    monkeypatch.setenv("EVALWEB_TOKEN", token)
    proxy.rule = unreachable

    done = cli("push", *arguments, status=2)

    assert said in done.stderr and TOKEN not in done.output and not proxy.requests


def test_it_waits_as_long_as_it_is_told_and_takes_a_pasted_token(proxy, monkeypatch):
    monkeypatch.setenv("EVALWEB_TOKEN", f' "{TOKEN}"\r\n')
    answers = [httpx2.Response(429, headers={"retry-after": "7"})] * 4 + [httpx2.Response(503)]
    proxy.rule = lambda request, forward: answers.pop(0) if answers else httpx2.Response(200, json=WELCOME)

    with Server(f" {URL}/\n") as server:
        assert server.greet().user == "ci"

    assert proxy.pauses == [7, 7, 7, 7, 0.5]
    assert proxy.requests[0].headers["authorization"] == f"Bearer {TOKEN}"


def test_a_run_finds_the_server_unreachable_before_it_starts(cli, proxy, tmp_path):
    proxy.rule = unreachable

    done = cli("run", write_suite(tmp_path), "-a", "mock", "-y", "--server", URL, status=3)

    assert "cannot be reached" in done.stderr and Experiment.objects.count() == 1
