"""No-op trials, four at a time, without isolation: the whole command."""

from collections.abc import Iterator

from benchmarks import noop
from benchmarks.bench import Bench
from benchmarks.results import Result, race


def measure(bench: Bench) -> Iterator[Result]:
    trials, project = bench.size(200, quick=20), noop.Project(bench)
    project.evalweb("list")  # A data folder is made once in its life.
    best = bench.fastest(
        {
            "evalweb": lambda: project.run(trials),
            "inspect": lambda: noop.run_inspect(bench, trials),
            "harbor": lambda: noop.run_harbor(bench, trials),
        },
        rounds=3,
    )
    yield race(f"{trials} no-op trials, 4 at a time", best, times_faster=2)
    first_use = noop.Project(bench).run(trials)
    yield race("… in a new data folder", best | {"evalweb": first_use}, times_faster=None)
    mock = project.run(trials, agent="mock")
    yield race("… with a Python agent that calls the bridge", best | {"evalweb": mock}, times_faster=None)
