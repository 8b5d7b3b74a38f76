"""The time that the bridge adds to a model call.

The backend is a stand-in that answers at once. It, bridge and caller are three processes. Each round
asks the backend directly and then through the bridge, which records the call. The differences count.
"""

import http.client
import json
import multiprocessing
import socket
import statistics
import threading
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection

from aiohttp import web

from benchmarks.bench import Bench
from benchmarks.results import Result
from runners.bridge.chat_backend import ChatBackend
from runners.bridge.event_stream import data_events
from runners.bridge.server import shared_bridge

WARM_UP, TOKENS = 10, 20
SIZES = {"small request": (1, 5), "200 KB request": (201, 10)}
"""Messages of 1 KB, and the milliseconds that may be added."""
WORD = "benchmarked"
PATHS = {
    "chat": "/v1/chat/completions",
    "anthropic": "/v1/messages",
    "responses": "/v1/responses",
    "gemini": "/v1beta/models/m:streamGenerateContent?alt=sse",
}


def measure(bench: Bench) -> Iterator[Result]:
    spawning = multiprocessing.get_context("spawn")
    ours, theirs = spawning.Pipe()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        backend_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        servers = [
            spawning.Process(target=serve_backend, args=[listener], daemon=True),
            spawning.Process(target=serve_bridge, args=[backend_url, theirs], daemon=True),
        ]
        for server in servers:
            server.start()
    theirs.close()
    try:
        bridge, rounds = ours.recv(), bench.size(100, quick=20)
        for size, (messages, most_ms) in SIZES.items():
            added = [compare(backend_url, bridge, path, messages, rounds) for path in PATHS.values()]
            for until, times in zip(("first token", "whole reply"), zip(*added, strict=True), strict=True):
                worst, protocol = max(zip(times, PATHS, strict=True))
                yield Result(
                    f"Bridge, added to the {until}, {size}",
                    f"{min(times):.1f} to {worst:.1f} ms ({protocol})",
                    target=f"under {most_ms} ms",
                    holds=worst < most_ms,
                )
    finally:
        for server in servers:
            server.kill()


def serve_bridge(backend_url: str, caller: Connection) -> None:
    with shared_bridge().grant(ChatBackend(backend_url, None), model="m", emit=lambda event: None) as grant:
        caller.send((grant.url, grant.token))
        threading.Event().wait()


def serve_backend(listener: socket.socket) -> None:
    token = data_events({"choices": [{"delta": {"content": WORD}}]})
    usage = {"prompt_tokens": 1, "completion_tokens": TOKENS}
    end = data_events({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage})

    async def reply(request: web.Request) -> web.StreamResponse:
        await request.read()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(TOKENS):
            await response.write(token)
        await response.write_eof(end + b"data: [DONE]\n\n")
        return response

    app = web.Application()
    app.router.add_post("/v1/chat/completions", reply)
    web.run_app(app, sock=listener, print=None)


def request_body(path: str, messages: int) -> bytes:
    texts = [f"{number} " + "word " * 200 for number in range(messages)]
    if "v1beta" in path:
        contents = [
            {"role": ("user", "model")[n % 2], "parts": [{"text": text}]} for n, text in enumerate(texts)
        ]
        return json.dumps({"contents": contents}).encode()
    turns = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    return json.dumps(
        {"model": "m", "stream": True, "input" if "responses" in path else "messages": turns}
    ).encode()


def timed(url: str, path: str, body: bytes, token: str) -> tuple[float, float]:
    """Milliseconds to the first token and to the end."""
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    started = time.perf_counter()
    connection.request("POST", path, body, {"Authorization": f"Bearer {token}"})
    response = connection.getresponse()
    if not any(WORD.encode() in line for line in response):
        raise SystemExit(f"{path} gave no token (HTTP {response.status}).")
    first = time.perf_counter()
    response.read()
    ended = time.perf_counter()
    connection.close()
    return 1000 * (first - started), 1000 * (ended - started)


def compare(
    backend_url: str, bridge: tuple[str, str], path: str, messages: int, rounds: int
) -> tuple[float, float]:
    """The median milliseconds added to the first token and to the end."""
    direct_body, body = request_body(PATHS["chat"], messages), request_body(path, messages)
    (url, token), to_first, to_end = bridge, [], []
    for _ in range(WARM_UP + rounds):
        direct = timed(backend_url, PATHS["chat"], direct_body, "")
        bridged = timed(url, path, body, token)
        to_first.append(bridged[0] - direct[0])
        to_end.append(bridged[1] - direct[1])
        time.sleep(0.02)  # Or recording this call would slow the next direct one, and flatter the bridge.
    return statistics.median(to_first[WARM_UP:]), statistics.median(to_end[WARM_UP:])
