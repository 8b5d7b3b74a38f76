"""The websockets' door: a Bearer token, or a session cookie sent by one of our own pages."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from channels.db import database_sync_to_async
from django.conf import settings
from django.contrib.auth import get_user
from django.db import DatabaseError
from django.http import HttpRequest, parse_cookie
from django.http.request import split_domain_port, validate_host

from evalweb.accounts.models import User
from evalweb.accounts.rates import seconds_to_wait
from evalweb.accounts.sessions import rests_on_revoked_token
from evalweb.accounts.tokens import bearer_token, user_of_token

Application = Callable[[dict[str, Any], Any, Any], Awaitable[None]]

RECHECK_S = 2
SIGNED_OUT = 4401


def require_sign_in(inner: Application) -> Application:
    async def application(scope: dict[str, Any], receive: Any, send: Any) -> None:
        headers = {
            name.decode("latin-1").lower(): value.decode("latin-1") for name, value in scope["headers"]
        }
        user = await database_sync_to_async(_user)(headers)
        if not user or seconds_to_wait(user, headers.get("authorization", "")):
            await refuse(scope, receive, send)
            return
        signed_out = asyncio.create_task(_until_signed_out(headers))
        try:
            await inner(scope | {"user": user}, partial(_receive_until, signed_out, receive), send)
            if signed_out.done():
                await send({"type": "websocket.close", "code": SIGNED_OUT})
        finally:
            signed_out.cancel()

    return application


async def _until_signed_out(headers: dict[str, str]) -> None:
    """Asks the database, since another process may be the one that revokes."""
    while True:
        await asyncio.sleep(RECHECK_S)
        # While the database is away the socket has nothing to send either.
        with suppress(DatabaseError):
            if not await database_sync_to_async(_user)(headers):
                return


async def _receive_until(signed_out: asyncio.Task[None], receive: Any) -> Any:
    """To the consumer it looks as if the client had left, so it cleans up in its usual way."""
    message = asyncio.ensure_future(receive())
    try:
        await asyncio.wait([message, signed_out], return_when=asyncio.FIRST_COMPLETED)
        return {"type": "websocket.disconnect", "code": SIGNED_OUT} if signed_out.done() else message.result()
    finally:
        message.cancel()


async def refuse(scope: dict[str, Any], receive: Any, send: Any) -> None:
    """Answers the handshake with 403."""
    await receive()
    await send({"type": "websocket.close"})


def _user(headers: dict[str, str]) -> User | None:
    if (token := bearer_token(headers.get("authorization", ""))) is not None:
        return user_of_token(token)
    if not _from_our_page(headers):
        return None
    request = HttpRequest()
    session_key = parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME)
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
    user = get_user(request)
    return user if isinstance(user, User) and not rests_on_revoked_token(request) else None


def _from_our_page(headers: dict[str, str]) -> bool:
    # The port counts: a page on another port of this host is sent our cookie too.
    host = headers.get("host", "")
    allowed = validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
    ours = (f"http://{host}", f"https://{host}", *settings.CSRF_TRUSTED_ORIGINS)
    return allowed and headers.get("origin") in ours
