"""The first painted step of a long trajectory, in a browser with an empty cache; and jumps within it."""

import random
import statistics
from collections.abc import Iterator

from playwright.sync_api import Browser

from benchmarks.bench import TOOLS, Bench
from benchmarks.installing import OURS
from benchmarks.peers import viewed
from benchmarks.results import Result, race, seconds
from benchmarks.viewers import ROUNDS, Viewers, chromium, first_paints, viewers, visit, window

MOST_KILOBYTES, JUMPS, JUMP_S, GROWTH = 500, 5, 0.1, 1.5
FIRST = viewed.step(1).said

_JUMP = """async (step) => {
  const { choose } = await import("/static/js/replay.js");
  await new Promise((resolve) => setTimeout(resolve, 300));
  const start = performance.now();
  choose(step);
  return (await painted(() => document.querySelector(`[data-step="${step}"][aria-current]`))) - start;
}"""


def measure(bench: Bench) -> Iterator[Result]:
    task = viewed.task_name(0)
    with viewers(bench) as shown, chromium() as browser:
        longer, long = shown.ours["longest"]
        paths = {
            OURS: long,
            "inspect": f"/#/logs/long.eval/samples/sample/{task}/1/transcript",
            "harbor": f"/jobs/long/trials/{task}__1",
        }
        visits = first_paints(bench, browser, shown, paths, FIRST)
        again = [_open_and_jump(browser, shown, longer) for _ in range(bench.size(ROUNDS, quick=1))]
    paint_s, jump_s = map(statistics.median, zip(*again, strict=True))

    times = {tool: each.seconds for tool, each in visits.items()}
    yield race(f"First painted step of {shown.steps:,}", times, times_faster=10)
    ours, inspect, harbor = (f"{visits[tool].kilobytes:,.0f} KB" for tool in TOOLS)
    small = visits[OURS].kilobytes < MOST_KILOBYTES
    yield Result("… bytes received", ours, inspect, harbor, target=f"under {MOST_KILOBYTES} KB", holds=small)
    growth = paint_s / times[OURS]
    yield Result(
        f"… of {10 * shown.steps:,} steps",
        seconds(paint_s),
        ratio=f"{growth:.1f}× the time",
        target=f"at most {GROWTH}×",
        holds=growth <= GROWTH,
    )
    yield Result(
        "… a jump within those", seconds(jump_s), target=f"under {seconds(JUMP_S)}", holds=jump_s < JUMP_S
    )


def _open_and_jump(browser: Browser, shown: Viewers, path: str) -> tuple[float, float]:
    with window(browser, shown.servers[OURS]) as page:
        opened = visit(page, path, FIRST)
        steps = random.Random(1).sample(range(100, 10 * shown.steps), JUMPS)
        return opened.seconds, statistics.median(page.evaluate(_JUMP, step) for step in steps) / 1000
