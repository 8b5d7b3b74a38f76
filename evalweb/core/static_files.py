"""Serves static files on the event loop. A page asks for a dozen, and Django starts a thread for each."""

from typing import Any

from asgiref.typing import ASGI3Application, ASGIReceiveCallable, ASGISendCallable
from whitenoise.middleware import WhiteNoiseMiddleware

from evalweb.core.middleware import SECURITY_HEADERS

_PASSED_ON = {b"if-none-match": "HTTP_IF_NONE_MATCH", b"if-modified-since": "HTTP_IF_MODIFIED_SINCE"}
_ALWAYS = {"X-Content-Type-Options": "nosniff", **SECURITY_HEADERS}


def with_static_files(application: Any) -> ASGI3Application:
    files = WhiteNoiseMiddleware().files

    async def serve(scope: Any, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
        if scope["method"] != "GET" or not (file := files.get(scope["path"])):
            await application(scope, receive, send)
            return
        asked = {
            _PASSED_ON[name]: value.decode("latin-1")
            for name, value in scope["headers"]
            if name in _PASSED_ON
        }
        response, body = file.get_response("GET", asked), b""
        fields = _ALWAYS | dict(response.headers)
        if response.file:
            with response.file as opened:
                body = opened.read()
            # WhiteNoise's is as of the start. After an upgrade in place, a browser would wait for the rest.
            fields["Content-Length"] = str(len(body))
        headers = [(name.encode(), value.encode()) for name, value in fields.items()]
        await send(
            {
                "type": "http.response.start",
                "status": int(response.status),
                "headers": headers,
                "trailers": False,
            }
        )
        await send({"type": "http.response.body", "body": body, "more_body": False})

    return serve
