"""The ASGI application. Django must be up before anything with a model is imported."""

from channels.routing import ProtocolTypeRouter, URLRouter
from django.apps import apps
from django.core.handlers.asgi import ASGIHandler
from django.urls import path, re_path

from evalweb.core.startup import start

if not apps.ready:
    start()
    from evalweb.accounts.team_key import adopt_team_key

    adopt_team_key()

from evalweb.accounts.sockets import refuse, require_sign_in
from evalweb.core.static_files import with_static_files
from evalweb.experiments.consumers import ExperimentConsumer
from evalweb.monitoring.traffic import counted
from evalweb.traces.consumers import TraceConsumer
from evalweb.triage.consumers import BoardConsumer

websocket_urlpatterns = [
    path("ws/traces/<trace_id>/", TraceConsumer.as_asgi()),
    path("ws/experiments/<experiment_id>/", ExperimentConsumer.as_asgi()),
    path("ws/triage/", BoardConsumer.as_asgi(), {"board": "board"}),
]

application = ProtocolTypeRouter(
    {
        "http": counted(with_static_files(ASGIHandler())),
        "websocket": require_sign_in(counted(URLRouter([*websocket_urlpatterns, re_path("", refuse)]))),  # type: ignore[arg-type]
    }
)
