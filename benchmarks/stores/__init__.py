"""Data folders for the rows about pages."""

import sys
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.installing import ROOT

VERSION = 1
"""Count it up when a change here makes the cached ones wrong. Migrations bring them up to date themselves."""


def store(bench: Bench, *, tasks: int, runs: int, lengths: list[int]) -> Path:
    """The demo, run for real, and what `growing` adds to it."""

    def build(home: Path) -> None:
        bench.run([sys.executable, "-m", "evalweb", "demo", "--no-serve", "--yes"], EVALWEB_HOME=home)
        bench.run([sys.executable, "-m", __name__, tasks, runs, *lengths], cwd=ROOT, EVALWEB_HOME=home)

    return bench.cached("-".join(map(str, ["store", VERSION, tasks, runs, *lengths])), build)
