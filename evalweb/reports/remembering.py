"""Keeps in memory what was worked out from the trials of an ended experiment, until they change.

Every use asks the database where the experiment stands, so what other processes do is seen at once.
"""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

from django.db import connection
from django.db.models import Exists, OuterRef

from evalweb.catalog.models import Task
from evalweb.core.queries import counted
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
    trials = Trial.objects.filter(experiment=OuterRef("pk"))
    ended = Experiment.objects.filter(pk__in=ids).exclude(status__in=Experiment.ACTIVE)
    # An import counts the experiment's revision up only after its last trial.
    settled = ended.exclude(Exists(trials.filter(revision__gt=OuterRef("revision"))))
    rows = settled.annotate(size=counted(trials)).values_list("pk", "revision", "size", "suite")
    large = [(pk, revision, size, suite) for pk, revision, size, suite in rows if size >= FEWEST_TRIALS]
    labels = defaultdict(list)
    tasks = Task.objects.filter(suite__in={suite for *_, suite in large})
    for label in tasks.values_list("suite", "name", "work_class"):
        labels[label[0]].append(label)
    hashes = {suite: hash(frozenset(each)) for suite, each in labels.items()}
    return {pk: _Stamp(revision, size, hashes.get(suite, 0)) for pk, revision, size, suite in large}
