"""Keeps in memory what was worked out from the trials of an ended experiment, until they change.

Every use asks the database where the experiment stands, so what other processes do is seen at once.
"""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

from django.db import connection
from django.db.models import Count, Max

from evalweb.catalog.models import Task
from evalweb.experiments.models import Experiment, Trial

FEWEST_TRIALS = 100
"""Fewer are read as quickly again."""
MOST_TRIALS = 100_000

T = TypeVar("T")


class _Stamp(NamedTuple):
    revision: int
    trials: int
    work_classes: int
    """A hash. They belong to the tasks, so no revision counts their changes."""


class Remembered(Generic[T]):
    """`work_out` takes ids and answers by id. Callers share its answers, so they must not change them.

    It may read an experiment's trials, attempts, verdicts and versions, and its tasks' work classes.
    Not reviews, rulings or inspections: those come without a new revision.
    """

    def __init__(self, work_out: Callable[[list[str]], Mapping[str, T]]) -> None:
        self._work_out = work_out
        self._kept: OrderedDict[str, tuple[_Stamp, T]] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, experiment_ids: Iterable[str]) -> dict[str, T]:
        ids = list(dict.fromkeys(experiment_ids))
        # Read first, so that a change meanwhile outdates the answer. A transaction may yet be undone.
        stamps = {} if connection.in_atomic_block else _stamps(ids)
        with self._lock:
            kept = {pk: self._kept[pk] for pk in stamps if pk in self._kept}
        found = {pk: answer for pk, (stamp, answer) in kept.items() if stamp == stamps[pk]}
        if missing := [pk for pk in ids if pk not in found]:
            found |= self._work_out(missing)
        with self._lock:
            for pk, stamp in stamps.items():
                self._kept[pk] = stamp, found[pk]
                self._kept.move_to_end(pk)
            held = sum(stamp.trials for stamp, _ in self._kept.values())
            while held > MOST_TRIALS:
                held -= self._kept.popitem(last=False)[1][0].trials
        return found


def _stamps(ids: list[str]) -> dict[str, _Stamp]:
    """Of those that are worth keeping. A running experiment's attempts change without its revision."""
    ended = Experiment.objects.filter(pk__in=ids).exclude(status__in=Experiment.ACTIVE)
    known = {pk: (revision, suite) for pk, revision, suite in ended.values_list("pk", "revision", "suite")}
    trials = Trial.objects.filter(experiment__in=list(known)).values_list("experiment")
    sizes = {
        pk: count
        for pk, count, newest in trials.annotate(Count("revision"), Max("revision"))
        # An import counts the experiment's revision up only after its last trial.
        if count >= FEWEST_TRIALS and newest <= known[pk][0]
    }
    labels = defaultdict(list)
    tasks = Task.objects.filter(suite__in={known[pk][1] for pk in sizes})
    for suite, *label in tasks.values_list("suite", "name", "work_class"):
        labels[suite].append(tuple(label))
    hashes = {suite: hash(frozenset(each)) for suite, each in labels.items()}
    return {pk: _Stamp(known[pk][0], count, hashes.get(known[pk][1], 0)) for pk, count in sizes.items()}
