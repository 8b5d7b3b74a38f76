"""Daphne stores a whole body before Django hears of it, so one that is too large is refused here."""

import json
from typing import Any

from daphne.server import Server, twisted_loop  # isort: skip  # It must install its reactor first.
from daphne.http_protocol import HTTPFactory, WebRequest

from evalweb.core.bodies import too_large
from runners import limits

# Closing at once would reset the connection, and a client that is still sending would lose the answer.
_LINGER_S = 10


class _Request(WebRequest):  # type: ignore[misc]
    _received, _refused = 0, False

    def gotLength(self, length: int | None) -> None:
        # Twisted would parse a whole upload on the event loop, for nobody to read.
        self._parsePOSTFormSubmission = False
        super().gotLength(length)
        self._weigh(length or 0)

    def handleContentChunk(self, data: bytes) -> None:
        self._received += len(data)
        self._weigh(self._received)
        if not self._refused:
            super().handleContentChunk(data)

    def requestReceived(self, *request_line: bytes) -> None:
        if self._refused:
            self.loseConnection()
        else:
            super().requestReceived(*request_line)

    def _weigh(self, size: int) -> None:
        if self._refused or not size:
            return
        if why := too_large((self.getHeader(b"Content-Type") or b"").decode("latin-1"), size):
            self._refused = True
            self.requestHeaders.removeHeader(b"Expect")
            body = json.dumps({"detail": why}).encode()
            self.channel.write(
                b"HTTP/1.1 413 Content Too Large\r\nContent-Type: application/json\r\n"
                b"Connection: close\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
            )
            twisted_loop.call_later(_LINGER_S, self.loseConnection)


class _Factory(HTTPFactory):  # type: ignore[misc]
    def buildProtocol(self, addr: Any) -> Any:
        protocol = super().buildProtocol(addr)
        protocol.requestFactory = _Request
        return protocol


class BoundedServer(Server):  # type: ignore[misc]
    def __init__(self, application: Any, **options: Any) -> None:
        largest = dict.fromkeys(
            ["websocket_max_message_size", "websocket_max_frame_size"], limits.MESSAGE_BYTES
        )
        super().__init__(application, **largest, **options)

    def listen_success(self, port: Any) -> None:
        port.factory = _Factory(self)
        super().listen_success(port)
