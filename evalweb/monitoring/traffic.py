"""Counts this process's requests and open sockets."""

import time
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

registry = CollectorRegistry()
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")

_requests = Counter("evalweb_http_requests", "Requests answered.", ["method", "status"], registry=registry)
_seconds = Histogram("evalweb_http_request_seconds", "Time until the answer began.", registry=registry)
_sockets = Gauge("evalweb_websockets", "Open websockets.", registry=registry, multiprocess_mode="livesum")


def counted(application: Any) -> Any:
    async def counting(scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] == "websocket":
            with _sockets.track_inprogress():
                await application(scope, receive, send)
            return
        began = time.perf_counter()

        async def sending(message: dict[str, Any]) -> None:
            if message["type"] == "http.response.start":
                # A client chooses the method, and must not be able to make up series.
                _requests.labels(
                    scope["method"] if scope["method"] in _METHODS else "other", message["status"]
                ).inc()
                _seconds.observe(time.perf_counter() - began)
            await send(message)

        await application(scope, receive, sending)

    return counting
