"""Websocket clients that, like the pages, note the last seq, and come back with it to any web process."""

import json
import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from benchmarks.faults.nodes import PATIENCE_S, Node


class Watcher:
    def __init__(self, path: str, servers: Callable[[], list[Node]]) -> None:
        self.path, self._servers = path, servers
        self.frames: list[dict[str, Any]] = []
        self.server: Node | None = None
        self.connections = 0
        self.done = False
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        draw = random.Random(self.path)
        while not self.done:
            if servers := [each for each in self._servers() if each.link()]:
                with suppress(OSError, EOFError, WebSocketException):
                    self._read(draw.choice(servers))
            self.server = None
            time.sleep(0.3)

    def _read(self, server: Node) -> None:
        address, token = server.link() or ("", "")
        after = self.frames[-1]["seq"] if self.frames else ""
        with connect(
            f"ws{address.removeprefix('http')}/ws/{self.path}/?ack=1&after={after}",
            additional_headers={"Authorization": f"Bearer {token}"},
            proxy=None,
            open_timeout=PATIENCE_S,
            ping_interval=None,
        ) as socket:
            self.connections += 1
            for message in socket:
                if "seq" not in (frame := json.loads(message)):
                    return
                frame.pop("steps", None)
                self.frames.append(frame)
                self.server = server
                if frame.get("ended") or frame.get("status") == "finished":
                    self.done = True
                    return
                socket.send("ack")
