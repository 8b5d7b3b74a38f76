"""Trials on a real Celery worker, behind a real Redis."""

import os
import subprocess
import sys
import tempfile

import pytest

from tests.support.command import trials_of
from tests.support.isolation import need_program
from tests.support.otlp import receiving
from tests.support.suites import eventually, is_running, write_suite

pytestmark = pytest.mark.slow


@pytest.fixture
def redis(evalweb):
    program = need_program("redis-server", hint="(apt-get install redis-server)")
    # A short path: a socket's is limited to about a hundred bytes.
    with tempfile.TemporaryDirectory() as folder:
        socket = f"{folder}/redis.sock"
        server = subprocess.Popen(
            [program, "--port", "0", "--unixsocket", socket, "--save", ""], stdout=subprocess.DEVNULL
        )
        eventually(lambda: os.access(socket, os.F_OK))
        evalweb.extra_env = {
            "EVALWEB_REDIS_URL": f"redis+socket://{socket}",
            "CELERY_BROKER_URL": "memory://theirs",
        }
        yield server
        server.kill()
        server.wait()


def test_a_worker_runs_the_trials_with_its_own_key_and_a_second_finishes_for_a_dead_one(
    evalweb, claude, redis, monkeypatch
):
    claude.does("start == 2 and time.sleep(600); fix(); finish()")
    write_suite(evalweb.folder)
    with monkeypatch.context() as launcher:
        launcher.delenv("ANTHROPIC_API_KEY")
        run = evalweb.start("run", "-y", "-c", "1", "--json")
    first = evalweb.start("worker")
    eventually(lambda: len(claude.pids) == 2)
    first.kill()
    second = evalweb.start("worker")

    evalweb.finish(run)

    trials = trials_of(evalweb.json("show"))
    assert [(trial["outcome"], trial["attempts"]) for trial in trials] == [
        ("pass", 1),
        ("pass", 2),
        ("pass", 1),
    ]
    assert not any(map(is_running, claude.pids))
    second.terminate()
    evalweb.finish(second)


def test_celerys_own_command_runs_trials_and_lets_them_finish(evalweb, claude, redis):
    claude.does("while not (notes / 'go').exists(): time.sleep(0.05)\nfix(); finish()")
    write_suite(evalweb.folder)
    run = evalweb.start("run", "-y", "-k", 1, "--json")
    env = {name: value for name, value in evalweb.env.items() if name != "CELERY_BROKER_URL"}
    argv = [sys.executable, "-m", "celery", "-A", "evalweb", "worker"]
    worker = subprocess.Popen(argv, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    evalweb.started.append(worker)
    eventually(lambda: claude.pids)

    worker.terminate()
    assert any("Warm shutdown" in line for line in worker.stdout)
    (claude.notes / "go").touch()

    evalweb.finish(worker)
    assert '"attempts": 1' in evalweb.finish(run).stdout


def test_a_redis_that_is_down_is_named(evalweb, claude, redis):
    write_suite(evalweb.folder)
    redis.kill()
    redis.wait()

    assert "Redis cannot be reached" in evalweb("run", "-y", status=2).stderr


def test_a_worker_exports_its_trials_by_its_own_variables(evalweb, claude, redis):
    write_suite(evalweb.folder)
    run = evalweb.start("run", "-y", "-k", "1")
    with receiving() as receiver:
        evalweb.extra_env["OTEL_EXPORTER_OTLP_ENDPOINT"] = receiver.url
        worker = evalweb.start("worker")
        assert "Each worker exports trials" in evalweb.finish(run).stderr
        worker.terminate()
        assert f"sent to OTLP at {receiver.url}" in evalweb.finish(worker).stderr
    assert receiver.spans()[0].attributes["evalweb.verdict"] == "pass"


def test_a_launch_wakes_the_workers_through_celery(evalweb, redis):
    # They would find the work a second later anyway, so no run shows whether the hint arrives.
    script = """
import threading, types
import evalweb.celery
from evalweb.jobs import broker
broker.listen(types.SimpleNamespace(wake=(woken := threading.Event()).set))
assert any(broker.announce(1) or woken.wait(0.2) for _ in range(500))
"""
    subprocess.run([sys.executable, "-c", script], env=evalweb.env, check=True)
