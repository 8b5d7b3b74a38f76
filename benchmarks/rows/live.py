"""From a line that an agent prints to its painted step, with 50 sockets on 8 live trials of a real run."""

import asyncio
import re
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack
from itertools import chain, cycle, islice

from websockets.asyncio.client import ClientConnection, connect

from benchmarks import noop
from benchmarks.bench import Bench
from benchmarks.installing import OURS
from benchmarks.results import Result, p95, seconds
from benchmarks.viewers import PATIENCE_S, Server, chromium, our_server, running, until, window

TRIALS, SOCKETS, WINDOWS, TARGET_S = 8, 50, 4, 0.25

# Two shell calls a second, each with 2 KB of output, once everyone is watching.
_AGENT = """#!{python} -I
import json, os, random, time

def say(role, **block):
    print(json.dumps(dict(type=role, message=dict(content=[block]))), flush=True)

say("assistant", type="text", text="Waiting.")
while not os.path.exists("{go}"):
    time.sleep(0.1)
for call in map(str, range({steps})):
    time.sleep(random.uniform(0.2, 0.6))
    command = "echo printed_%d" % (time.time() * 1000)
    say("assistant", type="tool_use", id=call, name="Bash", input=dict(command=command))
    time.sleep(0.1)
    say("user", type="tool_result", tool_use_id=call, content=("." * 63 + "\\n") * 32)
time.sleep(2)
print(json.dumps(dict(type="result", result="Done.")))
"""
_WATCH_PAGE = """() => {
  window.delays = new Map();
  new MutationObserver((changes) => {
    const text = changes.flatMap((change) => [...change.addedNodes]).map((step) => step.textContent).join();
    requestAnimationFrame(() => setTimeout(() => {
      for (const [, at] of text.matchAll(/printed_(\\d{13})/g))
        if (!delays.has(at)) delays.set(at, Date.now() - at);
    }));
  }).observe(document.getElementById("steps"), { childList: true });
}"""


def measure(bench: Bench) -> Iterator[Result]:
    steps, project = bench.size(40, quick=4), noop.Project(bench)
    go = project.folder / "go"
    (project.folder / "idle/idle").write_text(_AGENT.format(python=sys.executable, go=go, steps=steps))
    flags = ["-k", TRIALS, "-c", TRIALS, "--agent", noop.IDLE, "--sandbox", "local", "--yes", "--json"]
    with ExitStack() as stack:
        server = stack.enter_context(our_server(bench, project.variables["EVALWEB_HOME"]))
        browser = stack.enter_context(chromium())
        pages = [stack.enter_context(window(browser, server)) for _ in range(WINDOWS)]
        command = [bench.program(OURS), "run", "noop", *flags]
        log = stack.enter_context(running(bench, command, cwd=project.folder, **project.variables))
        for _ in until(log):
            traces = [each["id"] for each in pages[0].request.get("/api/v1/traces").json()["items"]]
            if len(traces) == TRIALS:
                break
        for page, trace in zip(pages, traces, strict=False):
            page.goto(f"/traces/{trace}/", wait_until="networkidle")
            page.evaluate(_WATCH_PAGE)
        others = _listen(server, list(islice(cycle(traces), WINDOWS, SOCKETS)), steps, go.touch)
        received = stack.enter_context(ThreadPoolExecutor(1)).submit(asyncio.run, others)
        painted = []
        for page in pages:
            # A step that never comes is no measurement.
            page.wait_for_function(f"() => delays.size === {steps}", polling=1000)
            painted += [ms / 1000 for ms in page.evaluate("[...delays.values()]")]

    yield Result(
        f"Agent's line to painted step, {SOCKETS} sockets on {TRIALS} live trials",
        f"p95 {seconds(p95(painted))}",
        target=f"p95 under {seconds(TARGET_S)}",
        holds=p95(painted) < TARGET_S,
    )
    yield Result(
        f"… to the {SOCKETS - WINDOWS} sockets that paint nothing", f"p95 {seconds(p95(received.result()))}"
    )


async def _listen(
    server: Server, traces: list[str], steps: int, when_open: Callable[[], None]
) -> list[float]:
    """Not in a browser, whose driver would relay every frame, on the cores that are being measured."""
    address, headers = server.url.replace("http", "ws", 1), {"Authorization": f"Bearer {server.token}"}
    async with asyncio.timeout(PATIENCE_S), AsyncExitStack() as opened:
        sockets = [
            await opened.enter_async_context(
                connect(f"{address}/ws/traces/{trace}/?ack=1", additional_headers=headers, proxy=None)
            )
            for trace in traces
        ]
        when_open()
        return list(chain(*await asyncio.gather(*(_delays(socket, steps) for socket in sockets))))


async def _delays(socket: ClientConnection, steps: int) -> list[float]:
    delays: dict[str, float] = {}
    while len(delays) < steps:
        frame = await socket.recv(decode=True)
        for at in re.findall(r"printed_(\d{13})", frame):
            delays.setdefault(at, time.time() - int(at) / 1000)
        await socket.send("ack")
    return list(delays.values())
