from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import NinjaAPI
from ninja.renderers import JSONRenderer
from ninja.responses import NinjaJSONEncoder
from ninja.security import HttpBearer, django_auth
from pydantic_core import to_jsonable_python

from evalweb import __version__
from evalweb.accounts import api as accounts_api
from evalweb.accounts.guards import guard_operation
from evalweb.authoring import api as sessions_api
from evalweb.authoring import export_views, new_task_api
from evalweb.catalog import api as catalog_api
from evalweb.catalog import harness_api
from evalweb.core.errors import bad_input
from evalweb.experiments import api as runs_api
from evalweb.experiments import transfer_api, travel_api, trial_api
from evalweb.pushing import api as pushing_api
from evalweb.reports import api as reports_api
from evalweb.reports import comparison_api
from evalweb.skills import api as skills_api
from evalweb.traces import api as traces_api
from evalweb.triage import api as triage_api
from evalweb.triage import diagnosis_api, review_api
from evalweb.verifiers import api as inspections_api
from evalweb.verifiers import audit_api, crosscheck_api, edit_api, validation_api
from evalweb.workers import api as workers_api
from runners.failures import InputError


class Token(HttpBearer):
    """Puts tokens into the OpenAPI document. The sign-in middleware has checked this one already."""

    def authenticate(self, request: HttpRequest, token: str) -> bool:
        return request.user.is_authenticated


class Encoder(NinjaJSONEncoder):
    def default(self, o: Any) -> Any:
        # Django would cut a time to milliseconds, and so differ from what `--json` prints.
        return to_jsonable_python(o) if isinstance(o, datetime) else super().default(o)


class Renderer(JSONRenderer):
    encoder_class = Encoder


# No docs page: ninja's loads its scripts from a CDN.
api = NinjaAPI(
    title="evalweb",
    version=__version__,
    urls_namespace="api",
    auth=[Token(), django_auth],
    docs_url=None,
    renderer=Renderer(),
)
api.add_decorator(guard_operation, mode="view")
api.add_exception_handler(InputError, bad_input)  # type: ignore[arg-type]
for module in (
    accounts_api,
    transfer_api,  # Before the traces' own routes, one of which would take "import" for an id.
    triage_api,
    diagnosis_api,
    review_api,
    comparison_api,
    reports_api,
    runs_api,
    catalog_api,
    harness_api,
    trial_api,
    travel_api,
    traces_api,
    inspections_api,
    validation_api,
    edit_api,
    crosscheck_api,
    audit_api,
    sessions_api,
    skills_api,
    workers_api,
    new_task_api,
    export_views,
    pushing_api,
):
    api.add_router("", module.router)
