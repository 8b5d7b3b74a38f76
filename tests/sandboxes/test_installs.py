"""Missing agents are installed by the real npm and pip, from a company registry that the test serves."""

import io
import json
import os
import pty
import shutil
import ssl
import subprocess
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.conf import settings

from runners.agents import get_agent
from runners.failures import InfrastructureError
from runners.sandboxes import images, installs
from runners.sandboxes.base import SandboxError
from tests.sandboxes.test_conformance import opened, sh
from tests.support.command import trials_of
from tests.support.isolation import need_program
from tests.support.sandboxes import need_sandbox
from tests.support.suites import write_files, write_suite

pytestmark = pytest.mark.slow

CLAUDE, HERMES, TOKEN = get_agent("claude-code"), get_agent("hermes"), "the-registrys-token"
STAND_IN = """#!/usr/bin/env node
if (process.argv.includes("--version")) { console.log("1.2.3"); process.exit(); }
require("fs").writeFileSync("calc.py", "def add(a, b):\\n    return a + b\\n");
console.log(JSON.stringify({type: "result", subtype: "success", result: "Done by a stand-in."}));
"""


def npm_package(url, name, version, program, script):
    manifest = {"name": name, "version": version, "bin": {program: "program"}}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for path, text in {"package.json": json.dumps(manifest), "program": script}.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size, entry.mode = len(text), 0o755
            tar.addfile(entry, io.BytesIO(text.encode()))
    listed = {"name": name, "versions": {version: manifest | {"dist": {"tarball": f"{url}/{program}.tgz"}}}}
    return {
        f"/{name.replace('/', '%2f')}": json.dumps(listed).encode(),
        f"/{program}.tgz": archive.getvalue(),
    }


def pip_package(version):
    archive, info = io.BytesIO(), f"hermes_agent-{version}.dist-info"
    with zipfile.ZipFile(archive, "w") as wheel:
        wheel.writestr("stand_in.py", "def main(): print('from pip')")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: hermes-agent\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/entry_points.txt", "[console_scripts]\nhermes = stand_in:main\n")
        wheel.writestr(f"{info}/RECORD", "")
    name = f"/hermes_agent-{version}-py3-none-any.whl"
    return {"/simple/hermes-agent/": f'<a href="{name}">wheel</a>'.encode(), name: archive.getvalue()}


@pytest.fixture
def registry(tmp_path_factory, monkeypatch):
    """Behind a CA of its own and, for npm, a token. No agent is on PATH."""
    folder, files, asked = tmp_path_factory.mktemp("registry"), {}, []
    certify = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([need_program("openssl"), *certify.split()], cwd=folder, check=True, capture_output=True)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            allowed = "hermes" in self.path or self.headers["Authorization"] == f"Bearer {TOKEN}"
            self.send_response(404 if self.path not in files else 200 if allowed else 401)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(files.get(self.path, b"") if allowed else b"")

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "ca.pem", folder / "key.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        url = f"https://127.0.0.1:{server.server_port}"
        files |= npm_package(url, CLAUDE.package.name, CLAUDE.package.version, "claude", STAND_IN)
        files |= pip_package(HERMES.package.version)
        write_files(
            folder, {"npmrc": f"registry={url}/\n{url.removeprefix('https:')}/:_authToken=${{NPM_TOKEN}}\n"}
        )
        node = subprocess.check_output([need_program("node"), "-p", "process.execPath"], text=True).strip()
        npm = Path(need_program("npm")).resolve()
        (folder / "tools").mkdir()
        (folder / "tools/node").symlink_to(node)
        (folder / "tools/npm").symlink_to(npm)
        for cli in filter(None, map(shutil.which, ("docker", "podman"))):
            (folder / "tools" / Path(cli).name).symlink_to(cli)
        for name, value in {
            "PATH": f"{folder}/tools:/usr/sbin:/usr/bin:/sbin:/bin",
            "NPM_CONFIG_USERCONFIG": folder / "npmrc",
            "NPM_CONFIG_CACHE": folder / "cache",
            "NPM_TOKEN": TOKEN,
            "NODE_EXTRA_CA_CERTS": folder / "ca.pem",
            "PIP_CERT": folder / "ca.pem",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{url}/simple",
            "ANTHROPIC_API_KEY": "a-dummy-key",
        }.items():
            monkeypatch.setenv(name, str(value))
        threading.Thread(target=server.serve_forever).start()
        yield SimpleNamespace(url=url, files=files, asked=asked, node=Path(node), npm=npm)
        server.shutdown()
    shutil.rmtree(settings.EVALWEB_HOME / "cache/agents", ignore_errors=True)


@pytest.mark.lengthy
def test_on_the_host_nothing_is_installed_unasked_and_later_runs_use_what_was(evalweb, registry, tmp_path):
    suite = write_suite(tmp_path, toml="trials = 1")
    for flags in ([], ["--collect", "--yes"], ["--yes", "--no-auto-install"]):
        assert "`claude` is not on PATH" in evalweb("run", suite, *flags, status=3).stderr
    assert not registry.asked

    def outcomes(*flags):
        [experiment] = evalweb.json("run", suite, *flags)["experiments"]
        return [trial["outcome"] for trial in trials_of(experiment)]

    def answer(typed, status):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, typed)
        return evalweb.finish(evalweb.start("run", suite, stdin=terminal), status).stderr

    assert f"Install {installs.requirement(CLAUDE)} into" in answer(b"n\n", 3) and not registry.asked
    assert outcomes("--yes") == ["pass"]

    registry.files.clear()
    assert "Install" not in answer(b"n\nn\n", 2)
    assert outcomes("--yes", "--no-auto-install") == ["pass"]


def test_a_suite_can_turn_installing_off(evalweb, registry, tmp_path):
    evalweb("run", write_suite(tmp_path, toml="auto_install = false"), "--yes", status=3)

    assert not registry.asked


@pytest.mark.parametrize(("agent", "says"), [(CLAUDE, "1.2.3\n"), (HERMES, "from pip\n")], ids=["npm", "pip"])
def test_bubblewrap_shows_an_install_but_no_more_of_the_data_folder(registry, agent, says):
    prefix = installs.install_on_host(agent, os.environ)

    with opened(need_sandbox("bubblewrap"), program=agent, hidden=(settings.EVALWEB_HOME,)) as box:
        _, out, err = sh(box, f"{box.locate(agent)} --version; ls {settings.EVALWEB_HOME}; touch {prefix}/x")

    assert out == f"{says}cache\n" and "Read-only" in err
    assert installs.version_in(prefix) == agent.package.version


def test_where_node_is_too_old_the_agent_gets_its_own(registry, tmp_path):
    newer = f'#!/bin/sh\necho newer >&2; exec {registry.node} "$@"\n'
    registry.files |= npm_package(registry.url, "node", "22.1.0", "node", newer)
    write_files(tmp_path, {"node": f'#!/bin/sh\n[ "$1" != -e ] && exec {registry.node} "$@"\n'})
    (tmp_path / "node").chmod(0o755)

    prefix = installs.install_on_host(CLAUDE, os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"})

    ran = subprocess.run([prefix / "bin/claude", "--version"], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("1.2.3\n", "newer\n")


def test_a_failed_or_slow_install_says_why_and_leaves_nothing(registry):
    with pytest.raises(SandboxError, match="(?s)Installing @anthropic-ai/claude-code@.* failed.*401"):
        installs.install_on_host(CLAUDE, os.environ | {"NPM_TOKEN": "wrong"})
    with pytest.raises(SandboxError, match="install_timeout_s"):
        installs.install_on_host(CLAUDE, os.environ, timeout_s=0.01)

    assert not installs.prefix_of(CLAUDE).exists()
    assert [installs.time_limit(get_agent(name)) for name in ("claude-code", "codex")] == [300, 600]


def test_in_docker_the_agent_is_installed_once_over_the_tasks_image(run, engine, registry, tmp_path):
    dockerfile = f"""FROM {os.environ["EVALWEB_IMAGE"]}
COPY tools /opt/tools
ENV PATH=/opt/tools:/usr/bin:/bin
"""
    suite = write_suite(tmp_path, files={"Dockerfile": dockerfile}, setup="touch /usr/share/set-up")
    tools = suite / "tasks/add/tools"
    shutil.copytree(registry.npm.parents[1], tools / "package")
    shutil.copy(registry.node, tools / "node")
    (tools / "npm").symlink_to(f"package/bin/{registry.npm.name}")

    trials = list(run(suite, sandbox="docker", scripted=True, checked=False, trials=2).trials.all())

    assert [trial.outcome for trial in trials] == ["pass"] * 2, trials[0].experiment.stop_message
    described = trials[0].attempts.get().sandbox
    assert described["installed"] == {"claude": CLAUDE.package.version}
    assert registry.asked.count("/claude.tgz") == 1 and not installs.on_host(CLAUDE)
    layer = images.with_agent(engine, images.inspect(engine, described["image"]), CLAUDE, None)
    look = "claude --version; ls /tmp; grep -rl _authToken= /opt/evalweb /root; true"
    assert engine.call("run", "--rm", "--network=none", layer.name, "sh", "-c", look) == "1.2.3\n"
    assert TOKEN not in engine.call("history", "--no-trunc", layer.name)


def test_in_docker_a_missing_agent_is_named_before_any_trial(run, engine, registry, tmp_path):
    with pytest.raises(InfrastructureError, match="has no `claude`.*turn `auto_install` on"):
        run(write_suite(tmp_path), sandbox="docker", auto_install=False)


def test_collect_installs_nothing_in_docker_and_says_that_a_run_would(evalweb, engine, registry, tmp_path):
    said = evalweb("run", write_suite(tmp_path), "--sandbox", "docker", "--collect").stderr

    assert "A run installs @anthropic-ai/claude-code" in said and not registry.asked
