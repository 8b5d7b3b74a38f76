"""Trajectories in and out, for the page and the API alike."""

import tempfile
from pathlib import Path

from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_safe

from evalweb.accounts.permissions import Permission, needs
from evalweb.experiments.exporting import ExportFormat, export
from evalweb.experiments.forms import person
from evalweb.experiments.importing import ImportReport, import_paths
from evalweb.traces.models import Trace
from evalweb.traces.plaintext import text_response
from evalweb.traces.privacy import trace_or_404
from runners import limits
from runners.failures import InputError
from runners.transcripts.archives import place_for
from runners.transcripts.files import parsed

LARGEST_UPLOAD_MB = limits.UPLOAD_BYTES // 10**6
_DOWNLOADS = {ExportFormat.ATIF: ("json", "application/json"), ExportFormat.HTML: ("html", "text/html")}


def import_uploads(request: HttpRequest) -> ImportReport:
    """A browser sends only each file's own name, so `paths` lists where those of a folder lay."""
    uploads = request.FILES.getlist("files")
    if not uploads:
        raise InputError("No file was sent. Choose one or more, as the form field `files`.")
    if sum(upload.size or 0 for upload in uploads) > LARGEST_UPLOAD_MB * 10**6:
        raise InputError(
            f"An upload holds at most {LARGEST_UPLOAD_MB} MB. Use `evalweb trace import` for more."
        )
    names = parsed(request.POST["paths"]) if "paths" in request.POST else [each.name for each in uploads]
    if not isinstance(names, list) or [type(name) for name in names] != [str] * len(uploads):
        raise InputError("`paths` must be a JSON list with a relative path for each file.")
    with tempfile.TemporaryDirectory() as scratch:
        tops = {}
        for number, (name, upload) in enumerate(zip(names, uploads, strict=True)):
            # Loose files may have the same name, as every trajectory.json has.
            folder = Path(scratch, "files" if names.count(name) == 1 else str(number))
            path = place_for(folder, name)
            with path.open("wb") as file:
                file.writelines(upload.chunks())
            tops[folder / path.relative_to(folder).parts[0]] = True
        return import_paths([(top.name, top) for top in tops], launcher=person(request))


@require_http_methods(["GET", "HEAD", "POST"])
@needs(Permission.TRIAGE)
def import_page(request: HttpRequest) -> HttpResponse:
    report, refusal = None, ""
    if request.method == "POST":
        try:
            report = import_uploads(request)
        except InputError as error:
            refusal = str(error)
    context = {"report": report, "refusal": refusal, "largest_mb": LARGEST_UPLOAD_MB}
    return render(request, "experiments/import.html", context, status=400 if refusal else 200)


def download_response(trace: Trace, kind: ExportFormat) -> StreamingHttpResponse:
    suffix, media_type = _DOWNLOADS[kind]
    response = text_response(export(trace, kind), download_as=f"{trace.pk}.{suffix}")
    response["Content-Type"] = f"{media_type}; charset=utf-8"
    return response


@require_safe
def download(request: HttpRequest, trace_id: str, kind: str) -> StreamingHttpResponse:
    if kind not in _DOWNLOADS:
        raise Http404
    return download_response(trace_or_404(request, trace_id), ExportFormat(kind))
