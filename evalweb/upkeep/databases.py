"""A backup's database is always a SQLite file, so that it can be restored into either kind."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.apps import apps
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.backends.sqlite3.base import DatabaseWrapper
from django.db.models import Model

from evalweb.core.batches import in_batches
from evalweb.core.upgrading import copy_sqlite
from evalweb.upkeep import staging
from evalweb.upkeep.archive import DATABASE

_STAGED, _BATCH = "staged", 200


def copy_to(folder: Path) -> None:
    """The live database, as it is at one moment."""
    if connection.vendor == "sqlite":
        copy_sqlite(Path(connection.settings_dict["NAME"]), folder / DATABASE)
        return
    staging.prepare(folder)
    with opened(folder) as staged, transaction.atomic():
        with connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        _replace_rows(source=DEFAULT_DB_ALIAS, target=staged)


def load_from(folder: Path) -> None:
    """Into PostgreSQL, in place of all that it holds, or not at all."""
    with opened(folder) as staged:
        _replace_rows(source=staged, target=DEFAULT_DB_ALIAS)


@contextmanager
def opened(folder: Path) -> Iterator[str]:
    """The alias of a staged database."""
    given = {"ENGINE": "django.db.backends.sqlite3", "NAME": folder / DATABASE}
    filled = connections.configure_settings({DEFAULT_DB_ALIAS: given})[DEFAULT_DB_ALIAS]
    connections[_STAGED] = DatabaseWrapper(filled, _STAGED)
    try:
        yield _STAGED
    finally:
        connections[_STAGED].close()
        del connections[_STAGED]


def _replace_rows(*, source: str, target: str) -> None:
    """The search index follows by itself, on both kinds."""
    into = connections[target]
    tables = set(connections[source].introspection.table_names()) & set(into.introspection.table_names())
    models = [
        model
        for model in apps.get_models(include_auto_created=True)
        if model._meta.db_table in tables and not model._meta.proxy
    ]
    with transaction.atomic(using=target), into.cursor() as cursor:
        emptied = [model._meta.db_table for model in models]
        for statement in into.ops.sql_flush(no_style(), emptied, allow_cascade=True):
            cursor.execute(statement)
        for model in models:
            _copy_rows(model, source, target)
        for statement in into.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)


def _copy_rows(model: type[Model], source: str, target: str) -> None:
    # Not through the models, which would give each row today's date.
    into, fields = (
        connections[target],
        [field for field in model._meta.concrete_fields if not field.generated],
    )
    columns = ", ".join(into.ops.quote_name(str(field.column)) for field in fields)
    table, places = into.ops.quote_name(model._meta.db_table), ", ".join(["%s"] * len(fields))
    stored = (
        model._base_manager.using(source).order_by("pk").values_list(*(field.attname for field in fields))
    )
    rows = (
        [field.get_db_prep_save(value, into) for field, value in zip(fields, row, strict=True)]
        for row in stored.iterator(_BATCH)
    )
    with into.cursor() as cursor:
        for batch in in_batches(rows, _BATCH):
            cursor.executemany(f"INSERT INTO {table} ({columns}) VALUES ({places})", batch)
