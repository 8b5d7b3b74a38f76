"""The whole store's figures, read from the database at each scrape, and so the same on every server."""

from collections import Counter
from collections.abc import Iterator, Mapping

from django.db.models import Count
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from evalweb.experiments.models import Trial
from evalweb.jobs import roster
from evalweb.monitoring import stores
from runners.failures import Outcome


class StoreFigures(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        load = roster.load()
        for name, meaning, value in [
            ("jobs_queued", "Jobs that wait for a place.", load.queued),
            ("jobs_stranded", "Queued jobs that no worker can take.", load.stranded),
            ("jobs_running", "Jobs that are running.", load.running),
            ("workers", "Workers that are present.", load.workers),
            ("workers_lost", "Workers that went silent within the last day.", load.lost_workers),
            ("worker_places", "Jobs that the workers can run at once.", load.places),
        ]:
            yield GaugeMetricFamily(f"evalweb_{name}", meaning, value)
        yield _by("state", "evalweb_trials", "Stored trials, by outcome or else status.", _trials())
        yield _by("store", "evalweb_store_up", "1 if it answers this server.", stores.answering())


def _trials() -> dict[str, int]:
    # Two queries, since each can be answered from an index alone.
    trials = Trial.objects.order_by()
    by_outcome = Counter(dict(trials.values_list("outcome").annotate(count=Count("*"))))
    running = trials.filter(status=Trial.Status.RUNNING).count()
    unfinished = {"queued": max(by_outcome[""] - running, 0), "running": running}
    return unfinished | {outcome.value: by_outcome[outcome] for outcome in Outcome}


def _by(label: str, name: str, meaning: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
