"""Ten times the trials, the steps or the imported file: whole commands' time, and their peak memory."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path

import psutil

from benchmarks import noop
from benchmarks.bench import Bench, Usage
from benchmarks.results import Result, seconds
from benchmarks.viewers import our_server

MOST_TIME, MOST_MEMORY = 11, 1.25


def measure(bench: Bench) -> Iterator[Result]:
    bench = replace(bench, weighs=True)
    trials, steps = bench.size(100, quick=4), bench.size(1000, quick=50)
    homes: dict[int, Path] = {}

    def run_trials(count: int) -> Usage:
        return _project(bench).run(count)

    def run_steps(count: int) -> Usage:
        project = _project(bench, printed="".join(_session(count)))
        homes[count] = project.variables["EVALWEB_HOME"]
        return project.run(1)

    def serve_steps(count: int) -> Usage:
        # The smaller size takes well under a second, so one reading's ratio is mostly noise.
        return bench.fastest({"serve": lambda: _serve(bench, homes[count], count)}, rounds=3)["serve"]

    def import_steps(count: int) -> Usage:
        project = _project(bench)
        with (project.folder / "session.jsonl").open("w") as file:
            file.writelines(_session(count))
        usage = project.evalweb("trace", "import", "session.jsonl", "--yes", "--json")
        if (found := json.loads(usage.stdout)["traces"][0]["tool_calls"]) != count:
            raise RuntimeError(f"{found} of {count} steps were imported.")
        return usage

    yield from _tenfold("run", "trials", trials, run_trials)
    yield from _tenfold("run", "steps", steps, run_steps)
    yield from _tenfold("serve", "steps", steps, serve_steps)
    yield from _tenfold("trace import", "steps of JSONL", 2 * steps, import_steps)


def _tenfold(command: str, unit: str, count: int, work: Callable[[int], Usage]) -> Iterator[Result]:
    few, many = work(count), work(10 * count)
    name = f"`{command}`, {count:,} → {10 * count:,} {unit}"
    slower, larger = many.wall_s / few.wall_s, many.memory_mb / few.memory_mb
    yield Result(
        f"{name}: time",
        f"{seconds(few.wall_s)} → {seconds(many.wall_s)}",
        ratio=f"{slower:.1f}×",
        target=f"at most {MOST_TIME}×",
        holds=slower <= MOST_TIME,
    )
    yield Result(
        "… memory",
        f"{few.memory_mb:.0f} → {many.memory_mb:.0f} MB",
        ratio=f"{larger:.2f}×",
        target=f"flat: at most {MOST_MEMORY}×",
        holds=larger <= MOST_MEMORY,
    )


def _project(bench: Bench, *, printed: str = "") -> noop.Project:
    project = noop.Project(bench, printed=printed)
    project.evalweb("list")  # Making the data folder would flatter the ratio.
    return project


def _session(steps: int) -> Iterator[str]:
    """Shell calls with 2 KB of output each, as Claude Code prints and stores them."""
    for step in range(steps):
        call = {
            "type": "tool_use",
            "id": f"call_{step}",
            "name": "Bash",
            "input": {"command": f"check {step}"},
        }
        output = "".join(f"tests/test_{step}.py::test_case_{line} passed in 0.01 s\n" for line in range(42))
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
        for role, block in (("assistant", call), ("user", result)):
            message = {"id": f"{role}_{step}", "role": role, "content": [block]}
            record = {"type": role, "sessionId": "long", "uuid": message["id"], "message": message}
            yield json.dumps(record) + "\n"


def _serve(bench: Bench, home: Path, steps: int) -> Usage:
    """Reads every event of the one trace through the API, and notes the server's size after each page."""
    with our_server(bench, home) as server:
        living = (each for each in psutil.Process().children() if each.status() != psutil.STATUS_ZOMBIE)
        [process] = [each for each in living if "serve(" in " ".join(each.cmdline())]
        client, peak = HTTPConnection(server.url.removeprefix("http://")), 0

        def get(path: str) -> dict:
            client.request("GET", f"/api/v1/{path}", headers={"Authorization": f"Bearer {server.token}"})
            return json.load(client.getresponse())

        trace, after, calls = get("traces")["items"][0]["id"], 0, 0
        started, cpu_before = time.perf_counter(), sum(process.cpu_times()[:2])
        while after is not None:
            page = get(f"traces/{trace}/events?after={after}")
            after, peak = page["next_after"], max(peak, process.memory_info().rss)
            calls += sum(event.get("name") == "Bash" for event in page["items"])
        if calls != steps:
            raise RuntimeError(f"{calls} of {steps} steps were served.")
        return Usage(time.perf_counter() - started, sum(process.cpu_times()[:2]) - cpu_before, peak / 1e6, "")
