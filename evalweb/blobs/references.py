"""Which blobs each row refers to. Whatever copies or frees blobs asks here.

A place is a column, or a path into a JSON column in which `*` is every item. No blob names another
(an archive holds its files themselves), so what the rows name is all that is needed.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS
from django.db.models import Model, QuerySet

from evalweb.blobs.places import is_digest

PLACES: dict[str, tuple[str, ...]] = {
    "catalog.Task": (
        "own_files.settings",
        "own_files.instruction",
        "own_files.tests",
        "own_files.shared_tests",
        "own_files.harbor_settings",
    ),
    "catalog.TaskVersion": ("start_tree", "hidden_tests", "build_context"),
    "catalog.Solution": ("tree",),
    "catalog.TaskEdit": ("patch",),
    "catalog.Harness": ("files", "agent_files.*.blob"),
    "traces.Trace": ("source.events",),
    "traces.Event": ("blob",),
    "experiments.Attempt": ("patch",),
    "experiments.Verdict": ("output",),
    "experiments.Judgement": ("prompt", "answer"),
    "experiments.Snapshot": ("patch", "step_diff", "contents"),
    "experiments.StepVerdict": ("patch",),
    "experiments.Rerun": ("patch", "prompt"),
    "verifiers.Inspection": (
        "options.solution",
        "options.own_tests",
        "options.reference",
        "options.near_misses.*.1",
    ),
    "verifiers.Observation": ("params.patch", "params.tests", "result.output"),
    "verifiers.Witness": ("files.*",),
}


def columns_of(model: type[Model]) -> list[str]:
    """Those that can name a blob."""
    return list(dict.fromkeys(place.partition(".")[0] for place in PLACES.get(model._meta.label, ())))


def blobs_of_values(model: type[Model], values: Mapping[str, Any]) -> set[str]:
    """Of a row that is given as {column: value}. What is not shaped like a digest names nothing."""
    return {digest for place in PLACES.get(model._meta.label, ()) for digest in _at(values, place.split("."))}


def blobs_in(rows: QuerySet[Any]) -> Iterator[str]:
    """In one query and flat memory, so a digest can come more than once."""
    if not (columns := columns_of(rows.model)):
        return
    if PLACES[rows.model._meta.label] == (columns[0],):
        rows = rows.exclude(**{columns[0]: ""})
    for values in rows.order_by().values(*columns).iterator():
        yield from blobs_of_values(rows.model, values)


def blobs_in_use(database: str = DEFAULT_DB_ALIAS) -> Iterator[str]:
    """What any row names."""
    for label in PLACES:
        yield from blobs_in(apps.get_model(label)._base_manager.using(database))


def _at(value: Any, path: Sequence[str]) -> Iterator[str]:
    if not path:
        if is_digest(value):
            yield value
    elif isinstance(value, Mapping | list):
        items = (
            value if isinstance(value, Mapping) else {str(index): each for index, each in enumerate(value)}
        )
        for item in items.values() if path[0] == "*" else [items.get(path[0])]:
            yield from _at(item, path[1:])
