"""What one more no-op trial costs on a large repository, in bubblewrap, beside one `cp -a` of it."""

import random
import shutil
import statistics
from collections.abc import Iterator

from benchmarks import noop
from benchmarks.bench import Bench
from benchmarks.results import Result, seconds

MOST_COPIES = 3


def measure(bench: Bench) -> Iterator[Result]:
    files, more = bench.size(5000, quick=500), bench.size(10, quick=3)
    project = noop.Project(bench, _repository(files))

    def run(trials: int) -> float:
        return project.run(trials, sandbox="bubblewrap", at_a_time=1).wall_s

    def copy() -> float:
        usage = bench.run(["cp", "-a", project.task / "repo", bench.scratch / "copy"])
        shutil.rmtree(bench.scratch / "copy")
        return usage.wall_s

    run(1)  # It stores the task and unpacks its tree, once for all runs.
    trial_s, copy_s = [], []
    for _ in range(bench.size(3, quick=1)):
        trial_s.append((run(1 + more) - run(1)) / more)
        copy_s += [copy() for _ in range(3)]
    trial, one_copy = statistics.median(trial_s), statistics.median(copy_s)
    yield Result(
        f"A trial on {files:,} files, in bubblewrap",
        seconds(trial),
        ratio=f"{trial / one_copy:.1f}× `cp -a` ({seconds(one_copy)})",
        target=f"within {MOST_COPIES}×",
        holds=trial <= MOST_COPIES * one_copy,
    )


def _repository(files: int) -> dict[str, str]:
    """Twenty modules of about 4 KB to a folder."""
    draw = random.Random(0)
    modules = {
        f"src/package{n // 400}/part{n // 20}/module{n}.py": "".join(
            f"value_{line} = {draw.getrandbits(64)}\n" for line in range(draw.randrange(10, 250))
        )
        for n in range(files - 1)
    }
    return modules | {".gitignore": "build/\n*.log\n"}
