"""The board's rows: flaky and broken tasks, and every open item, ranked by what they waste."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, Field

from evalweb.accounts.models import User
from evalweb.catalog.models import Suite, Task
from evalweb.experiments.models import Experiment
from evalweb.triage import history
from evalweb.triage.flakiness import Group, groups_by_task, troubled
from evalweb.triage.items import expire_quarantines
from evalweb.triage.models import Cause, Item, State

NOBODY = "(nobody)"


@dataclass(frozen=True)
class Row:
    task: Task
    groups: list[Group]

    @cached_property
    def item(self) -> Item:
        return getattr(self.task, "item", None) or Item(task=self.task)

    @cached_property
    def state(self) -> str:
        """Without making an item for each of the many tasks that have none."""
        return self.item.state if hasattr(self.task, "item") else State.UNOPENED

    @cached_property
    def troubled(self) -> list[Group]:
        return troubled(self.groups)

    @property
    def lead(self) -> Group | None:
        """The group that stands for the task."""
        return next(iter(self.troubled or self.groups), None)

    @property
    def kind(self) -> str:
        return self.troubled[0].kind if self.troubled else ""

    @property
    def outdated(self) -> bool:
        return bool(self.lead and self.lead.version_id != self.task.current_id)

    @cached_property
    def owner(self) -> str:
        return self.item.owner.username if hasattr(self.task, "item") and self.item.owner else ""

    @cached_property
    def wasted_s(self) -> float | None:
        return _total(group.failed_s for group in self.troubled)

    @cached_property
    def wasted_usd(self) -> float | None:
        return _total(group.failed_usd for group in self.troubled)


def _total(figures: Iterable[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return sum(known) if known else None


def _rows(task_ids: Iterable[str], groups: dict[str, list[Group]]) -> list[Row]:
    # Suites and people are few, so each is read once and not with every task.
    tasks = Task.objects.select_related("item", "quarantine").defer("origins", "own_files", "created_at")
    found = tasks.in_bulk(task_ids)
    suites = Suite.objects.select_related("project").in_bulk({task.suite_id for task in found.values()})
    people = User.objects.in_bulk()
    for task in found.values():
        task.suite = suites[task.suite_id]
        if hasattr(task, "item") and task.item.owner_id:
            task.item.owner = people[task.item.owner_id]
    return [Row(task, groups.get(pk, [])) for pk, task in found.items()]


def row_of(task: Task) -> Row:
    """Also of a task that is not on the board."""
    expire_quarantines()
    return _rows([task.pk], groups_by_task([task.pk]))[0]


def board_rows() -> list[Row]:
    """Most wasteful first: by a task's share of all the wasted time plus its share of the wasted money."""
    expire_quarantines()
    groups = groups_by_task()
    listed = {task_id for task_id, of_task in groups.items() if troubled(of_task)}
    listed.update(Item.objects.exclude(state=State.UNOPENED).values_list("task", flat=True))
    rows = [row for row in _rows(listed, groups) if not row.task.removed or row.item.opened]
    all_s = _total(row.wasted_s for row in rows) or 1
    all_usd = _total(row.wasted_usd for row in rows) or 1

    def rank(row: Row) -> tuple[float, str, str]:
        return -(row.wasted_s or 0) / all_s - (row.wasted_usd or 0) / all_usd, row.task.name, row.task.pk

    return sorted(rows, key=rank)


def stamp() -> tuple[int, str]:
    """The board's revision, and a word that also changes with every trial of a running experiment."""
    revision = history.revision()
    running = Experiment.objects.filter(status__in=Experiment.ACTIVE).values_list("revision", flat=True)
    return revision, f"{revision}-{len(running)}-{sum(running)}"


VIEWS: dict[str, Callable[[Row, str], bool]] = {
    "active": lambda row, me: row.state not in (State.ACCEPTED, State.RESOLVED),
    "mine": lambda row, me: row.owner == me and row.state != State.RESOLVED,
    "quarantined": lambda row, me: row.state == State.QUARANTINED,
    "accepted": lambda row, me: row.state == State.ACCEPTED,
    "resolved": lambda row, me: row.state == State.RESOLVED,
    "all": lambda row, me: True,
}
_ORDERS: dict[str, Callable[[Row], Any]] = {
    "waste": lambda row: 0,
    "time": lambda row: -(row.wasted_s or 0),
    "cost": lambda row: -(row.wasted_usd or 0),
    "name": lambda row: row.task.name,
}


class BoardFilter(BaseModel):
    view: Literal["active", "mine", "quarantined", "accepted", "resolved", "all"] | None = Field(
        None, description="`active`, unless a state is given"
    )
    q: str = Field("", description="Part of the task's name")
    suite: str = ""
    kind: Literal["flaky", "broken"] | None = None
    state: State | None = None
    cause: Cause | None = None
    owner: str = Field("", description=f"A username, or `{NOBODY}`")
    sort: Literal["waste", "time", "cost", "name"] = "waste"

    @property
    def shown_view(self) -> str:
        return self.view or ("all" if self.state else "active")

    def matching(self, rows: Sequence[Row]) -> list[Row]:
        """In any view."""
        kept = (
            row
            for row in rows
            if self.q.casefold() in row.task.name.casefold()
            and self.suite in ("", row.task.suite.name)
            and self.kind in (None, row.kind)
            and self.state in (None, row.state)
            and (self.cause is None or self.cause == row.item.cause)
            and self.owner in ("", row.owner or NOBODY)
        )
        return sorted(kept, key=_ORDERS[self.sort])

    def rows(self, rows: Sequence[Row], me: str) -> list[Row]:
        return [row for row in self.matching(rows) if VIEWS[self.shown_view](row, me)]
