"""What went wrong, as JSON for the API and as a page for people."""

import sys

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from evalweb.core.bodies import fields_too_large
from evalweb.core.ids import NotFound
from evalweb.core.outages import outage_in
from runners.failures import InputError

# Anyone may get this answer, signed in or not, so it names no host and no folder.
_OUTAGE = "The database is away, or a disk is full. The server's log says which. Try again shortly."
_HEADINGS = {
    400: "That request cannot be used",
    401: "You are not signed in",
    403: "That is not allowed",
    404: "Nothing is here",
    413: "That is too much at once",
    429: "That is too fast",
    500: "Something broke",
    503: "The store cannot be used just now",
}


def wants_json(request: HttpRequest) -> bool:
    return request.path.startswith("/api/")


def problem(request: HttpRequest, status: int, message: str) -> HttpResponse:
    if wants_json(request):
        return JsonResponse({"detail": message}, status=status)
    context = {"status": status, "heading": _HEADINGS[status], "message": message}
    # Without the request a page reads no session, so it renders even when the database is what broke.
    page = render_to_string("error.html", context, None if status >= 500 else request)
    return HttpResponse(page, status=status)


def bad_input(request: HttpRequest, error: InputError) -> HttpResponse:
    if outage_in(error):
        return problem(request, 503, _OUTAGE)
    return problem(request, 404 if isinstance(error, NotFound) else 400, str(error))


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, RequestDataTooBig):
        return problem(request, 413, fields_too_large())
    if isinstance(exception, TooManyFilesSent | TooManyFieldsSent):
        files, fields = settings.DATA_UPLOAD_MAX_NUMBER_FILES, settings.DATA_UPLOAD_MAX_NUMBER_FIELDS
        most = f"A request holds at most {files:,} files and {fields:,} fields."
        return problem(request, 413, f"{most} Send fewer, or a folder as one zip.")
    return problem(request, 400, "It is malformed, or names a host that this server is not.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return problem(request, 403, "Your account may not do this.")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    return problem(request, 403, "The form is out of date or from another site. Reload it and try again.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return problem(request, 404, "Check the address. It may belong to another data folder.")


def server_error(request: HttpRequest) -> HttpResponse:
    if outage_in(sys.exception()):
        return problem(request, 503, _OUTAGE)
    return problem(request, 500, "The terminal that runs `evalweb serve` has the details.")
