"""Reads the rows of a parcel, trusting nothing in them."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db import models

from evalweb.core.ids import NewId
from evalweb.core.storable import storable
from evalweb.pushing.documents import SAME_VERSION
from evalweb.pushing.parcels import Reader, damaged
from evalweb.pushing.tables import BY_LABEL, TABLES, Table
from runners.failures import InputError

M = TypeVar("M", bound=models.Model)

_BATCH_ROWS, _BATCH_BYTES = 500, 4 * 10**6


@dataclass(frozen=True)
class Row:
    table: Table
    # Its primary key in the sender's store.
    key: int | str
    values: dict[str, Any]


class Rows:
    """Each call takes the next rows, if they are of that model."""

    def __init__(self, parcel: Reader) -> None:
        self._parcel, self._rows = parcel, map(_row, parcel.lines())
        self._next = next(self._rows, None)

    @property
    def ended(self) -> bool:
        return self._next is None

    def batches(self, model: type[models.Model], most: int = _BATCH_ROWS) -> Iterator[list[Row]]:
        while True:
            batch, full_at = list[Row](), self._parcel.size + _BATCH_BYTES
            while self._next and self._next.table.model is model and len(batch) < most:
                batch.append(self._next)
                self._next = next(self._rows, None)
                if self._parcel.size > full_at:
                    break
            if not batch:
                return
            yield batch

    def one(self, model: type[models.Model]) -> Row:
        for [row] in self.batches(model, most=1):
            return row
        raise damaged(f"a {model._meta.verbose_name} is missing")


def insert(model: type[M], rows: Sequence[M]) -> None:
    """With the times that they bring, where Django would put the present."""
    stamped = [name for name, each in TABLES[model].fields.items() if getattr(each, "auto_now_add", False)]
    times = [{name: getattr(row, name) for name in stamped} for row in rows]
    model._default_manager.bulk_create(rows)
    if stamped:
        for row, own in zip(rows, times, strict=True):
            vars(row).update(own)
        model._default_manager.bulk_update(rows, stamped, batch_size=200)


def _row(record: list[Any]) -> Row:
    match record:
        case [str(label), int() | str() as key, dict(given)]:
            pass
        case _:
            raise damaged("a line is not a row")
    table = BY_LABEL.get(label)
    if not table or given.keys() - table.fields:
        what = f"{label}.{min(given.keys() - table.fields)}" if table else label
        raise InputError(f"This server does not take {storable(what)[:100]}. {SAME_VERSION}")
    values = {}
    for name, field in table.fields.items():
        try:
            values[name] = _value(field, given[name] if name in given else _default(field))
            if values[name] is not None and (shape := table.adapters.get(name)):
                shape.validate_python(values[name])
        except (ValueError, TypeError, OverflowError, ValidationError, InputError):
            raise damaged(f"{label}.{name} holds a value that it cannot have") from None
    return Row(table, key, values)


def _default(field: "models.Field[Any, Any]") -> Any:
    """For a sender from before the field was added."""
    if field.primary_key or not (field.has_default() or field.null or field.blank):
        raise ValueError
    return field.get_default()


def _value(field: "models.Field[Any, Any]", given: Any) -> Any:
    if given is None:
        fits = field.null
    elif field.is_relation:
        fits = type(given) is int or (
            isinstance(given, str) and bool(re.fullmatch(r"\w{1,64}", given, re.ASCII))
        )
    elif isinstance(field, models.JSONField):
        fits = field.default not in (dict, list) or isinstance(given, field.default)
    elif isinstance(field, models.DateTimeField):
        given = datetime.fromisoformat(given)
        fits = given.tzinfo is not None and 1000 < given.year < 9000
    elif isinstance(field, models.BooleanField):
        fits = type(given) is bool
    elif isinstance(field, models.FloatField):
        fits = type(given) in (int, float) and math.isfinite(given := float(given))
    elif isinstance(field, models.IntegerField):
        fits = type(given) is int
    elif isinstance(field.default, NewId):
        fits = bool(re.fullmatch(f"{field.default.prefix}_[0-9a-z]{{20}}", given))
    else:
        fits = isinstance(given, str) and (not field.choices or given in {"", *dict(field.flatchoices)})
    if not fits:
        raise ValueError
    if not field.is_relation:
        field.run_validators(given := storable(given))
    return given
