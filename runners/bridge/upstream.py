"""A model API on the network: its address, its credential, and what its answers mean."""

import io
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from urllib.parse import SplitResult, urlencode, urlsplit

import aiohttp

from runners import limits
from runners.bridge.backend_errors import fit_to_show, read_error, status_within
from runners.bridge.exchange import CUT_SHORT, BackendError, Delta, Json, Request, Warn
from runners.bridge.network import proxy_for, tls_context
from runners.bridge.protocols import ApiProtocol
from runners.failures import InputError

# Pings keep the agent waiting for good, so it falls to the bridge to give up on a silent backend.
TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=600)
# What a base URL may end with, beyond the API's root.
ENDPOINTS = {
    ApiProtocol.CHAT: "/chat/completions",
    ApiProtocol.ANTHROPIC: "/messages",
    ApiProtocol.RESPONSES: "/responses",
    ApiProtocol.GEMINI: "/models",
}
KEY_HEADERS = {ApiProtocol.ANTHROPIC: "x-api-key", ApiProtocol.GEMINI: "x-goog-api-key"}
SUBSCRIPTION_PREFIX, SUBSCRIPTION_BETA = "sk-ant-oat", "oauth-2025-04-20"
OWN_HEADERS = ("content-length", "transfer-encoding", "content-encoding", "accept-encoding", "connection")


class Upstream:
    """As it stands, a backend only for callers of its own protocol, which are passed through."""

    def __init__(
        self,
        protocol: ApiProtocol,
        base_url: str,
        api_key: str | None,
        *,
        headers: Mapping[str, str] = {},
        bearer: bool = False,
    ) -> None:
        key = (api_key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError("The API key holds a line break or a character outside ASCII. Copy it again.")
        self.protocol = protocol
        self._root = _root(base_url, protocol)
        self._proxy = proxy_for(self._root)
        self._tls = tls_context() if self._root.scheme == "https" else None
        self._subscription = protocol is ApiProtocol.ANTHROPIC and key.startswith(SUBSCRIPTION_PREFIX)
        own_header = None if bearer or self._subscription else KEY_HEADERS.get(protocol)
        credential = {own_header: key} if own_header else {"authorization": f"Bearer {key}"}
        self._headers = (credential if key else {}) | _checked(headers)
        named = [value for name, value in self._headers.items() if re.search("key|token|auth|secret", name)]
        self.secrets = [secret for secret in (key, *(value.rpartition(" ")[2] for value in named)) if secret]

    def reply(self, request: Request, warn: Warn) -> AsyncGenerator[Delta, None]:
        raise BackendError(
            400,
            f"The backend speaks {self.protocol.label} and this caller does not. The bridge translates only "
            "to Chat Completions: give it such an endpoint, or an agent of the backend's protocol.",
        )

    @asynccontextmanager
    async def post(
        self, path: str, data: bytes, *, headers: Mapping[str, str] = {}, query: Mapping[str, str] = {}
    ) -> AsyncIterator["Answer"]:
        """Any answer but a redirect. `path` starts at the API's root, and `headers` are in lower case."""
        url = self._root._replace(path=self._root.path + path)
        address = url._replace(query="").geturl()  # For messages: a query may hold a secret.
        # A connection per call: one that idled while a tool ran is often dead, and a POST is not retried.
        async with aiohttp.ClientSession(timeout=TIMEOUT) as session:
            try:
                response = await session.post(
                    url._replace(query="&".join(filter(None, [url.query, urlencode(query)]))).geturl(),
                    data=io.BytesIO(data),
                    headers=self._headers_with(headers),
                    proxy=self._proxy,
                    ssl=self._tls or True,
                    allow_redirects=False,
                )
            except (aiohttp.ClientError, OSError) as error:
                raise _unanswered(f"No answer from {address}.", error, self.secrets) from None
            try:
                if 300 <= response.status < 400:
                    # Not followed: the key must go nowhere but to the URL that the user gave.
                    target = fit_to_show(
                        response.headers.get("Location", "").partition("?")[0], secrets=self.secrets
                    )
                    raise BackendError(400, f"{address} redirects to {target}. Use that as the base URL.")
                yield Answer(response, address, self)
            finally:
                response.close()

    def _headers_with(self, callers: Mapping[str, str]) -> dict[str, str]:
        headers = {"content-type": "application/json", **callers, **self._headers}
        if self.protocol is ApiProtocol.ANTHROPIC:
            headers.setdefault("anthropic-version", "2023-06-01")
            lists = [given.get("anthropic-beta", "") for given in (callers, self._headers)]
            betas = ",".join([*lists, SUBSCRIPTION_BETA if self._subscription else ""]).split(",")
            if joined := ",".join(dict.fromkeys(filter(None, map(str.strip, betas)))):
                headers["anthropic-beta"] = joined
        return headers


class Answer:
    """A response whose body is still arriving. Reading it raises nothing but `BackendError`."""

    def __init__(self, response: aiohttp.ClientResponse, address: str, upstream: Upstream) -> None:
        self._response = response
        self._address = address
        self._upstream = upstream
        self._start = b""
        self.status = response.status
        self.headers = response.headers

    async def is_whole(self) -> bool:
        """The body decides, not its label: some backends ignore `stream`, and some mislabel either form."""
        while not self._start.strip() and (piece := await self._next_piece()):
            self._start += piece
        return self._start.lstrip().startswith((b"{", b"["))

    @property
    def may_be_stream(self) -> bool:
        return not self._start.strip() or self._response.content_type == "text/event-stream"

    async def pieces(self) -> AsyncIterator[bytes]:
        yield self._start
        size = len(self._start)
        while piece := await self._next_piece():
            if (size := size + len(piece)) > limits.DOCUMENT_BYTES:
                raise BackendError(502, f"The backend's reply is over {limits.DOCUMENT_BYTES // 10**6} MB.")
            yield piece

    async def read(self) -> bytes:
        return b"".join([piece async for piece in self.pieces()])

    def chunks_in(self, data: bytes) -> list[Json]:
        """The JSON objects of a whole body or of one event."""
        try:
            parsed = json.loads(data.decode("utf-8", "replace"))
        except (ValueError, RecursionError):
            raise BackendError(None, f"{CUT_SHORT} It held incomplete JSON.") from None
        chunks = parsed if isinstance(parsed, list) else [parsed]
        if not all(isinstance(chunk, dict) for chunk in chunks):
            raise self.wrong_protocol()
        return chunks

    def error_within(self, chunk: Json) -> BackendError | None:
        match chunk:
            case {"type": "response.failed", "response": dict(response)}:
                error = response.get("error") or "The backend ended its reply with an error."
            case _:
                error = chunk.get("error") or (chunk if chunk.get("type") == "error" else None)
        return self.refusal(json.dumps({"error": error}), status_within(error)) if error else None

    def refusal(self, complaint: str, status: int | None = None) -> BackendError:
        return read_error(status or self.status, complaint, self.headers, secrets=self._upstream.secrets)

    def wrong_protocol(self) -> BackendError:
        what = f"{self._response.content_type} that is no {self._upstream.protocol.label} reply"
        message = f"{self._address} answered with {what}. Check the base URL."
        return BackendError(400, fit_to_show(message, secrets=self._upstream.secrets))

    async def _next_piece(self) -> bytes:
        try:
            return await self._response.content.readany()
        except (aiohttp.ClientError, OSError) as error:
            raise _unanswered(CUT_SHORT, error, self._upstream.secrets) from None


def _unanswered(summary: str, error: Exception, secrets: list[str]) -> BackendError:
    cause = re.sub(r"\?\S+", "", str(error) or type(error).__name__)
    return BackendError(None, fit_to_show(f"{summary} {cause}", secrets=secrets))


def _checked(headers: Mapping[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            # Not quoted: a whole "Name: value" may have been taken for the name.
            raise InputError(
                "An extra header's name is empty or holds a space or a colon. Write it like X-Team."
            )
        if name.lower() in OWN_HEADERS:
            raise InputError(f"The bridge sets the header {name} itself. Take it out.")
        if not (value.strip().isascii() and value.strip().isprintable()):
            raise InputError(
                f"The header {name} holds a line break or a character outside ASCII. Copy it again."
            )
    return {name.lower(): value.strip() for name, value in headers.items()}


def _root(base_url: str, protocol: ApiProtocol) -> SplitResult:
    try:
        url = urlsplit(base_url.strip())
        # Reading the port and encoding the host raise when either is malformed.
        usable = url.scheme in ("http", "https") and url.port != 0 and (url.hostname or "").encode("idna")
    except ValueError:
        usable = False
    if not usable:
        shown = fit_to_show(base_url.partition("?")[0])
        raise InputError(
            f"The base URL {shown!r} is not a web address. Give one like http://localhost:8080/v1."
        )
    if "@" in url.netloc:
        raise InputError("The base URL holds a login. Take it out, and put the key in EVALWEB_API_KEY.")
    path = url.path.rstrip("/")
    # OpenAI's clients add no version, so /v1beta/openai is a root. The others' do, even to /v3/anthropic.
    version = r"/v\d[^/]*$" if protocol in (ApiProtocol.ANTHROPIC, ApiProtocol.GEMINI) else r"/v\d"
    if path.endswith(ENDPOINTS[protocol]):
        path = path.removesuffix(ENDPOINTS[protocol])
    elif not re.search(version, path):
        path += "/v1beta" if protocol is ApiProtocol.GEMINI else "/v1"
    return url._replace(path=path, fragment="")
