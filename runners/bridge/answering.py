"""Answers one request of an agent, by translating it or by passing it through."""

from contextlib import aclosing

from aiohttp import web

from runners.bridge import large_json
from runners.bridge.backend_errors import without_secrets
from runners.bridge.event_stream import EventStream
from runners.bridge.exchange import BackendError, Call, Finish, Reasoning, Text
from runners.bridge.fronts.base import Ask, Front
from runners.bridge.grant import Grant
from runners.bridge.passthrough import pass_through
from runners.bridge.upstream import Upstream
from runners.events import Usage
from runners.failures import InputError


async def answer(http: web.Request, front: Front, grant: Grant, *, counting: bool) -> web.StreamResponse:
    try:
        ask = await _read(http, front, grant, counting=counting)
        if not counting:
            await grant.wait_for_watcher(ask.text)
        if isinstance(grant.backend, Upstream) and grant.backend.protocol is front.protocol:
            return await pass_through(ask, front, grant, grant.backend)
        return await _translate(ask, front, grant)
    except InputError as error:
        return front.refuse(BackendError(400, str(error)))
    except web.HTTPRequestEntityTooLarge:
        most = f"The bridge takes requests of at most {http.client_max_size // 10**6} MB."
        return front.refuse(BackendError(413, f"{most} Shorten the conversation."))
    except RecursionError:
        return front.refuse(BackendError(400, "The request body is nested too deeply."))
    except BackendError as error:
        return front.refuse(error)


async def _read(http: web.Request, front: Front, grant: Grant, *, counting: bool) -> Ask:
    if (size := http.content_length or 0) > http.client_max_size:
        raise web.HTTPRequestEntityTooLarge(http.client_max_size, size)
    # An agent that printed its environment has the token in its conversation.
    text = without_secrets((await http.read()).decode("utf-8-sig", "replace"), [grant.token])
    try:
        body = large_json.parsed(text)
    except ValueError as error:
        raise InputError(f"The request body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise InputError("The request body must be a JSON object.")
    model = grant.model or http.match_info.get("model") or body.get("model")
    if not (model and isinstance(model, str)):
        raise InputError("model: name one, since the bridge was not given any")
    return Ask(http, text, body, model, counting)


async def _translate(ask: Ask, front: Front, grant: Grant) -> web.StreamResponse:
    request, reply = front.read(ask.body, model=ask.model, warn=grant.warn)
    if ask.counting:
        # An estimate, since Chat Completions has no way to ask.
        return web.json_response(front.counted(request.estimated_tokens()))
    streaming = front.wants_stream(ask)
    async with EventStream(
        ask.http, opening=reply.opening(), ping=reply.ping if streaming else bytes
    ) as stream:
        try:
            with grant.begin(front.protocol, ask.model, ask.public_body) as call:
                async with aclosing(grant.backend.reply(request, grant.warn)) as deltas:
                    async for delta in deltas:
                        call.observe(delta)
                        if isinstance(delta, Usage):
                            reply.usage = delta
                        elif isinstance(delta, Finish):
                            reply.finish = delta
                        elif (
                            isinstance(delta, Text | Reasoning | Call)
                            and (events := reply.add(delta))
                            and streaming
                        ):
                            await stream.send(events)
        except BackendError as error:
            if not stream.started:
                raise
            await stream.send(front.error_events(error, reply))
            return stream.response
        last_events = reply.close()
        if not streaming:
            return front.respond(ask, reply.whole())
        await stream.send(last_events)
    return stream.response
