"""Limits how fast one token, or one person's browsers, may ask. Counted in memory, so for each process."""

import math
from collections import defaultdict
from collections.abc import Callable
from time import monotonic

from django.http import HttpRequest, HttpResponse

from evalweb.accounts.guards import is_open
from evalweb.accounts.models import User
from evalweb.accounts.tokens import bearer_token, digest
from evalweb.core.errors import problem
from runners import limits

View = Callable[[HttpRequest], HttpResponse]


class Allowance:
    """A minute's worth, which may be spent at once and grows back evenly.

    It has no lock: threads that meet here can only let a request too many through.
    """

    def __init__(self) -> None:
        self._whole_again_at = 0.0

    def take(self, per_minute: int) -> int:
        """0 if there was room for one more, else the seconds until there is."""
        now = monotonic()
        owed_s = max(self._whole_again_at - now, 0) + 60 / per_minute
        if owed_s > 60:
            return math.ceil(owed_s - 60)
        self._whole_again_at = now + owed_s
        return 0


# Only those who are signed in get one, so strangers cannot make this grow.
_allowances: defaultdict[object, Allowance] = defaultdict(Allowance)


def seconds_to_wait(user: User, authorization: str) -> int:
    """Counts one request."""
    token = bearer_token(authorization)
    return _allowances[digest(token) if token else user.pk].take(limits.REQUESTS_PER_MINUTE)


def limit_rate(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        if is_open(request) or not isinstance(user := request.user, User):
            return get_response(request)
        if not (wait_s := seconds_to_wait(user, request.META.get("HTTP_AUTHORIZATION", ""))):
            return get_response(request)
        most = f"A person or a token may send {limits.REQUESTS_PER_MINUTE:,} requests a minute."
        response = problem(request, 429, f"{most} Try again in {wait_s} s.")
        response["Retry-After"] = str(wait_s)
        return response

    return middleware
