import os

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.http import require_safe

from evalweb.monitoring import stores


@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    """Anyone may ask, so it names no host and gives no reason."""
    answering = stores.answering()
    down = [name for name in ("database", "blobs", "redis") if answering.get(name) is False]
    body: dict[str, object] = {"status": f"no {down[0]}" if down else "ok"}
    if settings.EVALWEB_REDIS_URL or settings.EVALWEB_BLOB_URL:
        body["checks"] = {name: "ok" if up else "down" for name, up in answering.items()}
    # Pages and runs go on without Redis, so a load balancer must keep sending to this server.
    return JsonResponse(body, status=503 if set(down) - {"redis"} else 200)


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    from prometheus_client import CollectorRegistry, generate_latest, multiprocess

    from evalweb.monitoring import figures, traffic

    registry = CollectorRegistry()
    registry.register(figures.StoreFigures())
    if folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
        multiprocess.MultiProcessCollector(registry, folder)  # type: ignore[no-untyped-call]
    else:
        registry.register(traffic.registry)
    return HttpResponse(generate_latest(registry), content_type="text/plain; version=0.0.4; charset=utf-8")
