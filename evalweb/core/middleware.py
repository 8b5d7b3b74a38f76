import re
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from evalweb.core import errors
from evalweb.core.assets import script_hash
from evalweb.core.bodies import too_large
from runners.failures import InputError

CONTENT_SECURITY_POLICY = "; ".join(
    [
        "default-src 'none'",
        f"script-src 'self' {script_hash('js/theme.js')}",
        # Plotly styles its charts inline.
        "style-src 'self' 'unsafe-inline'",
        "img-src 'self' data:",
        "connect-src 'self'",
        "form-action 'self'",
        "base-uri 'none'",
        "frame-ancestors 'none'",
    ]
)
SECURITY_HEADERS = {
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "private, no-store",
    "X-Frame-Options": "DENY",
}

View = Callable[[HttpRequest], HttpResponse]


def security_headers(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        for name, value in SECURITY_HEADERS.items():
            response.setdefault(name, value)
        return response

    return middleware


class BadInput:
    """Any view may raise InputError; none has to think about NUL in an address, which PostgreSQL refuses."""

    def __init__(self, get_response: View) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        size = request.META.get("CONTENT_LENGTH") or ""
        if re.fullmatch("[0-9]{1,20}", size) and (why := too_large(request.content_type or "", int(size))):
            return errors.problem(request, 413, why)
        values = [value for _, values in request.GET.lists() for value in values]
        if any("\0" in text for text in (request.path, *values)):
            return errors.problem(request, 400, "The address holds a NUL character. Remove the %00.")
        return self.get_response(request)

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return errors.bad_input(request, error) if isinstance(error, InputError) else None
