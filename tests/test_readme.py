"""Follows README.md from top to bottom in a new repository, with a stand-in agent and a scripted model."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen
from xml.etree import ElementTree

import pytest

from tests.support.agent_homes import claude_session
from tests.support.chat_server import ChatServer
from tests.support.exchange import diff
from tests.support.suites import write_files

README = (Path(__file__).parents[1] / "README.md").read_text()

NOT_RUN = {
    "make demo": "It downloads packages. tests/demo/test_demo.py runs the demo.",
    "make test": "It runs this test.",
    "uv tool install .": "It downloads packages.",
    "uv tool install git+https://HOST/evalweb": "It downloads packages.",
    "evalweb worker": "It needs Redis. tests/cli/test_worker.py runs it.",
}
# What each of the others must print. All exit with 0.
SAYS = {
    "evalweb validate": "1 task: 1 validated",
    "export ANTHROPIC_API_KEY=...": "",
    "evalweb run billing -k 5": "4/5",
    "evalweb serve": "?token=",
    "evalweb run billing -a claude -a codex --model X --base-url URL": "billing · mock · X",
    "evalweb doctor": "from the scripted model",
    "evalweb diagnose refunds": "refunds: agent",
    "evalweb compare exp_01k2 latest": "+20 points",
    "evalweb new latest --validate": "evals/failures/tasks/",
    "evalweb candidates": "Refunds are still positive",
    "evalweb run failures": "1/1",
    "evalweb init recent --sessions --validate": "evals/recent",
    "evalweb run billing --yes --max-cost 20 --summary summary.md": "regression · finished",
    "evalweb report latest --format junit -o results.xml": "results.xml",
    "export EVALWEB_PUBLIC_URL=https://evals.example.com": "",
    "evalweb serve --port 8000": "?token=",
    "evalweb invite --role member": "http://127.0.0.1:",
    "EVALWEB_TOKEN=evw_... evalweb push latest --server https://evals.example.com": "/experiments/exp_",
}

BUGGY = 'def parse(text):\n    return float(text.lstrip("-"))\n'
FIXED = "def parse(text):\n    return float(text)\n"
TEST = 'from money import parse\n\n\ndef test_refund():\n    assert parse("-12.50") == -12.5\n'
# Where the README describes a file in brackets.
READERS_OWN = {"tests/test_refunds.py": TEST, "solution/reference.patch": diff("money.py", BUGGY, FIXED)}
# It fails one trial, so that the task is flaky.
STAND_IN = f"""
    try:
        (notes / "fail-once").unlink()
        Path("money.py").write_text({BUGGY!r} + "# Looks right to me.")
    except FileNotFoundError:
        Path("money.py").write_text({FIXED!r})
    finish()
"""
SCRIPT = f"""
[[variants]]
turns = [{{calls = [{{write = "money.py", content = '''{FIXED}'''}}]}}, {{say = "Fixed."}}]
"""


def commands(readme):
    """In order: each line of a shell block, and each command that the text or a comment quotes."""
    found = []
    for language, block, quoted in re.findall(r"(?ms)^```(\w*)\n(.*?)^```|`([^`]+)`", readme):
        if language in ("sh", "bash", "shell", "console", "") and block:
            for line in block.splitlines():
                command, _, comment = line.partition(" # ")
                found += [command.strip(), *commands(comment)]
        elif re.match(r"(\w+=\S+\s)*(evalweb|make|uv|pipx?)\s", quoted):
            found.append(" ".join(quoted.split()))
    return [command for command in found if command]


def first_task():
    files, folder = {}, ""
    for line in re.search(r"(?s)## A first task.*?```text\n(.*?)```", README)[1].splitlines():
        name, _, content = line.strip().partition(" ")
        if name.endswith("/"):
            folder = name
        else:
            content = READERS_OWN[name] if content.endswith(")") else content.strip()
            files[folder + name if line.startswith(" ") else name] = content
    return files


def test_every_command_is_run_or_has_a_reason():
    assert sorted(commands(README)) == sorted(SAYS | NOT_RUN)
    added = "Try `evalweb\nlist`.\n```sh\nmake lint   # or `evalweb show`\n```\n"
    assert commands(README + added) == [*commands(README), "evalweb list", "make lint", "evalweb show"]


class Reader:
    """Types the commands, with real values for the placeholders. It says yes, and keeps repeats few."""

    def __init__(self, evalweb, model):
        self.evalweb, self.server, self.link = evalweb, None, ""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = str(free.getsockname()[1])
        self.values = {
            "...": "dummy-key-of-the-test",
            "codex": "mock",
            "URL": model.url,
            "8000": port,
            "https://evals.example.com": f"http://127.0.0.1:{port}",
        }

    def type(self, command):
        words = []
        for word in shlex.split(command.removeprefix("export ")):
            name, is_variable, value = word.partition("=")
            if is_variable and not words:
                self.evalweb.extra_env[name] = self.values[value]
            else:
                words.append(self.values.get(word, word))
        match words[1:]:
            case []:
                return ""
            case ["serve", *flags]:
                return self.serve(flags or ["--port", "0"])
            case ["doctor"]:
                # The stand-in's check would call its vendor.
                words += ["-a", "mock"]
            case ["run", *_]:
                words += ["--yes", "--allow-shell", *([] if "-k" in words else ["-k", "1"])]
            case ["validate"]:
                words += ["--k", "1"]
        done = self.evalweb(*words[1:])
        return done.stdout + done.stderr

    def serve(self, flags):
        self.stop_serving()
        self.server = self.evalweb.start("serve", *flags)
        line = self.server.stdout.readline()
        assert line, self.server.stderr.read()
        self.link = line.split()[1]
        return line

    def stop_serving(self):
        if self.server:
            self.server.terminate()
            self.evalweb.finish(self.server)

    def page(self, path):
        address, _, token = self.link.partition("/?token=")
        with urlopen(Request(address + path, headers={"Authorization": f"Bearer {token}"})) as answer:
            return answer.read().decode()


def new_repository(folder):
    # Loading this environment's pytest plugins would take longer than all else.
    settings = "[pytest]\naddopts = --disable-plugin-autoload\n"
    red = 'import money\n\n\ndef test_sign():\n    assert money.parse("-1") < 0\n'
    write_files(folder, {"money.py": BUGGY, "tests/test_money.py": red, "pytest.ini": settings})
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Parse money"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    return subprocess.check_output([*git, "rev-parse", "--short", "HEAD"], text=True).strip()


@pytest.mark.slow
@pytest.mark.timeout(480)
def test_the_commands_work_in_their_order(evalweb, claude, migrated_home, tmp_path, monkeypatch):
    shop = evalweb.folder = tmp_path / "shop"
    commit = new_repository(shop)
    write_files(shop, {path: text.replace("4f2a9c1", commit) for path, text in first_task().items()})
    edit = (f"cat > money.py <<'EOF'\n{BUGGY}# Checked.\nEOF", "", False)
    red = ("python3 -m pytest -q", "1 failed", True)
    claude_session(tmp_path, "yesterday", "Refunds are still positive", edit, red, cwd=shop, commit=commit)
    claude.does(STAND_IN)
    (claude.notes / "fail-once").touch()
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    path = os.pathsep.join([str(claude.notes), str(Path(sys.executable).parent), os.environ["PATH"]])
    evalweb.extra_env = {"HOME": str(tmp_path), "PATH": path, "EVALWEB_SANDBOX": "local"}
    laptop, team = evalweb.home, shutil.copytree(migrated_home, tmp_path / "team")

    with ChatServer(SCRIPT) as model:
        reader = Reader(evalweb, model)
        for command in (each for each in commands(README) if each not in NOT_RUN):
            if "PUBLIC_URL" in command:
                assert "refunds" in reader.page("/triage/")
                evalweb.home = team
            elif " push " in command:
                evalweb.home = laptop
                reader.values["evw_..."] = reader.link.partition("token=")[2]
            said = reader.type(command)
            print(f"$ {command}\n{said}")
            assert SAYS[command] in said
            if first_run := re.search(r"exp_\w+", said):
                reader.values.setdefault("exp_01k2", first_run[0])

    assert model.requests
    assert "refunds" in (shop / "summary.md").read_text()
    assert [case.get("name") for case in ElementTree.parse(shop / "results.xml").iter("testcase")] == [
        "refunds"
    ]
    assert json.loads(reader.page("/api/v1/experiments"))["count"] == 1
    reader.stop_serving()
