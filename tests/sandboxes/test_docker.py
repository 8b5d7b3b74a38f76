"""What only the docker sandbox does. The rest is in the conformance suite."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from django.conf import settings

from runners.sandboxes import docker, docker_container, get_sandbox, images, sandbox_names
from runners.sandboxes.base import Limits, Needs, SandboxError
from runners.sandboxes.docker_engine import find_engine
from runners.workspace.copies import Workspace
from tests.sandboxes.test_conformance import ask_bridge, opened, sh, sleepers
from tests.support.isolation import need_agent_cli, need_program
from tests.support.sandboxes import isolating
from tests.support.suites import eventually, write_files, write_suite

__all__ = ["isolating"]

DOCKER = get_sandbox("docker")
slow = pytest.mark.slow


def containers(engine):
    return engine.call("ps", "--all", "--format", "{{.Names}}").split()


def stand_in_clis(folder, **scripts):
    for name, script in scripts.items():
        write_files(folder, {name: f"#!/bin/sh\n{script}\n"}).joinpath(name).chmod(0o755)
    return {"PATH": str(folder)}


def answering(info):
    return f"echo '{json.dumps(info)}'"


def test_docker_comes_between_bubblewrap_and_local():
    assert sandbox_names() == ["bubblewrap", "docker", "local"]


def test_the_first_cli_that_works_is_used_unless_one_is_chosen(tmp_path):
    host = stand_in_clis(
        tmp_path, docker="echo no daemon >&2; exit 1", podman=answering({"host": {"cpus": 3}})
    )

    assert find_engine(host).traits.cli == str(tmp_path / "podman")
    with pytest.raises(SandboxError, match=r"`docker info` failed \(no daemon\)"):
        find_engine(host | {"EVALWEB_CONTAINER_CLI": "docker"})
    with pytest.raises(SandboxError, match="names `dokcer`, which is not on PATH"):
        find_engine(host | {"EVALWEB_CONTAINER_CLI": "dokcer"})
    with pytest.raises(SandboxError, match="Neither"):
        find_engine({"PATH": str(tmp_path / "empty")})


def test_docker_desktop_refuses_a_task_without_network(tmp_path):
    host = stand_in_clis(tmp_path, docker=answering({"OperatingSystem": "Docker Desktop", "NCPU": 2}))

    with pytest.raises(SandboxError, match="Docker Desktop"), opened(DOCKER, host=host, network=False):
        pass


@slow
def test_in_a_virtual_machine_the_bridge_and_a_local_proxy_go_by_the_hosts_name(engine, monkeypatch):
    traits = replace(engine.traits, in_vm=True)
    monkeypatch.setattr(docker, "find_engine", lambda host, _: replace(engine, traits=traits, host=host))
    with opened(DOCKER, host={"https_proxy": "http://me@localhost:3128"}) as box:
        assert box.reach_bridge("http://127.0.0.1:81", None) == "http://host.docker.internal:81"
        assert box.env["https_proxy"] == "http://me@host.docker.internal:3128"


@slow
def test_nothing_that_a_command_prints_or_exits_with_is_taken_for_the_engines(engine):
    with opened(DOCKER) as box:
        said = "Error: no such container\nevalweb: started\nswept 9\n"
        for code in (125, 126, 127, 255):
            exited, out, err = sh(
                box, f'printf %s "$SAID"; printf %s "$SAID" >&2; exit {code}', env={"SAID": said}
            )
            assert (exited.code, out, err) == (code, said, said)
        assert sh(box, "kill -9 -1; kill -9 $$")[0].code == 137
        assert sh(box, "cat", stdin=b"x" * 3_000_000)[1] == "x" * 3_000_000
        assert sh(box, "exit 3", stdin=b"x" * 3_000_000)[0].code == 3


@slow
def test_a_container_that_is_removed_from_outside_is_the_sandboxs_failure(engine):
    with opened(DOCKER) as box:

        def remove():
            if (box.workspace.root / "running").exists():
                (box.workspace.root / "running").unlink()
                docker_container.remove(engine, box._container.name)

        with pytest.raises(SandboxError, match="stopped from outside"):
            sh(box, "touch running; sleep 600", checkpoint=remove)
        with pytest.raises(SandboxError, match="could not start a command"):
            sh(box, "true")


@slow
def test_limits_hold_and_running_out_of_memory_is_said(engine):
    with opened(DOCKER, limits=Limits(cpus=999, memory_mb=64, max_processes=40)) as box:
        exited, _, err = sh(box, "python3 -c 'b\"x\" * 10**9'")
        assert exited.code == 137 and "Out of memory" in err and "64 MB (`memory_mb`)" in err

        fill = "import subprocess as s\nfor n in range(99):\n    try: s.Popen(['sleep', '600'])\n    except OSError: break\nprint(n)"
        _, out, err = sh(box, "python3", stdin=fill.encode())
        assert 30 < int(out) < 40 and err == ""

        _, out, _ = sh(box, "grep -E 'CapBnd|NoNewPrivs' /proc/self/status")
        assert out.split() == ["CapBnd:", "00000000000000eb", "NoNewPrivs:", "1"]
        described = box.describe()
    assert described["limits"] == {"cpus": engine.traits.cpus, "memory_mb": 64, "max_processes": 40}
    assert described["image_id"] == images.inspect(engine, described["image"]).id


@slow
@pytest.mark.lengthy
def test_a_command_that_holds_every_process_slot_and_ignores_signals_is_still_ended(engine):
    fill = "import os, signal, time\nsignal.signal(15, signal.SIG_IGN)\nwhile True:\n    try: os.fork() or time.sleep(600)\n    except OSError: time.sleep(0.01)"
    with opened(DOCKER, limits=Limits(max_processes=30)) as box:
        assert sh(box, "python3", stdin=fill.encode(), timeout_s=3)[0].timed_out
        assert sh(box, "echo still usable")[1] == "still usable\n"


@slow
def test_a_command_at_its_time_limit_is_asked_to_end_first(engine):
    with opened(DOCKER) as box:
        exited, out, _ = sh(box, "trap 'echo saved; exit 9' TERM; sleep 600 & wait", timeout_s=2)

    assert (exited.timed_out, out) == (True, "saved\n")


@slow
def test_what_root_writes_becomes_the_host_users(engine):
    workspace = Workspace.create()
    workspace.root.mkdir()
    user = os.getuid() or 4321
    for folder in (workspace.root, workspace.home, workspace.scratch):
        os.chown(folder, user, -1)
    with DOCKER.open(workspace, Needs(), os.environ) as box:
        script = "umask 077; git init -q; git status && mkdir d && touch d/file ~/file && chown 99 d/file"
        assert sh(box, script)[0].code == 0
        assert {path.lstat().st_uid for path in (*workspace.root.rglob("*"), workspace.home / "file")} == {
            user
        }
    workspace.discard()


@slow
def test_a_key_is_in_no_command_line_record_or_saved_image(engine):
    key = f"it's {secrets.token_hex()} $(key)"
    with opened(DOCKER, env={"KEY": key}, secrets=(key,)) as box:
        seen = set()

        def look():
            if not seen and (box.workspace.root / "running").exists():
                seen.add(
                    subprocess.run(
                        ["grep", "-lF", "-f-", *Path("/proc").glob("[0-9]*/cmdline")],
                        input=key.encode(),
                        capture_output=True,
                    ).stdout
                )
                (box.workspace.root / "seen").touch()

        _, out, _ = sh(
            box, 'echo "$KEY"; touch running; until [ -e seen ]; do sleep 0.1; done', checkpoint=look
        )
        assert (out, seen) == (f"{key}\n", {b""})
        assert box.save_state() is None
        sh(box, "touch /usr/share/changed")
        records = engine.call("inspect", box._container.name) + engine.call(
            "image", "inspect", box.save_state()
        )
        assert key.split()[1] not in records

        sh(box, 'echo "token=$KEY" > /etc/npmrc')
        with pytest.raises(SandboxError, match="secret to /etc/npmrc"):
            box.save_state()


@slow
def test_a_setup_that_changes_the_system_is_paid_once_and_again_if_its_image_is_removed(
    run, engine, tmp_path
):
    setup = f"od -An -N8 -tx8 /dev/urandom > /usr/share/stamp # {tmp_path}"
    suite = write_suite(tmp_path, setup=setup, verifier="cat /usr/share/stamp")

    def stamp():
        trial = run(suite, agent="mock", sandbox="docker").trials.get()
        assert trial.outcome == "pass"
        return trial.attempts.get().verdicts.get().output

    first = stamp()
    assert stamp() == first
    records = (settings.EVALWEB_HOME / "cache/set-up").glob("*/record.json")
    [state] = [json.loads(text)["state"] for text in map(Path.read_text, records) if str(tmp_path) in text]
    engine.call("rmi", state)
    assert stamp() != first


OWNER = """
import os, sys
from runners.process import Command
from runners.sandboxes import get_sandbox
from runners.sandboxes.base import Needs
from runners.workspace.copies import Workspace
workspace = Workspace.create()
workspace.root.mkdir()
with get_sandbox("docker").open(workspace, Needs(), os.environ) as box:
    daemon = Command([box.shell, "-c", f"(setsid sleep {sys.argv[1]} &); sleep 600"], box.root, box.env, 600)
    box.run(daemon, stdout=print, checkpoint=lambda: None)
"""


@slow
def test_a_container_ends_by_itself_when_evalweb_is_killed(engine):
    seconds = f"600.{secrets.randbelow(10**9)}"
    with subprocess.Popen([sys.executable, "-c", OWNER, seconds], cwd=Path(__file__).parents[2]) as owner:
        try:
            eventually(lambda: sleepers(seconds))
            [name] = [each for each in containers(engine) if each.startswith(f"evalweb-{owner.pid}-")]
        finally:
            owner.kill()

    eventually(lambda: name not in containers(engine))
    assert not sleepers(seconds)


@slow
def test_only_leftovers_of_dead_owners_are_swept(engine):
    with subprocess.Popen(["true"]) as dead:
        pass
    live, marks = docker_container.identity()
    left, foreign, elsewhere = (f"evalweb-{dead.pid}-{secrets.token_hex(6)}" for _ in range(3))
    labels = {
        live: marks[2:],
        left: marks[2:],
        foreign: [],
        elsewhere: ["--label", "evalweb.owner=0@other/1"],
    }
    try:
        for name, label in labels.items():
            engine.call("create", "--name", name, *label, os.environ["EVALWEB_IMAGE"], "true")
        docker_container.remove_abandoned(engine)

        assert set(containers(engine)) & set(labels) == {live, foreign, elsewhere}
    finally:
        for name in labels:
            docker_container.remove(engine, name)


@slow
def test_without_a_network_the_forwarder_needs_python_or_node(engine, tmp_path):
    node = Path(subprocess.check_output([need_program("node"), "-p", "process.execPath"], text=True).strip())
    shutil.copy(node, tmp_path / "node")
    with (
        opened(DOCKER, network=False, env={"PATH": "/nowhere"}) as box,
        pytest.raises(SandboxError, match="needs python3 or node"),
    ):
        ask_bridge(box)
    with opened(DOCKER, network=False, env={"PATH": str(tmp_path)}, mounts=(tmp_path,)) as box:
        box.env["PATH"] = "/usr/bin"
        assert ask_bridge(box) == ("200\n", "")


@slow
@pytest.mark.parametrize("network", [True, False])
def test_the_real_claude_code_solves_a_task(run, isolating, tmp_path, network):
    claude = Path(need_agent_cli("claude", "npm install -g @anthropic-ai/claude-code")).resolve()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/claude").symlink_to(claude)
    shown = {"mounts": [str(tmp_path / "bin"), str(claude)], "env": {"PATH": f"/usr/bin:/bin:{tmp_path}/bin"}}
    suite = write_suite(tmp_path, network=network, **shown if isolating is DOCKER else {})

    trial = run(suite, agent="claude-code", scripted=True, sandbox=isolating.name).trials.get()

    outputs = [event.whole().output.strip() for event in trial.trace.events.filter(kind="tool_result")]
    assert (trial.outcome, trial.changed_files, trial.denied_calls) == ("pass", ["calc.py"], 0), trial.message
    assert "42" in outputs and trial.attempts.get().sandbox["name"] == isolating.name
