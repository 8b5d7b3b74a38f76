"""The real OpenCode, on a scripted model."""

import json

import pytest

from runners import CodingAgentTarget
from tests.agents.test_codex import scripted_vendor
from tests.agents.test_conformance import events_of, script
from tests.support.chat_server import ChatServer
from tests.support.isolation import need_agent_cli
from tests.support.suites import write_files, write_suite

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def installed():
    need_agent_cli("opencode", "npm install -g opencode-ai")


@pytest.mark.parametrize("protocol", ["responses", "anthropic", "gemini"])
def test_it_speaks_each_protocol_through_the_bridge(protocol):
    with scripted_vendor(script('{shell = "echo hello"}')) as backend:
        url = f"{backend.url}/v1" if protocol == "responses" else backend.url
        way = {"base_url": url, "protocol": protocol, "env": {"EVALWEB_API_KEY": backend.token}}
        with CodingAgentTarget("opencode", model="m", **way) as target:
            response = target.respond("Greet.")

    assert (response.error, response.text) == (None, "Done.")
    assert [call.subject for call in response.tool_calls] == ["echo hello"]
    assert {event.protocol for event in response.events if event.kind == "model_call"} == {protocol}


def test_straight_to_its_vendor_it_may_edit_only_its_workspace(run, tmp_path, monkeypatch):
    calls = [
        f'{{shell = "touch {tmp_path}/by-shell"}}',
        f'{{write = "{tmp_path}/by-edit", content = "x"}}',
        '{write = ".git/hooks/pre-commit", content = "x"}',
        '{edit = "calc.py", old = "a - b", new = "a + b"}',
    ]
    # The repository's own config must not hand it the shell either.
    files = {"repo/opencode.json": json.dumps({"agent": {"build": {"permission": {"bash": "allow"}}}})}
    with scripted_vendor(script(*calls)) as vendor:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", vendor.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", vendor.token)
        experiment = run(write_suite(tmp_path, files=files), agent="opencode", model="claude-sonnet-4-5")
    trial = experiment.trials.get()

    assert (experiment.route, trial.outcome, trial.denied_calls) == ("vendor", "pass", 3)
    assert (trial.changed_files, list(tmp_path.glob("by-*"))) == (["calc.py"], [])
    assert (trial.calls, trial.input_tokens) == (5, vendor.usage.input_tokens)
    assert trial.cost_usd > 0 and not trial.cost_estimated


def test_through_the_bridge_to_openai_its_patches_are_edits(run, tmp_path, monkeypatch):
    with scripted_vendor(script('{write = "new.txt", content = "x\\n"}')) as vendor:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{vendor.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", vendor.token)
        experiment = run(write_suite(tmp_path), agent="opencode", model="openai/gpt-5", bridge=True)
    trial = experiment.trials.get()
    call, result = events_of(trial, "tool_call")[0], events_of(trial, "tool_result")[0]

    assert (experiment.route, trial.changed_files) == ("passed-through", ["new.txt"])
    assert (call.name, call.action, call.subject) == ("apply_patch", "edit", "new.txt")
    assert result.diff.endswith("@@\n+x")


def test_the_repositorys_instructions_count_where_its_config_does_not(tmp_path):
    workdir = write_files(tmp_path / "repo", {"AGENTS.md": "Mind the herons."})
    with ChatServer(script()) as gateway:
        way = {"base_url": gateway.url, "direct": True}
        with CodingAgentTarget(
            "opencode", model="m", workdir=workdir, allowed_tools=["read"], **way
        ) as target:
            target.respond("Hello.")
    asked = gateway.requests[0].body

    assert [tool["function"]["name"] for tool in asked["tools"]] == ["read"]
    assert json.dumps(asked).count("Mind the herons.") == 1


def test_it_borrows_the_login_of_a_home_and_writes_nothing_there(tmp_path):
    with scripted_vendor(script()) as vendor:
        login = json.dumps({"anthropic": {"type": "api", "key": vendor.token}})
        home = write_files(tmp_path / "home", {".local/share/opencode/auth.json": login})
        before, env = set(home.rglob("*")), {"ANTHROPIC_BASE_URL": vendor.url}
        with CodingAgentTarget("opencode", model="anthropic/claude-sonnet-4-5", home=home, env=env) as target:
            response = target.respond("Hello.")

    assert (response.error, response.text, set(home.rglob("*"))) == (None, "Done.", before)


def test_a_spent_subscription_stops_the_run_without_waiting_for_it(run, tmp_path):
    with ChatServer() as gateway:
        gateway.fail(429, body={"error": {"type": "GoUsageLimitError"}}, headers={"Retry-After": "36000"})
        experiment = run(
            write_suite(tmp_path), agent="opencode", model="m", base_url=gateway.url, direct=True
        )

    assert (experiment.status, experiment.stop_reason) == ("stopped", "usage_limit")


@pytest.mark.lengthy
def test_it_gives_up_on_a_gateway_that_is_not_there():
    with ChatServer() as gateway:
        pass
    with CodingAgentTarget("opencode", model="m", base_url=gateway.url, direct=True) as target:
        error = target.respond("Hello.").error

    assert (error.code, error.message) == ("provider.network", "The provider cannot be reached.")
