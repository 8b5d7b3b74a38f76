"""Each program's viewer as a running server, and how long a new browser takes to paint a text from it."""

import json
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks import noop
from benchmarks.bench import PEER_CODE, Bench
from benchmarks.installing import OURS, PEERS, ROOT
from benchmarks.stores import VERSION, store

ROUNDS = 3
# A new window is still starting its own processes for a while.
SETTLE_MS = 1500
PATIENCE_S = 300

_SERVE = "from evalweb.server import serve; serve(port=0, on_ready=lambda *said: print(*said, flush=True))"
# A task that is queued from an animation frame runs once that frame has been painted.
PAINTED = """
window.painted = (isThere) => new Promise((resolve) => {
  const look = () => isThere() ? setTimeout(() => resolve(performance.now())) : requestAnimationFrame(look);
  requestAnimationFrame(look);
});
window.inView = (text) => {
  const path = `//body//*[not(self::script)][text()[contains(., "${text}")]]`;
  const found = document.evaluate(path, document, null, XPathResult.UNORDERED_NODE_ITERATOR_TYPE);
  for (let element; (element = found.iterateNext()); ) {
    const { top, bottom } = element.getBoundingClientRect();
    if (bottom > Math.max(top, 0) && top < innerHeight) return true;
  }
  return false;
};
"""
_BYTES = "performance.getEntries().reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0)"


@dataclass(frozen=True)
class Server:
    url: str
    token: str = ""


@dataclass(frozen=True)
class Visit:
    seconds: float
    kilobytes: float
    """Up to a second after the paint."""


@contextmanager
def running(
    bench: Bench, command: Sequence[object], *, cwd: Path | None = None, **variables: object
) -> Iterator[Path]:
    """Gives the file that takes its output."""
    log = bench.folder() / "log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            cwd=cwd or bench.scratch,
            env=bench.environment(**variables),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        yield log
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()


def until(log: Path) -> Iterator[None]:
    """For a loop that waits for the program which writes this log."""
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline and "Traceback" not in log.read_text():
        yield
        time.sleep(0.1)
    raise RuntimeError(f"It did not get ready:\n{log.read_text()[-3000:]}")


@contextmanager
def our_server(bench: Bench, home: Path) -> Iterator[Server]:
    with running(bench, [bench.program(OURS, "python"), "-c", _SERVE], EVALWEB_HOME=home) as log:
        next(True for _ in until(log) if "evw_" in log.read_text())
        yield Server(*log.read_text().split()[-2:])


@contextmanager
def peer_server(bench: Bench, peer: str, folder: Path) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = {"inspect": ["--log-dir"], "harbor": ["--jobs", "--no-build"]}[peer]
    with running(bench, [bench.program(peer), "view", "--port", port, *flags, folder]) as log:
        for _ in until(log):
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
        yield Server(f"http://127.0.0.1:{port}")


def addresses(bench: Bench, home: Path) -> Any:
    """What `benchmarks.stores` says is in this data folder."""
    return json.loads(
        bench.run([sys.executable, "-m", "benchmarks.stores"], cwd=ROOT, EVALWEB_HOME=home).stdout
    )


@dataclass(frozen=True)
class Viewers:
    """All three, each showing one long trajectory and one large experiment."""

    servers: Mapping[str, Server]
    ours: Any
    steps: int
    tasks: int


@contextmanager
def viewers(bench: Bench) -> Iterator[Viewers]:
    steps, tasks = bench.size(5000, quick=100), bench.size(1000, quick=20)
    home = store(bench, tasks=tasks, runs=0, lengths=[steps, 10 * steps])

    def write_logs(folder: Path) -> None:
        bench.run([bench.program("inspect", "python"), PEER_CODE / "inspect_logs.py", folder, steps, tasks])

    def write_jobs(folder: Path) -> None:
        noop.run_harbor(bench, 1, jobs=(real := bench.folder()))
        bench.run([sys.executable, PEER_CODE / "harbor_jobs.py", *real.iterdir(), folder, steps, tasks])

    with ExitStack() as stack:
        ours = addresses(bench, home)
        servers = {OURS: stack.enter_context(our_server(bench, home))}
        for peer, write in zip(PEERS, (write_logs, write_jobs), strict=True):
            folder = bench.cached(f"{peer}-{VERSION}-{steps}-{tasks}", write)
            servers[peer] = stack.enter_context(peer_server(bench, peer, folder))
        yield Viewers(servers, ours, steps, tasks)


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextmanager
def window(browser: Browser, server: Server) -> Iterator[Page]:
    """Signed in, with an empty cache."""
    with browser.new_context(viewport={"width": 1440, "height": 900}, base_url=server.url) as context:
        context.set_default_timeout(PATIENCE_S * 1000)
        context.add_init_script(PAINTED)
        if server.token:
            context.request.get(f"/healthz?token={server.token}")
        page = context.new_page()
        page.wait_for_timeout(SETTLE_MS)
        yield page


def visit(page: Page, path: str, text: str) -> Visit:
    """From the start of navigation to the frame that paints `text` inside the window."""
    page.add_init_script(f"painted(() => inView({json.dumps(text)})).then((at) => (window.paintedAt = at))")
    page.goto(path)
    at = page.wait_for_function("() => window.paintedAt", polling=250).json_value()
    page.wait_for_timeout(1000)
    return Visit(at / 1000, page.evaluate(_BYTES) / 1000)


def first_paints(
    bench: Bench, browser: Browser, shown: Viewers, paths: Mapping[str, str], text: str
) -> dict[str, Visit]:
    """Each one's median visit. They take turns, so that a busy minute costs all of them alike."""
    visits: dict[str, list[Visit]] = {tool: [] for tool in paths}
    for _ in range(bench.size(ROUNDS, quick=1)):
        for tool, path in paths.items():
            with window(browser, shown.servers[tool]) as page:
                visits[tool].append(visit(page, path, text))
    return {
        tool: Visit(statistics.median(v.seconds for v in made), statistics.median(v.kilobytes for v in made))
        for tool, made in visits.items()
    }
