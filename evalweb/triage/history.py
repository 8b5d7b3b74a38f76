"""Every change to the board is made inside `recording`, which also tells the people whom it concerns."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.db.models import Q

from evalweb.accounts.models import User
from evalweb.accounts.permissions import Permission
from evalweb.catalog.models import Task
from evalweb.core import wake_ups
from evalweb.triage import webhook
from evalweb.triage.models import Board, Entry, Item, Notice, State


@dataclass
class Record:
    by: str
    revision: int
    entries: list[Entry] = field(default_factory=list)

    def add(self, task: Task | None, kind: Entry.Kind, **fields: Any) -> Entry:
        entry = Entry.objects.create(task=task, kind=kind, by=self.by, revision=self.revision, **fields)
        self.entries.append(entry)
        return entry


@contextmanager
def recording(by: User | None) -> Iterator[Record]:
    """A transaction that no other change to the board runs beside. With nobody, evalweb itself acts."""
    with transaction.atomic():
        board = Board.objects.select_for_update().get_or_create(pk=1)[0]
        record = Record(by.username if by else "", board.revision + 1)
        yield record
        if record.entries:
            Board.objects.update(revision=record.revision)
            wake_ups.send_on_commit()
            Notice.objects.bulk_create(
                Notice(user=user, entry=entry) for entry in record.entries for user in _concerned(entry)
            )
        if public := [entry for entry in record.entries if not (entry.trace and entry.trace.private_to_id)]:
            transaction.on_commit(lambda: webhook.announce(public), robust=True)


def revision() -> int:
    return Board.objects.values_list("revision", flat=True).first() or 0


def triagers() -> list[User]:
    """Those who can own an item."""
    return [user for user in User.objects.order_by("username") if user.can(Permission.TRIAGE)]


def _concerned(entry: Entry) -> list[User]:
    if entry.kind == Entry.Kind.STATE and not entry.by and entry.new == State.NEW:
        # Nobody may be looking yet.
        return triagers()
    names = [*entry.mentions, *([entry.old, entry.new] if entry.kind == Entry.Kind.OWNER else [])]
    concerned = Q(username__in=names)
    # Whoever was given the item as it opened hears of that alone.
    if entry.old != State.UNOPENED:
        concerned |= Q(pk__in=Item.objects.filter(task=entry.task_id).values("owner"))
    if entry.kind in (Entry.Kind.COMMENT, Entry.Kind.STATE):
        thread = Q(task=entry.task_id) if entry.task_id else Q(trace=entry.trace_id)
        concerned |= Q(username__in=Entry.objects.filter(thread, kind=Entry.Kind.COMMENT).values("by"))
    return list(User.objects.filter(concerned, is_active=True).exclude(username=entry.by))
