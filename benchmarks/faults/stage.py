"""One experiment under observation, and the faults that both modes share."""

import json
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.faults.checks import Attempt, Evidence, Hit, Start
from benchmarks.faults.gate import Agent, Gate
from benchmarks.faults.nodes import Database, Node, Stuck, T, until
from benchmarks.faults.watchers import Watcher

USUAL_LEASE_S = 30.0
# The short drill waits out the first. The second outlasts any restart on a slow machine.
SHORT_LEASE_S, LONG_LEASE_S = 4.0, 120.0
_TRIALS_A_TASK = 50

_ATTEMPTS = """
SELECT a.id, a.trial_id, t.task_name, a.outcome, a.code, CAST(a.changed_files AS text),
       (SELECT count(*) FROM experiments_verdict v WHERE v.attempt_id = a.id), r.id, r.last_seq,
       (SELECT count(*) FROM traces_event e WHERE e.trace_id = r.id)
FROM experiments_attempt a JOIN experiments_trial t ON t.id = a.trial_id
JOIN traces_trace r ON r.id = a.trace_id ORDER BY a.id
"""


class Stage:
    def __init__(
        self, folder: Path, *, seed: int, trials: int, limit: int, faults: int, lease_s: float
    ) -> None:
        self.folder, self.trials, self.limit, self.lease_s = folder, trials, limit, lease_s
        self.draw = random.Random(seed)
        self.variables: dict[str, str] = {}
        self.database = Database("")
        self.workspaces = folder / "tmp"
        self.nodes: list[Node] = []
        self.hits: list[Hit] = []
        self.watchers: dict[str, Watcher] = {}
        self.experiment = ""
        self.gate = Gate(self._node_of, self._counts)
        self._began = time.monotonic()
        # A fault uses up its victim and its share. Enough must be left to fill every place at the last one.
        self._share = (trials - limit) // faults - 1
        if self._share < 0:
            raise Stuck(f"{faults} faults need at least {faults + limit} trials.")

    def say(self, text: str) -> None:
        print(f"{time.monotonic() - self._began:6.0f} s {len(self.gate.agents):6} agents  {text}", flush=True)

    def start(self, *arguments: str, lease_s: float | None = None) -> Node:
        name = f"{arguments[0]}-{len(self.nodes)}"
        variables = self.variables | {"EVALWEB_LEASE_S": str(lease_s or self.lease_s)}
        node = Node(self.folder / name, list(arguments), variables, self.workspaces / name)
        self.nodes.append(node)
        return node

    def living(self, command: str) -> list[Node]:
        return [node for node in self.nodes if node.name.startswith(command) and not node.killed]

    def serve(self) -> Node:
        return self.start("serve", "--port", "0", "--json")

    def launch(self) -> Node:
        tasks = 1 if self.trials % _TRIALS_A_TASK else self.trials // _TRIALS_A_TASK
        suite = self.folder / "evals" / "drill"
        for number in range(tasks):
            self.gate.write_task(suite / "tasks" / f"task-{number}")
        (suite / "suite.toml").touch()
        flags = f"-y -a mock --sandbox local --allow-shell -k {self.trials // tasks} -c {self.limit}"
        # The faults come far more thickly than the usual three retries are meant for.
        run = self.start("run", str(suite), *flags.split(), "--retries", "20")
        self.wait("the first agent starts", lambda: self.gate.agents)
        self.experiment = self.database.value("SELECT id FROM experiments_experiment")
        self._watch(f"experiments/{self.experiment}")
        return run

    def wait(self, what: str, condition: Callable[[], T | None]) -> T:
        def unless_crashed() -> T | None:
            if value := condition():
                return value
            for node in self.nodes:
                if not (node.killed or node.may_fail) and (status := node.process.poll()):
                    raise Stuck(f"{node.name} exited with {status} before {what}.")
            return None

        return until(what, unless_crashed)

    def wait_until_ready(self) -> None:
        """A process that starts during an outage rightly refuses to."""
        for node in self.living("serve") + self.living("worker"):
            self.wait(f"{node.name} is ready", node.is_ready)

    @contextmanager
    def fault(self, name: str, on: Node | None = None, *, survives: bool) -> Iterator[tuple[Agent, Watcher]]:
        """Holds one agent at the gate, with a client on its trace. The others work on meanwhile."""
        self.wait_until_ready()
        victim, attempt, trace = self.wait("every place is taken", lambda: self._choose(on))
        watcher = self._watch(f"traces/{trace}")
        self.wait("a client follows the trace", lambda: watcher.frames and (watcher.server or watcher.done))
        for (other,) in self.database.rows("SELECT id FROM traces_trace WHERE ended_at IS NULL"):
            self._watch(f"traces/{other}")
        self.gate.allow(self._share)
        still_to_come = self.draw.randint(0, self._share)
        while (before := self.gate.allowance) > still_to_come:
            self.wait("another agent comes", lambda before=before: self.gate.allowance < before)
        time.sleep(self.draw.uniform(0, 0.3))
        self.say(name)
        yield victim, watcher
        self.hits.append(Hit(name, attempt, survives))
        if survives:
            self.gate.release(victim)
        self.wait(f"the agent that met the fault has ended ({name})", lambda: self.gate.is_gone(victim))

    def _choose(self, node: Node | None) -> tuple[Agent, int, str] | None:
        wrong = "SELECT code, message FROM experiments_trial WHERE outcome NOT IN ('', 'pass')"
        for code, message in self.database.rows(wrong):
            raise Stuck(f"A trial ended as {code}: {message}")
        if self.gate.allowance or len(waiting := self.gate.waiting()) < self.limit:
            return None
        if not (agents := [each for each in waiting if node in (None, each.node)]):
            return None
        agent = self.draw.choice(agents)
        rows = self.database.rows("SELECT id, trace_id, folder FROM experiments_attempt WHERE outcome = ''")
        for attempt, trace, folder in rows:
            if agent.workspace.is_relative_to(folder):
                agent.held = True
                return agent, attempt, trace
        return None

    def kill_web(self) -> None:
        with self.fault("kill -9 of a web process", survives=True) as (_, watcher):
            before = watcher.connections
            self.wait("the client is connected", lambda: watcher.server).kill()
            self.serve()
            self.wait("the client is back", lambda: watcher.connections > before)

    def pause(self, node: Node) -> None:
        name = f"{node.name} is frozen past its lease of {node.lease_s:g} s"
        with self.fault(name, node, survives=False):
            node.suspect = True
            node.pause()
            while self.database.is_locked():
                node.wake()
                time.sleep(0.05)
                node.pause()
            jobs = f"SELECT id FROM jobs_job WHERE state = 'running' AND worker LIKE '% {node.process.pid} %'"
            self.wait("another process takes its trials back", lambda: not self.database.rows(jobs))
            stale = self._folders_in_use(node)
            node.wake()
            self.wait("it ends their agents", lambda: stale.isdisjoint(self._folders_in_use(node)))
            node.suspect = False

    def finish(self, follower: Node) -> Evidence:
        self.gate.allow(100 * self.trials)
        while follower.running:
            before = len(self.gate.agents)
            until(
                "the run ends", lambda before=before: not follower.running or len(self.gate.agents) > before
            )
        follower.may_fail = True
        self.wait("every client has seen the end", lambda: all(each.done for each in self.watchers.values()))
        with suppress(Stuck):
            until("no agent process is left", lambda: not self._agent_processes())
        return self._evidence(follower.process.returncode)

    def clear(self) -> None:
        for watcher in self.watchers.values():
            watcher.done = True
        for node in self.nodes:
            node.kill()
        for process in self._agent_processes():
            with suppress(psutil.Error):
                process.kill()

    def _evidence(self, exit_status: int) -> Evidence:
        frames = {path.partition("/")[2]: each.frames for path, each in self.watchers.items()}
        return Evidence(
            planned=self.trials,
            exit_status=exit_status,
            outcomes=dict(self.database.rows("SELECT id, outcome FROM experiments_trial")),
            attempts=[
                Attempt(*row[:5], json.loads(row[5]), *row[6:]) for row in self.database.rows(_ATTEMPTS)
            ],
            starts=[Start(agent.task, agent.file) for agent in self.gate.agents],
            hits=self.hits,
            limit=self.limit,
            peak=self.gate.peak,
            processes_left=[f"{each.pid} {each.info['name']}" for each in self._agent_processes()],
            seqs_seen={
                trace: [event["seq"] for frame in seen for event in frame["events"]]
                for trace, seen in frames.items()
                if trace != self.experiment
            },
            outcomes_seen=[
                (trial["id"], trial["outcome"])
                for frame in frames[self.experiment]
                for trial in frame["trials"]
                if trial["outcome"]
            ],
            logs={node.name: node.log for node in self.nodes},
        )

    def _watch(self, path: str) -> Watcher:
        if path not in self.watchers:
            self.watchers[path] = Watcher(path, lambda: self.living("serve"))
        return self.watchers[path]

    def _agent_processes(self, under: Path | None = None) -> list[psutil.Process]:
        """Whatever works in one of this drill's workspaces, whoever its parent is by now."""
        everything, folder = psutil.process_iter(["cwd", "name"]), under or self.workspaces
        return [each for each in everything if Path(each.info["cwd"] or "/").is_relative_to(folder)]

    def _folders_in_use(self, node: Node) -> set[str]:
        """Not their processes: a supervisor lives on, and goes straight to the next attempt's workspace."""
        return {each.info["cwd"] for each in self._agent_processes(node.tmp)}

    def _node_of(self, workspace: Path) -> Node:
        return next(node for node in self.nodes if workspace.is_relative_to(node.tmp))

    def _counts(self, node: Node) -> bool:
        """Not one whose places were given away. With a short lease, a busy machine can cause that."""
        return not (node.killed or node.suspect) and node.lease_s >= USUAL_LEASE_S
