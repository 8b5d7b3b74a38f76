"""What every agent must do. Each built-in one that can be bridged runs here for real, on a scripted model."""

import json

import pytest

from runners import CodingAgentTarget
from runners.agents import get_agent
from tests.support.chat_server import ChatServer
from tests.support.isolation import need_agent_cli
from tests.support.programs import put_on_path
from tests.support.sandboxes import need_sandbox
from tests.support.suites import FIX_THEN_BREAK, FIXING_SCRIPT, write_files, write_suite

pytestmark = pytest.mark.slow

REAL = [
    "mock",
    "claude-code",
    "codex",
    "opencode",
    "gemini-cli",
    "hermes",
]
# Not the real CLIs: programs of ours that follow their manuals.
STAND_INS = [pytest.param("codebuddy", id="codebuddy-stand-in")]
KEY = "the-backends-own-key"
SKILL = "---\nname: greet-in-frisian\ndescription: Use when asked to greet.\n---\nSay goeie.\n"


def script(*calls, say="Done."):
    turns = "".join(f"[[variants.turns]]\ncalls = [{call}]\n" for call in calls)
    return f'[[variants]]\n{turns}[[variants.turns]]\nsay = "{say}"\n'


SLOW_TO_START = ("opencode", "gemini-cli", "hermes")
lengthy_where_slow = pytest.mark.parametrize(
    "agent",
    [
        *(pytest.param(name, marks=[pytest.mark.lengthy] * (name in SLOW_TO_START)) for name in REAL),
        *STAND_INS,
    ],
    indirect=True,
)


@pytest.fixture(params=[*REAL, *STAND_INS])
def agent(request, monkeypatch, tmp_path):
    agent = get_agent(request.param)
    if request.param not in REAL:
        put_on_path(agent.executable, tmp_path / "bin", monkeypatch)
    elif agent.package:
        need_agent_cli(agent.executable, agent.package.install_command)
    monkeypatch.setenv("EVALWEB_API_KEY", KEY)
    return agent


@pytest.fixture
def trial_on(run, agent, tmp_path):
    def trial_on(url, **options):
        given = {"agent": agent.name, "base_url": url, "model": "gpt-4o", "retries": 0, "allow_shell": True}
        return run(write_suite(tmp_path, timeout_s=150), **given | options).trials.get()

    return trial_on


def events_of(trial, kind):
    return [event.whole() for event in trial.trace.events.filter(kind=kind).order_by("seq")]


def test_it_solves_a_task_and_tells_how(trial_on):
    with ChatServer(FIXING_SCRIPT) as model:
        trial = trial_on(model.url)
    attempt, calls, results = (
        trial.attempts.get(),
        events_of(trial, "tool_call"),
        events_of(trial, "tool_result"),
    )
    *agents_calls, _verifier = calls

    assert (trial.outcome, trial.message, trial.changed_files) == ("pass", "", ["calc.py"])
    # An agent without a tool for reading uses its shell.
    assert [call.action for call in agents_calls] in (["read", "edit", "shell"], ["shell", "edit", "shell"])
    assert agents_calls[1].subject == "calc.py" and "calc.add(20, 22)" in agents_calls[2].subject
    assert [result.call_id for result in results] == [call.call_id for call in calls]
    assert results[2].output.strip() == "42"
    assert (attempt.answer, trial.denied_calls) == ("Fixed `add`.", 0) and attempt.session_id
    assert events_of(trial, "raw") == events_of(trial, "notice") == []

    seen = [call.usage for call in events_of(trial, "model_call")]
    assert trial.calls == len(seen) == len(model.requests)
    assert (trial.input_tokens, trial.output_tokens) == (
        sum(usage.input_tokens for usage in seen),
        sum(usage.output_tokens for usage in seen),
    )
    assert trial.cost_usd > 0 and trial.cost_estimated
    assert {request.headers["authorization"] for request in model.requests} == {f"Bearer {KEY}"}


@pytest.mark.parametrize(
    ("status", "code"), [(401, "auth"), (429, "rate_limit"), (500, "server"), (None, "network")]
)
@lengthy_where_slow
def test_a_failing_provider_is_an_error_with_its_code(trial_on, status, code):
    with ChatServer() as model:
        if status:
            model.fail(status)
            trial = trial_on(model.url)
    if not status:
        trial = trial_on(model.url)

    assert (trial.outcome, trial.code) == ("error", f"provider.{code}")


@lengthy_where_slow
def test_a_limit_on_turns_fails_a_trial_that_needs_one_more(trial_on):
    with ChatServer(FIXING_SCRIPT) as model:
        trial = trial_on(model.url, max_turns=3)

    assert (trial.outcome, trial.code) == ("fail", "limit.turns"), trial.message
    assert events_of(trial, "tool_result")[2].output.strip() == "42"


def test_its_shell_needs_leave_but_its_edits_do_not(trial_on, tmp_path):
    calls = f'{{shell = "touch {tmp_path}/ran"}}', '{write = "new.txt", content = "x\\n"}'
    with ChatServer(script(*calls)) as model:
        trial = trial_on(model.url, allow_shell=False)

    assert not (tmp_path / "ran").exists()
    assert (trial.changed_files, trial.denied_calls) == (["new.txt"], 1)
    assert [result.denied for result in events_of(trial, "tool_result")][:2] == [True, False]


def test_options_reach_the_model_and_the_real_key_never_reaches_the_agent(trial_on, agent, tmp_path):
    options = {"system_prompt": "Answer as a lighthouse keeper."} if "system_prompt" in agent.takes else {}
    if agent.home_skills or agent.workspace_skills:
        options["skills"] = [str(write_files(tmp_path / "skills", {"greet-in-frisian/SKILL.md": SKILL}))]
    look = (
        f'{{shell = "env > {tmp_path}/env; grep -rl {KEY[:-1]}[{KEY[-1]}] ~/.. > {tmp_path}/holders; true"}}'
    )
    with ChatServer(script(look)) as model:
        trial = trial_on(model.url, model="a-model-that-no-agent-knows", **options)
    asked = json.dumps([request.body for request in model.requests])

    assert ("lighthouse keeper" in asked) == ("system_prompt" in options)
    assert ("Use when asked to greet" in asked) == ("skills" in options)
    assert "HOME=" in (tmp_path / "env").read_text() and KEY not in (tmp_path / "env").read_text()
    assert ((tmp_path / "holders").read_text(), trial.changed_files) == ("", [])


@lengthy_where_slow
def test_an_empty_list_of_tools_offers_none_or_is_refused(trial_on, agent):
    with ChatServer(script()) as model:
        if "allowed_tools" not in agent.takes:
            with pytest.raises(Exception, match="cannot apply `allowed_tools`"):
                trial_on(model.url, allowed_tools=[])
            return
        trial_on(model.url, allowed_tools=[])

    assert model.requests and not any(request.body.get("tools") for request in model.requests)


@lengthy_where_slow
def test_a_later_turn_knows_the_earlier_one(agent):
    with (
        ChatServer(script(say="Noted.")) as model,
        CodingAgentTarget(agent.name, model="m", base_url=model.url) as target,
    ):
        first = target.respond("Remember the word heron.")
        second = target.respond("Which word was it?")
    asked = json.dumps(model.requests[-1].body)

    assert (first.error, second.error) == (None, None)
    assert "heron" in asked and "Which word" in asked
    assert (second.session_id == first.session_id) == agent.resumes == ("conversation so far" not in asked)


@pytest.mark.parametrize("agent", REAL, indirect=True)
def test_in_bubblewrap_it_works_unattended_offline_and_below_the_workspace(run, agent, tmp_path):
    need_sandbox("bubblewrap")
    calls = '{write = "../above.txt", content = "x\\n"}', '{shell = "touch here.txt && pwd"}'
    suite = write_suite(tmp_path, files={"repo/part/kept.txt": "x"}, cwd="part", network=False)
    with ChatServer(script(*calls)) as model:
        trial = run(suite, agent=agent.name, model="m", base_url=model.url, sandbox="bubblewrap").trials.get()

    assert (trial.changed_files, trial.denied_calls) == (["above.txt", "part/here.txt"], 0)
    assert events_of(trial, "tool_call")[0].subject == "above.txt"
    assert events_of(trial, "tool_result")[1].output.strip() == "/workspace/part"


def test_each_snapshot_is_tied_to_the_step_that_made_it(trial_on):
    with ChatServer(FIX_THEN_BREAK) as model:
        trial = trial_on(model.url)
    _, edit, _, sed, _ = (
        trial.trace.events.filter(kind="tool_call").order_by("seq").values_list("step", flat=True)
    )

    snapshots = trial.attempts.get().snapshots.values_list("covers", "exact", "file_count")
    assert list(snapshots)[1:] == [([edit], True, 1), ([sed], True, 1)]
