"""What a trial and an event cost in team mode: python -m benchmarks.sizing [--trials N] [--pgbouncer]

It starts PostgreSQL, Redis, a web process and a worker of its own. The agent is a shell script, so the
figures are evalweb's alone. Use a quiet machine: on a busy one, events are stored in cheaper batches.
"""

import argparse
import inspect
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from benchmarks import network
from benchmarks.noop import write_files
from tests.support.services import Postgres, Redis, Service, team_variables

CALLS, PAUSE_S, WATCH_S, POOL = 45, 0.2, 10, 10
_ADAPTER = """apiVersion: evalweb.agent/v1
kind: EvalAgentAdapter
metadata: {{id: {name}, version: 1.0.0}}
runtime: {{executable: {program}, install: {{kind: none}}}}
capabilities: {{singleTurn: true, structuredEvents: true}}
"""


class PgBouncer(Service):
    def __init__(self, folder, postgres):
        super().__init__(folder)
        self.behind = postgres.port
        self.url = postgres.url.replace(f":{postgres.port}/", f":{self.port}/") + "?pgbouncer=true"
        self.run_as = postgres.run_as

    def _command(self):
        settings = f"""
            [databases]
            postgres = host=127.0.0.1 port={self.behind} user=postgres
            [pgbouncer]
            listen_addr = 127.0.0.1
            listen_port = {self.port}
            unix_socket_dir =
            auth_type = any
            pool_mode = transaction
            default_pool_size = {POOL}
            max_client_conn = 500
        """
        (self.folder / "pgbouncer.ini").write_text(textwrap.dedent(settings))
        return [
            shutil.which("pgbouncer") or sys.exit("pgbouncer is not on PATH."),
            self.folder / "pgbouncer.ini",
        ]

    _answers = Redis._answers


def write_project(folder):
    """One task, and three agents: one ends at once, one waits, and one makes calls at a model's pace."""
    source, lines = inspect.getsource(argparse), []
    for call in range(CALLS):
        use = {"type": "tool_use", "id": f"c{call}", "name": "Bash", "input": {"command": f"cat {call}.py"}}
        result = {"type": "tool_result", "tool_use_id": f"c{call}", "content": source[call * 2000 :][:2000]}
        for role, part in (("assistant", use), ("user", result)):
            lines.append(json.dumps({"type": role, "message": {"role": role, "content": [part]}}))
    paced = f"while read -r line; do printf '%s\\n' \"$line\"; sleep {PAUSE_S}; done <<'END'\n"
    bodies = {"quick": "", "waiting": "sleep 3600", "busy": paced + "\n".join([*lines, "END"])}
    for name, body in bodies.items():
        program = folder / name / name
        done = json.dumps({"type": "result", "result": "Done."})
        adapter = _ADAPTER.format(name=name, program=program)
        script = f"#!/bin/sh\n[ \"$1\" = --version ] && exec echo 1.0.0\n{body}\necho '{done}'\n"
        write_files(program.parent, {name: script, "adapter.yaml": adapter})
        program.chmod(0o755)
    task = {"task.json": '{"verifier": "true"}', "instruction.md": "Look around.\n", "repo/a.py": source}
    write_files(folder / "evals/sizing/tasks/look", task)
    write_files(folder / "evals/sizing", {"suite.toml": 'purpose = "regression"\n'})


def family(pid):
    parent = psutil.Process(pid)
    return [parent, *parent.children(recursive=True)]


def total(processes, measure):
    found = 0
    for process in processes:
        with suppress(psutil.Error):
            found += measure(process)
    return found


class Team:
    def __init__(self, folder, cleanup, trials, pgbouncer):
        self.folder, self.cleanup, self.trials = folder, cleanup, trials
        self.postgres = cleanup.enter_context(Postgres(folder / "postgres", max_connections=trials + 100))
        self.redis = cleanup.enter_context(Redis(folder / "redis"))
        self.variables = team_variables(self.postgres.url, self.redis.url, str(folder / "blobs"))
        self.database = cleanup.enter_context(self.postgres.connect())
        self.web = self.start("serve", "--port", 0)
        self.web.stdout.readline()
        pooled = {}
        if pgbouncer:
            pooled["EVALWEB_DATABASE_URL"] = cleanup.enter_context(
                PgBouncer(folder / "pool", self.postgres)
            ).url
        self.worker = self.start("worker", "-c", trials, **pooled)

    def start(self, command, *arguments, **variables):
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "EVALWEB_ADAPTERS_DIR": str(self.folder)}
        env |= {"EVALWEB_HOME": str(self.folder / f"home-of-{command}"), **self.variables, **variables}
        env["PYTHONPATH"] = str(Path(__file__).parents[1])
        argv = [sys.executable, "-m", "evalweb", command, *map(str, arguments)]
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(argv, cwd=self.folder, env=env, stdout=subprocess.PIPE, stderr=log)
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.kill)
        return process

    def launch(self, agent, trials):
        return self.start("run", "sizing", "--agent", agent, "-k", trials, "-c", trials, "--yes", "--json")

    def run(self, agent, trials):
        """What the run added."""
        before, began = self.spent(), time.monotonic()
        report = self.launch(agent, trials).communicate()[0]
        if json.loads(report).get("experiments", [{}])[0].get("pass_hat_k") != 1:
            sys.exit(
                f"Not every trial passed:\n{report.decode()[:2000]}\n{(self.folder / 'log').read_text()}"
            )
        (added := self.spent()).subtract(before)
        added["seconds"] = time.monotonic() - began
        return added

    def ask(self, query):
        return float(self.database.execute(query).fetchone()[0] or 0)

    def spent(self):
        def cpu(pid):
            return total(family(pid), lambda process: sum(process.cpu_times()[:4]))

        worker = sum(psutil.Process(self.worker.pid).cpu_times()[:2])
        attempts = "SELECT sum(extract(epoch FROM ended_at - created_at)) FROM traces_trace"
        return Counter(
            worker=worker,
            children=cpu(self.worker.pid) - worker,
            postgres=cpu(self.postgres.process.pid),
            redis=cpu(self.redis.process.pid),
            events=self.ask("SELECT count(*) FROM traces_event"),
            running_s=self.ask(attempts),
            bytes=self.ask("SELECT pg_database_size(current_database())")
            + sum(blob.stat().st_size for blob in self.folder.glob("blobs/*/*")),
        )

    def at_rest(self):
        """What is held now, and the CPU seconds that each second costs."""
        before = self.spent()
        time.sleep(WATCH_S)
        (spent := self.spent()).subtract(before)

        def megabytes(pid):
            return total(family(pid), lambda process: process.memory_full_info().pss) / 1e6

        clients = "SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'"
        return Counter(
            {
                f"{name} CPU %": 100 * spent[name] / WATCH_S
                for name in ("worker", "children", "postgres", "redis")
            }
            | {
                "worker and children MB": megabytes(self.worker.pid),
                "web MB": megabytes(self.web.pid),
                "postgres MB": megabytes(self.postgres.process.pid),
                "connections": self.ask(clients),
            }
        )


def show(title, figures, each=1):
    print(
        f"{title}:", ", ".join(f"{name} {value / each:,.2f}" for name, value in figures.items()), flush=True
    )


def costs(spent):
    cpu = {f"{name} CPU ms": 1000 * spent[name] for name in ("worker", "children", "postgres", "redis")}
    return cpu | {"stored bytes": spent["bytes"]}


def measure(team):
    trials = team.trials
    team.run("quick", 2)
    show("At rest", idle := team.at_rest())

    launcher = team.launch("waiting", trials)
    while total(family(team.worker.pid), lambda process: process.name() == "sleep") < trials:
        if launcher.poll() is not None:
            sys.exit(f"The run has ended:\n{launcher.stdout.read().decode()[:2000]}")
        time.sleep(2)
    (held := team.at_rest()).subtract(idle)
    show("Each running trial", held, trials)
    if team.start("cancel", "latest", "--yes").wait():
        sys.exit((team.folder / "log").read_text())
    launcher.communicate()

    quick = team.run("quick", trials)
    show("Each trial, start to verdict", costs(quick), trials)

    # Few, so that the worker keeps up and stores each event on its own, which costs the most.
    busy = team.run("busy", few := 5)
    busy.subtract({name: value * few / trials for name, value in quick.items()})
    for name in ("worker", "postgres"):
        busy[name] -= (
            held[f"{name} CPU %"] / trials * busy["running_s"] + idle[f"{name} CPU %"] * busy["seconds"]
        ) / 100
    # The children's time is the script's own.
    show(
        "Each event",
        {name: cost for name, cost in costs(busy).items() if "children" not in name},
        busy["events"],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=40, help="at a time, on the one worker")
    parser.add_argument(
        "--pgbouncer", action="store_true", help=f"give the worker a pool of {POOL} connections"
    )
    given = parser.parse_args()
    network.leave([sys.executable, "-m", "benchmarks.sizing", *sys.argv[1:]])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="evalweb-sizing-")))
        folder.chmod(0o755)
        write_project(folder)
        measure(Team(folder, cleanup, given.trials, given.pgbouncer))


if __name__ == "__main__":
    main()
