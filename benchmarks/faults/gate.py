"""Every agent calls here in the middle of its work, and waits to be let through.

That counts agents without the database, and keeps work running for a fault to hit on a machine of any speed.
"""

import json
import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.faults.nodes import Node

_DAY_S = 86_400


@dataclass(eq=False)
class Agent:
    number: int
    task: str
    workspace: Path
    node: Node
    line: socket.socket
    held: bool = False
    let_through: bool = False

    @property
    def file(self) -> str:
        """What it writes once it is let through, which ties its patch to it."""
        return f"work-{self.number}"

    @property
    def alive(self) -> bool:
        # It sends nothing after its greeting, so only its end makes the line readable.
        return not select.select([self.line], [], [], 0)[0]


class Gate:
    def __init__(self, node_of: Callable[[Path], Node], counts: Callable[[Node], bool]) -> None:
        """`counts` says whether a node's agents count towards the peak."""
        self._node_of, self._counts = node_of, counts
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._lock = threading.Lock()
        self._present: list[Agent] = []
        self.agents: list[Agent] = []
        self.peak = self.allowance = 0
        threading.Thread(target=self._listen, daemon=True).start()

    def write_task(self, folder: Path) -> None:
        command = (
            # A daemon, which nothing but evalweb will end.
            f"setsid sleep {_DAY_S} >/dev/null 2>&1 & "
            f"exec 3<>/dev/tcp/127.0.0.1/{self._listener.getsockname()[1]} && "
            f'echo "{folder.name} $PWD" >&3 && read -r name <&3 && seq 50 > "$name" && cat "$name"'
        )
        script = f"""
            [[variants]]
            [[variants.turns]]
            say = "I will ask at the gate."
            calls = [{{tool = "Bash", input = {{command = {json.dumps(command)}, timeout = {_DAY_S}000}}}}]
            [[variants.turns]]
            say = "Done."
        """
        files = {
            "task.json": json.dumps({"verifier": "grep -qsx 50 work-*", "timeout_s": _DAY_S}),
            "instruction.md": "Ask at the gate, and write the file that it names.\n",
            "repo/README": f"{folder.name}\n",
            "solution/script.toml": script,
        }
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    def waiting(self) -> list[Agent]:
        with self._lock:
            return [each for each in self._living() if not (each.let_through or each.node.killed)]

    def is_gone(self, agent: Agent) -> bool:
        with self._lock:
            return agent not in self._living()

    def allow(self, count: int) -> None:
        """Let so many more through, as they come."""
        with self._lock:
            self.allowance += count
            self._admit()

    def release(self, agent: Agent) -> None:
        with self._lock:
            self._let_through(agent)

    def _listen(self) -> None:
        while True:
            line, _ = self._listener.accept()
            with line.makefile() as greeting:
                task, _, workspace = greeting.readline().strip().partition(" ")
            if not workspace:
                line.close()
                continue
            with self._lock:
                agent = Agent(len(self.agents), task, Path(workspace), self._node_of(Path(workspace)), line)
                self.agents.append(agent)
                self._present.append(agent)
                self.peak = max(self.peak, sum(self._counts(each.node) for each in self._living()))
                self._admit()

    def _living(self) -> list[Agent]:
        for agent in [each for each in self._present if not each.alive]:
            self._present.remove(agent)
            agent.line.close()
        return self._present

    def _admit(self) -> None:
        for agent in self._living():
            if self.allowance and not (agent.held or agent.let_through or agent.node.killed):
                self.allowance -= 1
                self._let_through(agent)

    def _let_through(self, agent: Agent) -> None:
        agent.let_through = True
        with suppress(OSError):
            agent.line.sendall(f"{agent.file}\n".encode())
