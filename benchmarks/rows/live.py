"""From a line that an agent prints to its painted step, with 50 sockets on 8 live trials of a real run."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import cycle, islice

from benchmarks import noop
from benchmarks.bench import Bench
from benchmarks.installing import OURS
from benchmarks.results import Result, p95, seconds
from benchmarks.viewers import chromium, our_server, running, until, window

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
_NOTE = """
window.delays = new Map();
window.note = (who, text) => {
  for (const [, at] of text.matchAll(/printed_(\\d{13})/g))
    if (!delays.has(`${who} ${at}`)) delays.set(`${who} ${at}`, Date.now() - at);
};
"""
_WATCH_PAGE = """() => new MutationObserver(() => requestAnimationFrame(() => {
  const text = [...document.querySelectorAll("[data-step]")].map((step) => step.textContent).join(" ");
  setTimeout(() => note("page", text));
})).observe(document.body, { childList: true, subtree: true })"""
_WATCH_SOCKETS = """async (traces) => {
  const { follow } = await import("/static/js/socket.js");
  await Promise.all(traces.map((trace, who) => new Promise((opened) =>
    follow(`/ws/traces/${trace}/`, 0, (frame) => opened(note(who, JSON.stringify(frame.steps)))))));
}"""


def measure(bench: Bench) -> Iterator[Result]:
    steps, project = bench.size(40, quick=4), noop.Project(bench)
    go = project.folder / "go"
    (project.folder / "idle/idle").write_text(_AGENT.format(python=sys.executable, go=go, steps=steps))
    flags = ["-k", TRIALS, "-c", TRIALS, "--agent", noop.IDLE, "--sandbox", "local", "--yes", "--json"]
    with ExitStack() as stack:
        server = stack.enter_context(our_server(bench, project.variables["EVALWEB_HOME"]))
        browser = stack.enter_context(chromium())
        others, *pages = (stack.enter_context(window(browser, server)) for _ in range(WINDOWS + 1))
        command = [bench.program(OURS), "run", "noop", *flags]
        log = stack.enter_context(running(bench, command, cwd=project.folder, **project.variables))
        for _ in until(log):
            traces = [each["id"] for each in others.request.get("/api/v1/traces").json()["items"]]
            if len(traces) == TRIALS:
                break
        for page, trace in zip(pages, traces, strict=False):
            page.add_init_script(_NOTE)
            page.goto(f"/traces/{trace}/", wait_until="networkidle")
            page.evaluate(_WATCH_PAGE)
        others.add_init_script(_NOTE)
        others.goto("/account/")
        others.evaluate(_WATCH_SOCKETS, list(islice(cycle(traces), WINDOWS, SOCKETS)))
        go.touch()
        delays = []
        for page, sockets in [*((page, 1) for page in pages), (others, SOCKETS - WINDOWS)]:
            # A step that never comes is no measurement.
            page.wait_for_function(f"() => delays.size === {steps * sockets}", polling=1000)
            delays.append([ms / 1000 for ms in page.evaluate("[...delays.values()]")])

    painted, received = p95([delay for page in delays[:-1] for delay in page]), p95(delays[-1])
    yield Result(
        f"Agent's line to painted step, {SOCKETS} sockets on {TRIALS} live trials",
        f"p95 {seconds(painted)}",
        target=f"p95 under {seconds(TARGET_S)}",
        holds=painted < TARGET_S,
    )
    yield Result(f"… to the {SOCKETS - WINDOWS} sockets that paint nothing", f"p95 {seconds(received)}")
