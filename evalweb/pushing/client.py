"""Talks to a team's server. The token goes to that address and no other."""

import secrets
import ssl
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from email.utils import parsedate_to_datetime
from time import sleep, time
from typing import IO, Any, TypeVar

import httpx2
from pydantic import BaseModel, ValidationError

from evalweb.accounts.tokens import TOKEN
from evalweb.core.address import is_loopback, public_origin
from evalweb.core.version import __version__
from evalweb.pushing.documents import FORMAT, SAME_VERSION, Again, Welcome
from runners.bridge.network import tls_context
from runners.config import environment
from runners.failures import InfrastructureError, InputError

D = TypeVar("D", bound=BaseModel)

# nginx takes 1 MiB unless it is told otherwise.
PART_BYTES, SMALLEST_PART_BYTES = 960 * 1024, 60 * 1024
PAUSES_S = (0.5, 1, 2, 4, 8, 15, 30)
# At the first contact a wrong address is likelier than a restart.
FIRST_PAUSES_S = (0.5, 1.5)
LONGEST_WAIT_S, MOST_WAITS = 120, 30
_TIMEOUT = httpx2.Timeout(600, connect=15)
_MAKE_A_TOKEN = "Make one on the server's account page, and put it in EVALWEB_TOKEN."


class Refused(InputError):
    """The server will not take this experiment, though it may take others."""


class _TooLarge(InfrastructureError):
    pass


class Server(AbstractContextManager["Server"]):
    def __init__(self, url: str | None, tell: Callable[[str], None] = lambda said: None) -> None:
        """Asks nothing yet. `tell` hears of long waits."""
        settings = environment()
        self.url = _origin(url or settings.get("EVALWEB_SERVER"), settings.get("EVALWEB_ALLOW_HTTP") == "1")
        if not (token := settings.get("EVALWEB_TOKEN", "")):
            raise InputError(f"The server needs a token. {_MAKE_A_TOKEN}")
        # It may have been pasted with quotes, or inside a sign-in link.
        if not (found := TOKEN.search(token)):
            raise InputError(f"EVALWEB_TOKEN does not hold a token, which begins with evw_. {_MAKE_A_TOKEN}")
        self._tell, self._part_bytes = tell, PART_BYTES
        self.sent_bytes = 0
        self._http = httpx2.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {found[0]}", "User-Agent": f"evalweb/{__version__}"},
            timeout=_TIMEOUT,
            verify=tls_context(),
            follow_redirects=False,
            # A proxy cannot reach a server on this machine.
            trust_env=not is_loopback(self.url),
        )

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def greet(self) -> Welcome:
        """Raises InputError unless the server is there, takes the token and reads our format."""
        welcome = self._read(Welcome, self._request("GET", "/push", FIRST_PAUSES_S, timeout=30))
        if welcome.format != FORMAT:
            raise InputError(
                f"{self.url} runs evalweb {welcome.version}, whose pushes differ from those of this one, "
                f"{__version__}. {SAME_VERSION}"
            )
        return welcome

    def get(self, path: str, answer: type[D], **query: str) -> D:
        return self._read(answer, self._request("GET", path, PAUSES_S, params=query))

    def post(self, path: str, asked: BaseModel, answer: type[D]) -> D:
        return self._read(answer, self._request("POST", path, PAUSES_S, json=asked.model_dump(mode="json")))

    def deliver(self, path: str, parcel: IO[bytes], answer: type[D], **query: str) -> D:
        return self._read(answer, self.send(path, parcel, **query))

    def send(self, path: str, parcel: IO[bytes], **query: str) -> httpx2.Response:
        """In as many requests as it takes. They get smaller while a proxy finds them too large."""
        name, start, size = secrets.token_hex(16), 0, parcel.seek(0, 2)
        while True:
            parcel.seek(start)
            content = parcel.read(self._part_bytes)
            is_last, place = start + len(content) >= size, {"parcel": name, "start": start}
            try:
                response = self._request(
                    "POST",
                    path if is_last else "/push/parts",
                    PAUSES_S,
                    params=place | query if is_last else place,
                    content=content,
                    headers={"Content-Type": "application/octet-stream"},
                )
            except _TooLarge:
                if len(content) <= SMALLEST_PART_BYTES:
                    raise
                self._part_bytes = max(len(content) // 2, SMALLEST_PART_BYTES)
                continue
            start, self.sent_bytes = start + len(content), self.sent_bytes + len(content)
            if is_last:
                return response

    def _request(self, method: str, path: str, pauses_s: tuple[float, ...], **more: Any) -> httpx2.Response:
        """Every request of a push can be repeated."""
        pauses, waits = list(pauses_s), 0
        while True:
            asked_s = None
            try:
                response = self._http.request(method, path, **more)
            except (httpx2.RequestError, ssl.SSLError) as error:
                problem = f"cannot be reached ({str(error) or type(error).__name__})"
                if "SSL" in str(error) and "EOF" not in str(error):
                    raise InputError(
                        f"{self.url} {problem}. Check that it speaks https; SSL_CERT_FILE can name "
                        "the certificate of your own authority."
                    ) from None
            else:
                if response.is_success:
                    return response
                if response.status_code not in (408, 429) and not response.is_server_error:
                    raise self._refusal(response)
                problem = (
                    f"answered {response.status_code}{f' ({said})' if (said := _detail(response)) else ''}"
                )
                asked_s = _retry_after(response)
            if asked_s is not None and asked_s <= LONGEST_WAIT_S and (waits := waits + 1) <= MOST_WAITS:
                pause_s = max(asked_s, pauses_s[0])
            elif asked_s is None and pauses:
                pause_s = pauses.pop(0)
            else:
                raise InfrastructureError(
                    f"{self.url} {problem}. Check the address, and that the server is up."
                )
            if pause_s >= 2:
                self._tell(f"{self.url} {problem}. Trying again in {pause_s:.0f} s.")
            sleep(pause_s)

    def _refusal(self, response: httpx2.Response) -> InputError:
        status, detail = response.status_code, _detail(response)
        if 300 <= status < 400:
            there = response.headers.get("location", "another address").partition("?")[0][:200]
            return InputError(
                f"{self.url} redirects to {there}, and the token is sent on nowhere. If the server has "
                "moved, name its new address. If that is a sign-in page, let /api/ pass by it."
            )
        if status == 401 and detail:
            return InputError(f"{self.url} does not know this token, or it was revoked. {_MAKE_A_TOKEN}")
        if status == 413:
            return _TooLarge(
                f"{self.url} refuses even a small request as too large (413). "
                "Let its proxy take bodies of 1 MB."
            )
        if status in (404, 405) and not detail.startswith("No experiment"):
            return InputError(f"{self.url} takes no pushes. It is not evalweb, or an older version of it.")
        if status == 422:
            return InputError(f"{self.url} cannot read this push. {SAME_VERSION}")
        if not detail:
            return InputError(
                f"{self.url} answered {status}, and not as evalweb does. Check the address and its proxy."
            )
        kind = Again if status == 410 else InputError if status == 403 else Refused
        return kind(f"{self.url} refuses: {detail}")

    def _read(self, answer: type[D], response: httpx2.Response) -> D:
        try:
            return answer.model_validate_json(response.content)
        except ValidationError:
            raise InputError(
                f"{self.url} does not answer as evalweb {__version__} does. Check the address."
            ) from None


def _origin(given: str | None, allow_http: bool) -> str:
    if not given:
        raise InputError("Name the server with --server URL, or in EVALWEB_SERVER.")
    try:
        origin = public_origin(given.strip().strip("\"'"))
    except InputError:
        origin = ""
    if not origin:
        # It is not quoted: a pasted sign-in link holds a token.
        raise InputError(
            "The server's address cannot be used. Write it as https://evals.example.com, with nothing after "
            "the host and port. The token goes in EVALWEB_TOKEN."
        )
    if origin.startswith("http:") and not (allow_http or is_loopback(origin)):
        raise InputError(
            f"{origin} would get the token and your code unencrypted. Use https, or set EVALWEB_ALLOW_HTTP=1 "
            "on a network that you trust."
        )
    return origin


def _detail(response: httpx2.Response) -> str:
    with suppress(ValueError, RecursionError):
        match response.json():
            case {"detail": str(detail)}:
                return detail[:1000]
    return ""


def _retry_after(response: httpx2.Response) -> float | None:
    given = response.headers.get("retry-after", "").strip()
    with suppress(ValueError, OverflowError):
        return float(given) if given.isdecimal() else parsedate_to_datetime(given).timestamp() - time()
    return None
