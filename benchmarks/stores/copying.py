"""Many rows like one that evalweb wrote itself, without the cost of a model for each."""

import hashlib
from collections.abc import Iterable, Mapping
from itertools import chain

from django.db import connection
from django.db.models import Max, Model

Row = Mapping[str, object]


def copy(original: Model, changes: Iterable[Row]) -> None:
    """A row for each of `changes`, which all name the same columns and give values as SQLite stores them."""
    rows = iter(changes)
    if (first := next(rows, None)) is None:
        return
    meta, quoted = original._meta, connection.ops.quote_name
    kept = [
        quoted(str(f.column)) for f in meta.concrete_fields if f.column not in first and not f.primary_key
    ]
    columns, places = ", ".join([*map(quoted, first), *kept]), ", ".join(["%s"] * len(first) + kept)
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {meta.db_table} ({columns}) SELECT {places} FROM {meta.db_table} WHERE id = %s",
            ([*row.values(), original.pk] for row in chain([first], rows)),
        )


def next_number(model: type[Model]) -> int:
    highest: int | None = model._default_manager.aggregate(highest=Max("pk"))["highest"]
    return (highest or 0) + 1


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def made_id(prefix: str, number: int) -> str:
    """It sorts by its number and before every real id, and ends at random as those do."""
    return f"{prefix}_{number:012}{digest(prefix, number)[:8]}"
