from django.urls import include, path

from evalweb.api import api
from evalweb.core import errors
from evalweb.monitoring.views import healthz, metrics

urlpatterns = [
    path("healthz", healthz, name="healthz"),
    path("metrics", metrics, name="metrics"),
    path("api/v1/", api.urls),
    path("", include("evalweb.accounts.urls")),
    path("", include("evalweb.traces.urls")),
    path("", include("evalweb.experiments.trial_urls")),
    path("", include("evalweb.catalog.urls")),
    path("", include("evalweb.experiments.urls")),
    path("", include("evalweb.reports.urls")),
    path("", include("evalweb.verifiers.urls")),
    path("", include("evalweb.verifiers.audit_urls")),
    path("", include("evalweb.verifiers.crosscheck_urls")),
    path("", include("evalweb.triage.urls")),
    path("", include("evalweb.triage.diagnosis_urls")),
    path("", include("evalweb.triage.review_urls")),
    path("", include("evalweb.authoring.urls")),
    path("", include("evalweb.skills.urls")),
    path("", include("evalweb.workers.urls")),
]

handler400 = errors.bad_request
handler403 = errors.forbidden
handler404 = errors.not_found
handler500 = errors.server_error
