"""Behind TLS, only a request that the proxy marks as plain HTTP is sent on to https."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from evalweb.core.middleware import View

_SCHEME, _ASSUMED = "HTTP_X_FORWARDED_PROTO", "evalweb.scheme_assumed"


class UnknownScheme:
    """Gets a request without X-Forwarded-Proto past Django's redirect, and hands it to its view as it came.

    It is from a proxy that does not send the header, which a redirect would send in circles, or from
    something beside the server, such as Prometheus or an SSH tunnel.
    """

    def __init__(self, get_response: View) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if _SCHEME not in request.META:
            request.META |= {_SCHEME: "https", _ASSUMED: True}
        return self.get_response(request)

    def process_view(self, request: HttpRequest, *_: Any) -> None:
        if request.META.pop(_ASSUMED, False):
            del request.META[_SCHEME]
