"""SQL that an index and a query must spell alike. A migration names this module."""

from typing import Any

from django.db.models import F, Func, TextField

LONGEST = 200
"""PostgreSQL refuses a long entry in an index."""


class Capitals(Func):
    """The start of a text in an event's `data`, in upper case.

    Django's own lookups send the key as a parameter, with which SQLite does not recognise the index.
    """

    template = f"UPPER(SUBSTR(%(expressions)s ->> '%(key)s', 1, {LONGEST}))"
    output_field = TextField()

    def __init__(self, key: str) -> None:
        super().__init__(F("data"), key=key)

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        template = f"UPPER(SUBSTR(JSON_EXTRACT(%(expressions)s, '$.%(key)s'), 1, {LONGEST}))"
        return self.as_sql(compiler, connection, template=template, **context)
