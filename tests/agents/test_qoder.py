"""Qoder: the real CLI as far as it goes without an account, and a stand-in for the rest."""

import json
import os
import subprocess

import pytest

from runners import CodingAgentTarget
from runners.agents import get_agent
from runners.agents.turn import Endpoint, Permissions
from runners.failures import InputError
from tests.agents.test_conformance import SKILL, events_of, script
from tests.support.captures import PLACES, a_turn
from tests.support.chat_server import ChatServer
from tests.support.isolation import need_agent_cli
from tests.support.programs import put_on_path
from tests.support.stand_in import CAPTURES
from tests.support.suites import FIXING_SCRIPT, write_files, write_suite

QODER, TOKEN = get_agent("qoder"), "QODER_PERSONAL_ACCESS_TOKEN"


@pytest.fixture
def service(tmp_path, monkeypatch):
    """Puts the stand-in on PATH, with a scripted model in the place of Qoder's service."""
    put_on_path("qodercli", tmp_path / "bin", monkeypatch)
    monkeypatch.setenv(TOKEN, "a-qoder-token")
    return lambda model: (tmp_path / "bin/qodercli.service").write_text(model.url)


def read(lines):
    reader = QODER.reader(lambda event: None, a_turn(), PLACES)
    for line in lines:
        reader.feed(line)
    return reader.report


def test_a_missing_login_is_an_auth_error_though_it_is_called_a_success():
    report = read((CAPTURES / "qoder/nologin.stdout.jsonl").read_text().splitlines())

    assert (report.provider_failure.code, report.cli_version) == ("provider.auth", "1.1.52")
    assert (report.answer, report.model_acted, report.usage) == ("", False, None)


@pytest.mark.slow
def test_the_real_cli_takes_our_flags_and_finds_the_skills(tmp_path):
    program = need_agent_cli(QODER.executable, QODER.package.install_command)
    options = {"system_prompt": "- Be brief.", "allowed_tools": ["Bash(git *)", "Skill"]}
    turn = a_turn(options=options, permissions=Permissions.SHELL, model="lite")
    invocation = QODER.invocation(turn, Endpoint(), {})
    home = write_files(tmp_path / "home", {f"{QODER.home_skills}/greet-in-frisian/SKILL.md": SKILL})
    env = {"HOME": str(home), "PATH": os.environ["PATH"]}

    done = subprocess.run(
        [program, *invocation.arguments], input=invocation.stdin, cwd=tmp_path, env=env, capture_output=True
    )
    lines = done.stdout.decode().splitlines()
    started = json.loads(lines[0])

    assert (started["permissionMode"], started["tools"]) == ("acceptEdits", ["Bash", "Skill"])
    assert "greet-in-frisian" in started["skills"] and read(lines).provider_failure.code == "provider.auth"


@pytest.mark.slow
@pytest.mark.lengthy
def test_the_real_cli_without_a_connection_is_a_network_error():
    need_agent_cli(QODER.executable, QODER.package.install_command)
    with CodingAgentTarget("qoder", env={TOKEN: "dummy-token"}) as target:
        error = target.respond("Hello.").error

    assert (error.code, error.retryable) == ("provider.network", True)


def test_it_solves_a_task_with_its_own_two_variables(run, service, tmp_path, monkeypatch):
    monkeypatch.setenv("QODER_MODEL", "lite")
    monkeypatch.setenv("QODER_PERMISSION_MODE", "bypass_permissions")
    suite = write_suite(tmp_path, env={"QODER_CONFIG_DIR": "/of-the-task"})
    skills = write_files(tmp_path / "skills", {"greet/SKILL.md": SKILL})
    with ChatServer(FIXING_SCRIPT) as model:
        service(model)
        trial = run(
            suite, agent="qoder", allow_shell=True, system_prompt="Lighthouse.", skills=[str(skills)]
        ).trials.get()
    env, asked = json.loads((tmp_path / "bin/qodercli.seen").read_text())["env"], model.requests[0]

    assert (trial.outcome, trial.changed_files, trial.calls, trial.denied_calls) == (
        "pass",
        ["calc.py"],
        4,
        0,
    )
    assert [call.action for call in events_of(trial, "tool_call")] == ["read", "edit", "shell", "verifier"]
    assert trial.output_tokens > 0 and trial.cost_usd is None
    assert {name for name in env if name.startswith("QODER")} == {TOKEN, "QODER_MODEL"}
    assert (asked.body["model"], asked.headers["authorization"]) == ("lite", "Bearer a-qoder-token")
    assert b"Lighthouse." in asked.data and b"Say goeie" in asked.data


@pytest.mark.parametrize("tools", [None, ["Bash", "Write"]])
def test_its_shell_needs_leave_but_its_edits_do_not(run, service, tmp_path, tools):
    with ChatServer(script('{shell = "touch ran"}', '{write = "new.txt", content = "x"}')) as model:
        service(model)
        trial = run(write_suite(tmp_path), agent="qoder", allowed_tools=tools).trials.get()

    assert (trial.changed_files, trial.denied_calls) == (["new.txt"], 1)


def test_a_later_turn_resumes_and_an_empty_list_offers_no_tool(service):
    with ChatServer(script()) as model, CodingAgentTarget("qoder", allowed_tools=[]) as target:
        service(model)
        first, second = target.respond("Remember heron."), target.respond("Which word?")

    assert first.session_id == second.session_id and second.error is None
    assert b"heron" in model.requests[-1].data and "tools" not in model.requests[-1].body


@pytest.mark.parametrize(
    ("level", "mode", "expected"),
    [
        (Permissions.DEFAULT, None, []),
        (Permissions.UNATTENDED, None, ["--permission-mode", "bypass_permissions"]),
        (Permissions.SHELL, "dont_ask", ["--permission-mode", "dont_ask"]),
    ],
)
def test_a_given_mode_beats_the_level(level, mode, expected):
    turn = a_turn(permissions=level, options={"permission_mode": mode})

    assert QODER.invocation(turn, Endpoint(), {}).arguments[1:-4] == expected


@pytest.mark.parametrize(
    "way", [{"model": "scripted"}, {"bridge": True}, {"base_url": "http://127.0.0.1:9", "direct": True}]
)
def test_it_can_be_sent_nowhere_else(run, service, tmp_path, way):
    with pytest.raises(InputError, match="qoder cannot be .*its own vendor"):
        run(write_suite(tmp_path), agent="qoder", **way)
