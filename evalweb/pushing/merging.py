"""Adds the rows that a server lacks, with the sender's ids turned into its own."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from django.db.models import Model, QuerySet

from evalweb.accounts.models import User
from evalweb.pushing.holdings import claim_blobs
from evalweb.pushing.parcels import damaged
from evalweb.pushing.rows import M, Row, Rows, insert
from evalweb.pushing.tables import TABLES, change_at

_POINTED_TO = {each.related_model for table in TABLES.values() for each in table.fields.values()} | {
    model for table in TABLES.values() for model in table.inner_ids.values()
}


class Merge:
    """A row can point only to one that came in the same parcel, which keeps a push to its own experiment."""

    def __init__(self, user: User, rows: Rows) -> None:
        self.user, self.rows = user, rows
        self.added = 0
        self._ids: dict[type[Model], dict[int | str, Any]] = defaultdict(dict)

    def remember(self, row: Row, pk: Any) -> None:
        if row.table.model in _POINTED_TO:
            self._ids[row.table.model][row.key] = pk

    def our_id(self, model: type[Model], key: Any) -> Any:
        if not isinstance(key, int | str) or key not in self._ids[model]:
            raise damaged(f"a row points to a {model._meta.verbose_name} that did not come with it")
        return self._ids[model][key]

    def build(self, model: type[M], row: Row, as_sent: Collection[str] = ()) -> M:
        """Unsaved. The foreign keys `as_sent` are the caller's to check and translate."""
        for place, target in row.table.inner_ids.items():
            change_at(row.values, place.split("."), partial(self.our_id, target))
        values = {}
        for name, field in row.table.fields.items():
            value, other = row.values[name], field.related_model
            if isinstance(other, type) and value is not None and name not in as_sent:
                value = self.our_id(other, value)
            values[field.attname] = value
        return model(**values)

    def claim(self, *rows: Model) -> None:
        """The blobs of rows that are about to be saved."""
        named = (blob for row in rows for blob in TABLES[type(row)].blobs(vars(row)))
        claim_blobs(self.user, named, publish=True)

    def add(
        self,
        here: QuerySet[M],
        admit: Callable[[list[M], list[M]], list[M]] = lambda new, old: new,
        as_sent: Collection[str] = (),
    ) -> None:
        """Takes the next rows of that model. Those that are among `here` stay as they are.

        `admit` gets each batch, as the new rows and the others with our ids, and returns those to insert.
        """
        model, known = here.model, defaultdict[tuple[Any, ...], deque[Any]](deque)
        identity = [TABLES[model].fields[name].attname for name in TABLES[model].identity.split()]
        for pk, *key in here.order_by("pk").values_list("pk", *identity).iterator():
            known[tuple(key)].append(pk)
        for batch in self.rows.batches(model):
            built, new, old = [self.build(model, row, as_sent) for row in batch], [], []
            for each in built:
                if same := known.get(tuple(getattr(each, name) for name in identity)):
                    each.pk = same.popleft()
                    old.append(each)
                else:
                    new.append(each)
            new = admit(new, old)
            self.claim(*new)
            insert(model, new)
            self.added += len(new)
            for row, each in zip(batch, built, strict=True):
                if each.pk is not None:
                    self.remember(row, each.pk)
