"""Every parser of ours gets damaged copies of sound input, and may raise only its own clear error.

A new parser gets a row here. EVALWEB_TEST_EXAMPLES=2000 makes it a long run.
"""

import gzip
import io
import json
import os
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from django.db import transaction
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from evalweb.accounts.oidc_settings import read_oidc
from evalweb.authoring import filters, shell_commands, swe_bench, swe_bench_grader
from evalweb.catalog import matching, saved_patches
from evalweb.catalog.importing import import_folders
from evalweb.catalog.triggers import read_triggers
from evalweb.core.address import public_origin
from evalweb.core.database import database_settings
from evalweb.experiments import junit, rubrics, skipped_tests, steering_parts, trial_patch
from evalweb.experiments.harbor import read_rewards
from evalweb.traces import terminal
from evalweb.verifiers.crosscheck_question import Opinion
from runners import config
from runners.agents import codex_patch, get_agent
from runners.agents.adapters_file import read_adapter
from runners.agents.turn import Places
from runners.bridge.chat_backend import ChatBackend
from runners.bridge.protocols import ApiProtocol
from runners.bridge.script import parse_script
from runners.bridge.scripted import ScriptedBackend
from runners.bridge.server import shared_bridge
from runners.bridge.upstream import Upstream
from runners.conversations.deeds import deeds_of
from runners.conversations.users import Move
from runners.diffs import read_diff
from runners.events import Action, ToolCall
from runners.failures import InputError
from runners.judges.questions import Question, Unreadable
from runners.judges.rules import parse_rules
from runners.judges.settings import read_judge
from runners.process import Exit
from runners.skill_file import read_skill
from runners.turns import classify
from runners.workspace import trees
from runners.workspace.ignores import Patterns
from tests.limits import samples
from tests.limits.damage import damaged, one_byte_wrong
from tests.runners.bridge.clients import send
from tests.support.captures import a_turn
from tests.support.chat_server import ChatServer
from tests.support.exchange import instance
from tests.support.stand_in import CAPTURES
from tests.support.suites import BUGGY, FIXING_SCRIPT, write_files
from tests.support.trajectories import atif, bring, harbor_job

EXAMPLES = int(os.environ.get("EVALWEB_TEST_EXAMPLES", 0))
REQUESTS = CAPTURES.parent / "requests"


@dataclass
class Parser:
    files: dict
    """Sound content by name, or a function that gives that. One of them is damaged each time."""
    read: Callable
    """Gets the folder that holds them."""
    clear: tuple = (InputError,)
    examples: int = 15
    damage: Callable = damaged


def of_bytes(sample, read, *clear, **more):
    return Parser({"it": sample}, lambda folder: read((folder / "it").read_bytes()), clear, **more)


def of_text(sample, read, *clear):
    return of_bytes(sample, lambda data: read(data.decode(errors="replace")), *clear)


def capture(name):
    return (CAPTURES / name).read_bytes()


def agent(name, stdout, beside=None):
    """`beside`: the files that its CLI writes, and that its reader follows."""

    def read(folder):
        events, places = [], Places(folder, folder / "home", folder / "scratch")
        reader = get_agent(name).reader(events.append, a_turn(), places)
        for line in (folder / "stdout").read_text(errors="replace").split("\n"):
            reader.feed(line)
            reader.poll()
        classify(reader.report, Exit(reader.finish(0, "")), "", 60)
        return events

    return Parser({"stdout": capture(stdout), **(beside or {})}, read, clear=())


def codex_with_its_session():
    thread = json.loads(capture("codex/tools.stdout.jsonl").splitlines()[0])["thread_id"]
    session = f"home/.codex/sessions/2026/01/05/rollout-1-{thread}.jsonl"
    return agent("codex", "codex/tools.stdout.jsonl", {session: capture("codex/tools.session.jsonl")})


def gemini_with_its_session():
    session = json.loads(capture("gemini-cli/tools.stdout.jsonl").splitlines()[0])["session_id"]
    path = f"home/.gemini/tmp/work/chats/session-1-{session[:8]}.jsonl"
    return agent(
        "gemini", "gemini-cli/tools.stdout.jsonl", {path: capture("gemini-cli/tools_resume.session.jsonl")}
    )


def import_trajectories(folder):
    report = bring(*folder.iterdir())
    if report.errors:
        raise InputError(report.errors[0].message)
    return report.traces or report.experiments


def trajectory(content, **more):
    content = json.dumps(content) if isinstance(content, dict) else content
    return Parser({"it.json": content}, import_trajectories, examples=5, **more)


def files_in(folder):
    return {
        str(path.relative_to(folder.parent)): path.read_bytes() for path in sorted(folder.rglob("*.json"))
    }


def a_harbor_job():
    with tempfile.TemporaryDirectory() as scratch:
        return files_in(harbor_job(Path(scratch, "job")))


def zipped(method, **members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, value in members.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.json"), json.dumps(value), method)
    return packed.getvalue()


def tasks(files):
    usual = {
        "suite.toml": "",
        "tasks/add/task.json": '{"verifier": "true"}',
        "tasks/add/instruction.md": "Fix it.",
    }

    def read(folder):
        if "tasks/add/task.toml" in files:
            write_files(folder, {"tasks/add/instruction.md": "Fix it.", "tasks/add/tests/test.sh": "true"})
        elif not any(name.startswith("cases") for name in files):
            write_files(folder, {name: text for name, text in usual.items() if name not in files})
        return [(each.task.suite.spec, each.task.current.spec) for each in import_folders([folder])]

    return Parser(files, read, examples=10)


def cases(kind, content):
    return tasks({f"cases.{kind}": content, "suite.toml": samples.CASE_SUITE.format(kind)})


def a_tree():
    with trees.TreeWriter(archive := io.BytesIO()) as tree:
        tree.add("src/" + "long" * 40, 0o100644, size=1, content=io.BytesIO(b"x"))
        tree.add("link", 0o120777, target="src")
    return archive.getvalue()[:3584]


def read_patch(data):
    trial_patch.parse_patch(data)
    return [(each.paths, [*each.new_lines()], [*each.binary_contents()]) for each in read_diff(data)]


def read_shell(line):
    for read in (shell_commands.tests_run_by, shell_commands.changes_files, shell_commands.is_inline_check):
        read(line)
    shell_commands.folder_after(line, ".")
    return deeds_of(ToolCall(call_id="1", name="Bash", action=Action.SHELL, subject=line))


def read_log(log):
    found = [swe_bench_grader.statuses(runner, log) for runner in swe_bench_grader.READERS]
    return [swe_bench_grader.report(each, [*each], ["x"], strict=True).tag for each in found if each]


def judge(shape, answer):
    return of_text(json.dumps(answer), Question("Judge.", {"patch": "+a"}, shape, {}).read, Unreadable)


def runner_file(name, text):
    before = text.replace("-q", "-x").replace("jest", "tap").encode()

    def read(data):
        steering_parts.npm_scripts(data)
        steering_parts.with_runner_part(name, data, before, ["test"])
        return steering_parts.with_runner_part(name, before, data, ["test"])

    return of_bytes(text, read)


def through_bridge(backend, path, body):
    granted = shared_bridge().grant(backend, model="m", emit=lambda event: None)
    with granted as grant, closing(send(grant, path, body)) as connection:
        status, text = (answer := connection.getresponse()).status, answer.read()
    # A crash is aiohttp's own page, which is no JSON, or a stream that breaks off.
    if status != 200:
        raise InputError(json.loads(text)["error"]["message"])
    return text


def scripted():
    script = '[[variants]]\n[[variants.turns]]\nthinking = "Hm."\nsay = "I look."\ncalls = [{shell = "ls"}]\n'
    return ScriptedBackend(parse_script(script, source="script"), cwd="/work", seed=1)


def request_of(name):
    request = json.loads((REQUESTS / f"{name}.request.json").read_text())
    return request["path"], json.dumps(request["body"]).encode()


def bridge_request(name):
    path, body = request_of(name)
    return of_bytes(body, lambda data: through_bridge(scripted(), path, data), InputError, examples=5)


def backend_stream(name, protocol=None):
    """A reply in the protocol of that request, passed through; with no protocol, translated from Chat."""

    def read(folder):
        with ChatServer() as server:
            server.answer((folder / "reply").read_bytes())
            backend = (
                Upstream(protocol, server.url, "dummy") if protocol else ChatBackend(server.url, "dummy")
            )
            return through_bridge(backend, *request_of(name))

    sound = request_of(name if protocol else "opencode/tools")
    return Parser(lambda: {"reply": through_bridge(scripted(), *sound)}, read, examples=5)


def read_variables(folder):
    variables = config._parsed(config.read_text(folder / ".env"), folder / ".env")
    read_oidc(variables)
    public_origin(variables.get("EVALWEB_PUBLIC_URL"))
    return database_settings(variables.get("EVALWEB_DATABASE_URL"), folder)


VARIABLES = """# The team's
EVALWEB_DATABASE_URL=postgres://ann:dummy@127.0.0.1:5432/evals?sslmode=require
export EVALWEB_PUBLIC_URL="http://127.0.0.1:8000"
EVALWEB_OIDC_ISSUER='http://127.0.0.1:9000'
EVALWEB_OIDC_CLIENT_ID=evalweb
EVALWEB_OIDC_CLIENT_SECRET=dummy
"""
RULES = {"rules": [{"in": "patch", "has": ["round"], "answer": {"verdict": "fail"}}]}
SESSIONS = [
    "claude-code/tools.session.jsonl",
    "codex/tools.session.jsonl",
    "opencode/tools_resume.session.json",
]
SESSIONS += [f"{name}/tools_resume.session.jsonl" for name in ("gemini-cli", "hermes")]
OUTPUTS = [f"{name}/tools.stdout.jsonl" for name in ("claude-code", "codex", "gemini-cli", "opencode")]
BY_PROTOCOL = {
    ApiProtocol.ANTHROPIC: "claude-code/thinking",
    ApiProtocol.RESPONSES: "codex/tools",
    ApiProtocol.GEMINI: "gemini-cli/tools",
    ApiProtocol.CHAT: "opencode/tools",
}

PARSERS = {
    "claude-code": agent("claude-code", "claude-code/tools.stdout.jsonl"),
    "claude-code, partial": agent("claude-code", "claude-code/partial_messages.stdout.jsonl"),
    "codebuddy": agent("codebuddy", "claude-code/subagent.stdout.jsonl"),
    "qoder": agent("qoder", "qoder/nologin.stdout.jsonl"),
    "codex": codex_with_its_session(),
    "gemini-cli": gemini_with_its_session(),
    "opencode": agent("opencode", "opencode/tools.stdout.jsonl"),
    "hermes": agent(
        "hermes",
        "hermes/tools.stdout.txt",
        {"scratch/hermes-events.jsonl": capture("hermes/tools.hooks.jsonl")},
    ),
    **{f"import {name}": trajectory(capture(name)) for name in [*SESSIONS, *OUTPUTS]},
    "import ATIF": trajectory(atif()),
    "import Inspect": trajectory(samples.INSPECT),
    "import SWE-agent": trajectory(samples.SWE_AGENT),
    "import mini-swe-agent": trajectory(samples.MINI_SWE_AGENT),
    "import Harbor job": Parser(a_harbor_job, import_trajectories, examples=2),
    "import gzip": trajectory(gzip.compress(json.dumps(atif()).encode(), mtime=0), damage=one_byte_wrong),
    "import zip": trajectory(zipped(zipfile.ZIP_DEFLATED, a=atif()), damage=one_byte_wrong),
    "import .eval": trajectory(
        zipped(
            zipfile.ZIP_LZMA,
            header=samples.INSPECT | {"samples": []},
            **{"samples/1": samples.INSPECT["samples"][0]},
        ),
        damage=one_byte_wrong,
    ),
    "task.json": tasks({"tasks/add/task.json": json.dumps(samples.TASK)}),
    "conversation": tasks({"tasks/add/task.json": json.dumps(samples.CONVERSATION)}),
    "instruction.md": tasks({"tasks/add/instruction.md": "Fix add.\n"}),
    "suite.toml": tasks({"suite.toml": samples.SUITE}),
    "Harbor task": tasks({"tasks/add/task.toml": samples.HARBOR}),
    "cases.jsonl": cases("jsonl", samples.lines(*samples.CASES)),
    "cases.json": cases("json", json.dumps(samples.CASES)),
    "cases.csv": cases("csv", samples.CASES_CSV),
    "adapter.yaml": Parser(
        {"my-agent/adapter.yaml": samples.example("agents/custom.md", "yaml")},
        lambda folder: read_adapter(folder / "my-agent/adapter.yaml"),
    ),
    "skill": Parser(
        {"pdf/SKILL.md": samples.SKILL, "pdf/triggers.toml": samples.example("skills.md", "toml")},
        lambda folder: read_triggers(
            folder / "pdf/triggers.toml", read_skill(folder / "pdf").described_as("B: it")
        ),
    ),
    "script.toml": of_text(FIXING_SCRIPT, lambda text: parse_script(text, source="it"), InputError),
    "judge rules": of_text(json.dumps(RULES), lambda text: parse_rules(text, source="it"), InputError),
    "--judge": of_text('{"provider": "mock", "model": "m"}', lambda text: read_judge(text, {}), InputError),
    ".env": Parser({".env": VARIABLES}, read_variables),
    "SWE-bench rows": Parser(
        {
            "rows.jsonl": samples.lines(
                instance(), instance(instance_id="Acme__calc-8", PASS_TO_PASS='["a.py::b"]')
            )
        },
        lambda folder: swe_bench.draft_suite(str(folder / "rows.jsonl"), pro=False),
    ),
    "SWE-bench logs": of_text(samples.TEST_LOG, read_log),
    "JUnit": Parser(
        {"it": samples.JUNIT}, lambda folder: junit.read_tests(folder / "it"), (junit.UnreadableReport,)
    ),
    "reward.json": of_bytes(
        '{"reward": 1, "style": 0.5}', lambda data: read_rewards("reward.json", data), ValueError
    ),
    "diff": of_bytes(samples.PATCH, read_patch),
    "saved patch": Parser(
        {"it": samples.PATCH, "calc.py": BUGGY},
        lambda folder: saved_patches.applicable((folder / "it").read_bytes(), folder),
    ),
    "Codex's patch": of_text(
        samples.CODEX_PATCH, lambda text: codex_patch.as_one_diff(codex_patch.patched_files(text))
    ),
    "tree": Parser(
        {"it": a_tree()},
        lambda folder: trees.unpack(io.BytesIO((folder / "it").read_bytes()), folder, under="tree"),
        damage=one_byte_wrong,
    ),
    ".gitignore": of_text(
        "*.py[cod]\n/build/**\n!a\\ b\n[a-z]?/\n", lambda text: [Patterns(text.split("\n")).match("a/b.pyc")]
    ),
    "shell": of_text(samples.SHELL, read_shell),
    "terminal": of_text("\x1b[31mred\x1b[0m\r\x1b]0;title\x07a\bb\n", terminal.printed),
    "session filter": of_text('agent:codex (is:failed or edits>0) -"a b"', filters.parse_filter, InputError),
    "answer": of_text(
        'So \\boxed{\\frac{1}{2}}, or $70,000.50 (-3e2).\n#### 12\n```json\n{"a": [1]}\n```',
        lambda text: [matching.compare(match, "12", text) for match in ("exact", "numeric", "json", "regex")],
    ),
    "skipped tests": Parser(
        {
            "test_a.py": '@pytest.mark.skipif(True, reason="no")\nclass TestA:\n    def test_b(self): pytest.skip("x")\n'
        },
        lambda folder: [
            skipped_tests.skipped_hidden(
                [{"name": "test_a.TestA.test_b", "status": "skipped", "message": "x", "detail": ""}],
                skipped_tests.sources(folder, ["test_a.py"]),
                folder / "start",
            )
        ],
        clear=(),
    ),
    **{name: runner_file(name, text) for name, text in samples.RUNNER_FILES.items()},
    "rubric reply": judge(rubrics.Grades, {"criteria": [{"number": 1, "reason": "It adds.", "met": True}]}),
    "crosscheck reply": judge(Opinion, {"reasons": "It adds.", "verdict": "pass"}),
    "user's reply": judge(Move, {"goal_met": False, "done": False, "message": "Go on."}),
    **{f"{protocol} request": bridge_request(name) for protocol, name in BY_PROTOCOL.items()},
    **{f"{protocol} stream": backend_stream(name, protocol) for protocol, name in BY_PROTOCOL.items()},
    **{f"stream for {protocol}": backend_stream(name) for protocol, name in list(BY_PROTOCOL.items())[:3]},
}


@pytest.mark.slow
@pytest.mark.timeout(240 + EXAMPLES)
@pytest.mark.parametrize("name", PARSERS)
def test_damaged_input_gets_a_clear_error_or_none(db, name):
    parser = PARSERS[name]
    sound = parser.files() if callable(parser.files) else parser.files
    sound = {path: text.encode() if isinstance(text, str) else text for path, text in sound.items()}

    def read(files):
        with tempfile.TemporaryDirectory() as folder, transaction.atomic():
            result = parser.read(write_files(Path(folder), files))
            transaction.set_rollback(True)
            return result

    # A seed is no simpler for being smaller, so there is nothing to shrink.
    @settings(
        max_examples=EXAMPLES or parser.examples,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.randoms(use_true_random=True))
    def read_damaged(chance):
        path = chance.choice(list(sound))
        with suppress(*parser.clear):
            read(sound | {path: parser.damage(sound[path], chance)})

    assert read(sound)
    read_damaged()
