"""Statements that are compiled once, for the few dozen that every trial or live frame runs.

Django takes ten times as long to build a small query as the database takes to answer it. Use the ORM as usual
everywhere else. These send no signals, and call no `save` of a model's own.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Expression, Field, Model, QuerySet
from django.db.models.query import get_related_populators  # type: ignore[attr-defined]
from django.db.models.sql import UpdateQuery

from evalweb.core.batches import in_batches

M = TypeVar("M", bound=Model)

_ROWS_AN_INSERT, _SELECTS_A_UNION = 500, 200
# What a field of this very class hands to the database as it is.
_AS_IT_IS: dict[type, type] = {
    models.CharField: str,
    models.TextField: str,
    models.IntegerField: int,
    models.PositiveIntegerField: int,
    models.PositiveBigIntegerField: int,
    models.BigAutoField: int,
    models.FloatField: float,
    models.BooleanField: bool,
}


class _Argument(Expression):
    """Stands in a query for the value that each call will give."""

    def __init__(self, key: int | str) -> None:
        super().__init__(Field())
        self.key = key

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        return "%s", [self]


def _with_arguments(build: Callable[..., QuerySet[M]]) -> QuerySet[M]:
    return build(*map(_Argument, range(build.__code__.co_argcount)))


def _bound(params: Sequence[Any], given: Any) -> list[Any]:
    return [given[each.key] if type(each) is _Argument else each for each in params]


def _prepared(field: "Field[Any, Any]", value: object, connection: BaseDatabaseWrapper) -> Any:
    if value is None or type(value) is _AS_IT_IS.get(type(field)):
        return value
    return field.get_db_prep_save(value, connection)


class Select(Generic[M]):
    """`Select(lambda pk: Job.objects.filter(pk=pk)).get(7)`. An argument is a number or text, in no list."""

    def __init__(self, build: Callable[..., QuerySet[M]]) -> None:
        self._build = build
        self._by_vendor: dict[str, _CompiledSelect[M]] = {}

    def all(self, *arguments: int | str) -> list[M]:
        compiled, rows = self._run(arguments)
        return compiled.instances(rows)

    def first(self, *arguments: int | str) -> M | None:
        return next(iter(self.all(*arguments)), None)

    def get(self, *arguments: int | str) -> M:
        compiled, rows = self._run(arguments)
        if not rows:
            raise compiled.model.DoesNotExist(f"No {compiled.model.__name__} fits {arguments}.")  # type: ignore[attr-defined]
        return compiled.instances(rows)[0]

    def count(self, *arguments: int | str) -> int:
        """It fetches them, so it is for queries that find few."""
        return len(self._run(arguments)[1])

    def for_each(self, all_arguments: Sequence[Sequence[int | str]]) -> list[list[M]]:
        """What `all` gives for each, in no order, from one query for a few hundred of them."""
        connection = connections[DEFAULT_DB_ALIAS]
        compiled, rows = self._compiled(connection), [list[Any]() for _ in all_arguments]
        for batch in in_batches(enumerate(all_arguments), _SELECTS_A_UNION):
            selects = (f"SELECT *, {place} FROM ({compiled.sql}) AS found" for place, _ in batch)
            params = [value for _, arguments in batch for value in _bound(compiled.params, arguments)]
            with connection.cursor() as cursor:
                cursor.execute(" UNION ALL ".join(selects), params)
                for row in cursor.fetchall():
                    rows[row[-1]].append(row)
        return [compiled.instances(each) for each in rows]

    def _run(self, arguments: Sequence[int | str]) -> tuple["_CompiledSelect[M]", list[Any]]:
        connection = connections[DEFAULT_DB_ALIAS]
        compiled = self._compiled(connection)
        with connection.cursor() as cursor:
            cursor.execute(compiled.sql, _bound(compiled.params, arguments))
            return compiled, cursor.fetchall()

    def _compiled(self, connection: BaseDatabaseWrapper) -> "_CompiledSelect[M]":
        if not (compiled := self._by_vendor.get(connection.vendor)):
            compiled = self._by_vendor[connection.vendor] = _CompiledSelect(_with_arguments(self._build))
        return compiled


class _CompiledSelect(Generic[M]):
    def __init__(self, rows: QuerySet[M]) -> None:
        self.model = rows.model
        self._compiler: Any = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        self.sql, self.params = self._compiler.as_sql()
        selected, layout = self._compiler.select, self._compiler.klass_info
        self._converters = self._compiler.get_converters([column for column, *_ in selected])
        self._own = slice(layout["select_fields"][0], layout["select_fields"][-1] + 1)
        self._names = [column.target.attname for column, *_ in selected[self._own]]
        self._related = get_related_populators(layout, selected, DEFAULT_DB_ALIAS)

    def instances(self, rows: list[Any]) -> list[M]:
        found = []
        for row in self._compiler.apply_converters(rows, self._converters) if rows else ():
            found.append(self.model.from_db(DEFAULT_DB_ALIAS, self._names, row[self._own]))
            for name, place in self._compiler.annotation_col_map.items():
                setattr(found[-1], name, row[place])
            for related in self._related:
                related.populate(row, found[-1])
        return found


class Update:
    """`Update(lambda pk: Job.objects.filter(pk=pk))(7, state="done")` returns how many rows it matched."""

    def __init__(self, build: Callable[..., QuerySet[Any]]) -> None:
        self._build = build
        self._compiled = cache(self._compile)

    def __call__(self, *arguments: int | str, **values: object) -> int:
        connection = connections[DEFAULT_DB_ALIAS]
        sql, params, fields = self._compiled(connection.vendor, *values)
        given: dict[int | str, object] = dict(enumerate(arguments))
        given |= {name: _prepared(field, values[name], connection) for name, field in fields.items()}
        with transaction.mark_for_rollback_on_error(), connection.cursor() as cursor:
            cursor.execute(sql, _bound(params, given))
            return int(cursor.rowcount)

    def _compile(self, vendor: str, *names: str) -> tuple[str, Sequence[Any], dict[str, Any]]:
        rows = _with_arguments(self._build)
        query: Any = rows.query.chain(UpdateQuery)
        query.add_update_values({name: _Argument(name) for name in names})
        query.clear_ordering(force=True)
        sql, params = query.get_compiler(DEFAULT_DB_ALIAS).as_sql()
        return sql, params, {name: rows.model._meta.get_field(name) for name in names}


def save(row: Model) -> None:
    """`row.save()`, for one that is stored already."""
    update, fields = _saving(type(row))
    if not update(row.pk, **{field.attname: field.pre_save(row, False) for field in fields}):
        row.save()


@cache
def _saving(model: type[Model]) -> tuple[Update, list["Field[Any, Any]"]]:
    fields = [field for field in model._meta.concrete_fields if not field.primary_key]
    return Update(lambda pk: model._base_manager.filter(pk=pk)), fields


def delete(row: Model) -> None:
    """`row.delete()`, for one that no other row refers to."""
    meta = row._meta
    with transaction.mark_for_rollback_on_error(), connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(f'DELETE FROM "{meta.db_table}" WHERE "{meta.pk.column}" = %s', [row.pk])


def insert(rows: Sequence[Model]) -> None:
    """`bulk_create`, for rows of one model that hold plain values. It gives them their ids."""
    if not rows:
        return
    connection, model = connections[DEFAULT_DB_ALIAS], type(rows[0])
    if not connection.features.can_return_rows_from_bulk_insert:
        model._base_manager.bulk_create(rows, batch_size=_ROWS_AN_INSERT)
        return
    fields, opening, one_row, closing = _inserting(model)
    for batch in in_batches(rows, _ROWS_AN_INSERT):
        values = []
        for row in batch:
            row._prepare_related_fields_for_save("insert")  # type: ignore[attr-defined]
            values += [_prepared(field, field.pre_save(row, True), connection) for field in fields]
        with transaction.mark_for_rollback_on_error(), connection.cursor() as cursor:
            cursor.execute(f"{opening} {', '.join([one_row] * len(batch))} {closing}", values)
            for row, (pk,) in zip(batch, cursor.fetchall(), strict=True):
                row.pk, row._state.adding, row._state.db = pk, False, DEFAULT_DB_ALIAS


def create(row: M) -> M:
    insert([row])
    return row


@cache
def _inserting(model: type[Model]) -> tuple[list["Field[Any, Any]"], str, str, str]:
    meta = model._meta
    fields = [field for field in meta.concrete_fields if field is not meta.auto_field]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    one_row = f"({', '.join(['%s'] * len(fields))})"
    return (
        fields,
        f'INSERT INTO "{meta.db_table}" ({columns}) VALUES',
        one_row,
        f'RETURNING "{meta.pk.column}"',
    )
