"""The websockets' door: a Bearer token, or a session cookie sent by one of our own pages."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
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
from evalweb.core.faults import log_fault

Application = Callable[[dict[str, Any], Any, Any], Awaitable[None]]
Credentials = tuple[tuple[str, str], ...]

RECHECK_S = 2
SIGNED_OUT = 4401
_CREDENTIALS = ("authorization", "cookie", "host", "origin")

logger = logging.getLogger(__name__)
_open: dict[asyncio.Event, Credentials] = {}
_rechecking: asyncio.Task[None] | None = None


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
    global _rechecking
    signed_out = asyncio.Event()
    _open[signed_out] = tuple((name, headers[name]) for name in _CREDENTIALS if name in headers)
    if _rechecking is None:
        _rechecking = asyncio.create_task(_recheck())
    try:
        await signed_out.wait()
    finally:
        del _open[signed_out]
        if _rechecking and not _open:
            _rechecking.cancel()
            _rechecking = None


async def _recheck() -> None:
    """Asks the database, since another process may be the one that revokes. One connection serves all."""
    while True:
        await asyncio.sleep(RECHECK_S)
        try:
            refused = await database_sync_to_async(_refused)(set(_open.values()))
        except DatabaseError:  # While it is away the sockets have nothing to send either.
            continue
        except Exception:
            log_fault(logger, "The open sockets' sign-ins could not be checked")
            refused = set(_open.values())
        for signed_out, credentials in _open.items():
            if credentials in refused:
                signed_out.set()


def _refused(all_credentials: set[Credentials]) -> set[Credentials]:
    return {each for each in all_credentials if not _user(dict(each))}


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
