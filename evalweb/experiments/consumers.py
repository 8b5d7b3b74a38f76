"""An experiment's trials as they change, and what the running ones are doing."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from evalweb.experiments.models import Experiment, Trial
from evalweb.traces import tailing
from evalweb.traces.sockets import LiveConsumer, Unknown, encode

# With names and activities of 200 characters, each list stays under half of the largest frame.
TRIALS_PER_FRAME, MOST_RUNNING = 300, 150


@dataclass
class Progress:
    revision: int
    status: str
    running: list[dict[str, Any]] = field(default_factory=list)


class ExperimentConsumer(LiveConsumer):
    id_argument = "experiment_id"

    async def frames(self, key: str, after: int | None) -> AsyncGenerator[str]:
        # A trial that has never changed is at revision 0.
        cursor = -1 if after is None else after
        probe = standing if self.query.get("running") == ["0"] else progress
        async with aclosing(tailing.changes(probe, key)) as changes:
            async for now in changes:
                changed = []
                if now.revision > cursor:
                    changed = await tailing.read(_changed_trials, key, cursor, now.revision)
                for start in range(0, len(changed) or 1, TRIALS_PER_FRAME):
                    end = start + TRIALS_PER_FRAME
                    # The seq names only revisions that have been sent whole, so a reconnect misses no trial.
                    cursor = changed[end].revision - 1 if end < len(changed) else now.revision
                    trials = [_trial(trial) for trial in changed[start:end]]
                    yield encode(
                        {"seq": cursor, "status": now.status, "trials": trials, "running": now.running}
                    )
        raise Unknown


def standing(experiment_ids: set[str]) -> dict[str, Progress]:
    experiments = Experiment.objects.filter(pk__in=experiment_ids).values_list("pk", "revision", "status")
    return {pk: Progress(revision, status) for pk, revision, status in experiments}


def progress(experiment_ids: set[str]) -> dict[str, Progress]:
    found = standing(experiment_ids)
    running = Trial.objects.filter(experiment_id__in=list(found), status=Trial.Status.RUNNING).values_list(
        "task_name", "number", "experiment_id", "pk", "trace_id", "trace__step_count", "trace__activity"
    )
    for task, number, experiment_id, trial, trace, step, activity in sorted(running):
        if len(listed := found[experiment_id].running) < MOST_RUNNING:
            names = {"trial": trial, "task": task, "number": number, "trace": trace}
            listed.append({**names, "step": step or 0, "activity": activity or ""})
    return found


def _changed_trials(experiment_id: str, after: int, up_to: int) -> list[Trial]:
    changed = Trial.objects.filter(experiment_id=experiment_id, revision__gt=after, revision__lte=up_to)
    shown = changed.only("task_name", "number", "status", "outcome", "code", "trace_id", "revision")
    return list(shown.order_by("revision", "pk"))


def _trial(trial: Trial) -> dict[str, Any]:
    return {
        "id": trial.pk,
        "task": trial.task_name,
        "number": trial.number,
        "status": trial.status,
        "outcome": trial.outcome or None,
        "code": trial.code or None,
        "trace": trial.trace_id,
    }
