"""Every page and panel of a store with 100,000 trials, from the request to its last byte, over loopback."""

import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection

from benchmarks.bench import Bench
from benchmarks.results import Result, p95, seconds
from benchmarks.stores import store
from benchmarks.viewers import addresses, our_server

TARGET_S, REQUESTS, SLOWEST_LISTED = 0.3, 20, 10


def measure(bench: Bench) -> Iterator[Result]:
    sizes = {"tasks": bench.size(1000, quick=20), "runs": bench.size(40, quick=3)}
    home = store(bench, **sizes, lengths=[bench.size(5000, quick=100)])
    found = addresses(bench, home)
    times: dict[str, list[float]] = {path: [] for path in found["pages"]}
    with (
        our_server(bench, home) as server,
        closing(HTTPConnection(server.url.removeprefix("http://"))) as client,
    ):
        client.request("GET", f"/healthz?token={server.token}")
        with client.getresponse() as signed_in:
            signed_in.read()
            cookies = "; ".join(each.split(";")[0] for each in signed_in.headers.get_all("Set-Cookie", []))
        for _ in range(bench.size(REQUESTS, quick=1)):
            for path, taken in times.items():
                taken.append(_time(client, path, cookies))

    slowest = sorted(((p95(taken), path) for path, taken in times.items()), reverse=True)
    missed = sum(taken >= TARGET_S for taken, _ in slowest)
    for taken, path in slowest[: max(missed, SLOWEST_LISTED)]:
        print(f"\n{seconds(taken):>10}  {path[:100]}", end="", file=sys.stderr)
    print(file=sys.stderr)
    yield Result(
        f"Slowest of {len(times)} pages, at {found['trials']:,} trials and {found['events']:,} events",
        f"p95 {seconds(slowest[0][0])}",
        target=f"p95 under {seconds(TARGET_S)}",
        holds=not missed,
    )
    yield Result("… the pages over the target", str(missed))
    yield Result("… the highest median of a page", seconds(max(map(statistics.median, times.values()))))
    first_s, first = max((taken[0], path) for path, taken in times.items())
    yield Result(f"… the slowest first request to a new server, `{first[:30]}`", seconds(first_s))
    yield Result("… the median page", f"p95 {seconds(statistics.median(taken for taken, _ in slowest))}")


def _time(client: HTTPConnection, path: str, cookies: str) -> float:
    started = time.perf_counter()
    client.request("GET", path, headers={"Cookie": cookies})
    with client.getresponse() as response:
        response.read()
    taken = time.perf_counter() - started
    # A page that refuses to show itself also redirects; only a trial's address is meant to.
    if response.status != (302 if path.startswith("/trials/") else 200):
        raise RuntimeError(f"{path} answered {response.status}.")
    return taken
