"""A task that asks for nothing and always passes, and a run of it by each of the three programs."""

import json
from collections.abc import Mapping
from pathlib import Path

from benchmarks.bench import PEER_CODE, Bench, Usage

IDLE = "idle"
"""A custom agent that prints its final message and ends."""

_ADAPTER = """apiVersion: evalweb.agent/v1
kind: EvalAgentAdapter
metadata: {{id: idle, version: 1.0.0}}
runtime: {{executable: {program}, install: {{kind: none}}}}
capabilities: {{singleTurn: true, structuredEvents: true}}
"""


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


class Project:
    """A folder with the suite `noop`, the idle agent, and a data folder of its own."""

    def __init__(self, bench: Bench, repo: Mapping[str, str] | None = None, *, printed: str = "") -> None:
        """`printed` is what the idle agent prints before its final message."""
        self._bench, self.folder = bench, bench.folder()
        self.task = self.folder / "evals/noop/tasks/nothing"
        self.variables = {"EVALWEB_HOME": self.folder / "data", "EVALWEB_ADAPTERS_DIR": self.folder}
        program = self.folder / "idle/idle"
        result = json.dumps({"type": "result", "result": "Done."})
        steps = f"cat {program}.jsonl\n" if printed else ""
        write_files(
            self.folder,
            {
                "idle/adapter.yaml": _ADAPTER.format(program=program),
                "idle/idle": f"#!/bin/sh\n{steps}echo '{result}'\n",
                "idle/idle.jsonl": printed,
                "evals/noop/suite.toml": 'purpose = "regression"\n',
            },
        )
        program.chmod(0o755)
        write_files(
            self.task,
            {
                "task.json": '{"verifier": "true"}',
                "instruction.md": "Do nothing.\n",
                "solution/script.toml": '[[variants]]\nturns = [{say = "Done."}]\n',
            },
        )
        write_files(self.task / "repo", repo or {"README.md": "Nothing to see.\n"})

    def evalweb(self, *arguments: object) -> Usage:
        return self._bench.run(
            [self._bench.program("evalweb"), *arguments], cwd=self.folder, **self.variables
        )

    def run(self, trials: int, *, agent: str = IDLE, sandbox: str = "local", at_a_time: int = 4) -> Usage:
        flags = ["-k", trials, "-c", at_a_time, "--agent", agent, "--sandbox", sandbox, "--yes", "--json"]
        usage = self.evalweb("run", "noop", *flags)
        _expect("evalweb", json.loads(usage.stdout)["experiments"][0]["tasks"][0]["passed"], trials)
        return usage


def run_inspect(bench: Bench, trials: int) -> Usage:
    inspect, logs = bench.program("inspect"), bench.folder()
    flags = ["--epochs", trials, "--max-samples", 4, "--log-dir", logs, "--display", "none"]
    usage = bench.run([inspect, "eval", "inspect_noop.py", *flags], cwd=PEER_CODE)
    header = bench.run([inspect, "log", "dump", "--header-only", *logs.glob("*.eval")]).stdout
    results = json.loads(header)["results"]
    accuracy = results["scores"][0]["metrics"]["accuracy"]["value"]
    _expect("Inspect", accuracy * results["completed_samples"], trials)
    return usage


def run_harbor(bench: Bench, trials: int, *, jobs: Path | None = None) -> Usage:
    task, jobs = bench.folder(), jobs or bench.folder()
    write_files(
        task,
        {
            "task.toml": 'version = "1.0"\n',
            "instruction.md": "Do nothing.\n",
            "environment/Dockerfile": "FROM scratch\n",
            "tests/test.sh": '#!/bin/sh\necho 1 >"$TOP"/logs/verifier/reward.txt\n',
        },
    )
    flags = ["--agent", "nop", "--env", "harbor_folder:Folder", "-k", trials, "-n", 4, "--quiet", "--yes"]
    usage = bench.run([bench.program("harbor"), "run", "--path", task, "--jobs-dir", jobs, *flags])
    _expect("Harbor", sum(float(file.read_text()) for file in jobs.rglob("reward.txt")), trials)
    return usage


def _expect(tool: str, passed: float, trials: int) -> None:
    if passed != trials:
        raise RuntimeError(f"{tool} passed {passed:g} of {trials} trials.")
