"""The first painted rows of a large experiment, in a browser with an empty cache."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.installing import OURS
from benchmarks.peers import viewed
from benchmarks.results import Result, race
from benchmarks.viewers import chromium, first_paints, viewers


def measure(bench: Bench) -> Iterator[Result]:
    with viewers(bench) as shown, chromium() as browser:
        paths = {OURS: shown.ours["experiment"], "inspect": "/#/logs/large.eval", "harbor": "/jobs/large"}
        visits = first_paints(bench, browser, shown, paths, viewed.task_name(0))
    work = f"First rows of an experiment of {shown.tasks * viewed.TRIALS_A_TASK:,} trials"
    yield race(work, {tool: each.seconds for tool, each in visits.items()}, times_faster=5)
