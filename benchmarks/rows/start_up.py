"""The whole `--help` command."""

from collections.abc import Iterator
from functools import partial

from benchmarks.bench import TOOLS, Bench
from benchmarks.results import Result, race


def measure(bench: Bench) -> Iterator[Result]:
    commands = {tool: partial(bench.run, [bench.program(tool), "--help"]) for tool in TOOLS}
    yield race("`--help`", bench.fastest(commands, rounds=5), times_faster=5)
