"""Experiments that were launched together on several agents or models, side by side."""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Literal

from pydantic import BaseModel, Field

from evalweb.core.ids import NotFound
from evalweb.experiments.models import Experiment
from evalweb.reports.filters import all_experiments
from evalweb.reports.rows import ExperimentRow, experiment_rows
from evalweb.reports.summary import TaskSummary
from runners.failures import InputError

_MOST_NAMED = 3


def cell_name(experiment: Experiment) -> str:
    return f"{experiment.harness.agent} on {experiment.harness.model or 'its default model'}"


@dataclass(frozen=True)
class Matrix:
    id: str
    cells: list[ExperimentRow]
    """In the order of their launch, never of their results: an order would read as a ranking."""

    def __str__(self) -> str:
        return f"{self.first.suite.name} · side by side"

    def get_absolute_url(self) -> str:
        return f"/matrices/{self.id}/"

    @property
    def first(self) -> Experiment:
        """For what all cells share, such as the suite and k."""
        return self.cells[0].experiment

    @property
    def active(self) -> bool:
        return any(cell.experiment.active for cell in self.cells)

    @property
    def batch_ids(self) -> list[int]:
        return [cell.experiment.batch_id for cell in self.cells]

    @cached_property
    def counts(self) -> dict[str, int]:
        return {name: sum(cell.counts[name] for cell in self.cells) for name in self.cells[0].counts}

    @cached_property
    def agents(self) -> list[str]:
        return list(dict.fromkeys(cell.experiment.harness.agent for cell in self.cells))

    @cached_property
    def models(self) -> list[str]:
        """An empty name is the agent's default."""
        return list(dict.fromkeys(cell.experiment.harness.model for cell in self.cells))

    @property
    def table(self) -> list[tuple[str, list[ExperimentRow | None]]]:
        """Each agent with its cell for each model. None where it did not run on that model."""
        at = {(cell.experiment.harness.agent, cell.experiment.harness.model): cell for cell in self.cells}
        return [(agent, [at.get((agent, model)) for model in self.models]) for agent in self.agents]

    @cached_property
    def tasks(self) -> dict[str, list[tuple[Experiment, TaskSummary]]]:
        """Each task's figures in each cell. The cells have the same tasks."""
        tasks: dict[str, list[tuple[Experiment, TaskSummary]]] = {}
        for cell in self.cells:
            for task in cell.summary.tasks:
                tasks.setdefault(task.name, []).append((cell.experiment, task))
        return tasks

    @cached_property
    def _comparable(self) -> list[tuple[ExperimentRow, ExperimentRow]]:
        """Rates over different tasks differ for that reason alone."""
        graded = [
            (cell, {task.name for task in cell.summary.tasks if task.graded})
            for cell in self.cells
            if cell.summary.rate.interval and not cell.experiment.scripted
        ]
        return [(one, other) for (one, its), (other, others) in permutations(graded, 2) if its == others]

    @cached_property
    def apart(self) -> list[tuple[Experiment, Experiment]]:
        """Once the run has ended, the pairs in which the first's whole interval lies above the second's."""
        return [
            (one.experiment, other.experiment)
            for one, other in ([] if self.active else self._comparable)
            if (above := one.summary.rate.interval)
            and (below := other.summary.rate.interval)
            and above[0] > below[1]
        ]

    @property
    def reading(self) -> str:
        """What the figures allow one to conclude."""
        if all(cell.experiment.scripted for cell in self.cells):
            return "The model is scripted, so these figures rank nothing."
        if self.active:
            return "The run is not over, so these figures rank nothing yet."
        if not self._comparable:
            return "These figures rank nothing: that takes two cells graded on the same two or more tasks."
        left_out = len(self._comparable) < len(self.cells) * (len(self.cells) - 1)
        caveat = " Cells that are scripted, or graded on other tasks, are not compared." if left_out else ""
        if not self.apart:
            return f"The 95% intervals overlap, so these figures do not say which is better.{caveat}"
        named = [f"{cell_name(one)} is above {cell_name(other)}" for one, other in self.apart[:_MOST_NAMED]]
        more = f"; and {len(self.apart) - len(named)} more" if len(self.apart) > len(named) else ""
        return f"Only these 95% intervals do not overlap: {'; '.join(named)}{more}.{caveat}"


class MatrixFilter(BaseModel):
    tasks: Literal["all", "differing"] = Field("all", description="differing: the cells' pass rates differ")

    def names(self, matrix: Matrix) -> list[str]:
        return [
            name
            for name, in_cells in matrix.tasks.items()
            if self.tasks == "all" or len({task.rate for _, task in in_cells} - {None}) > 1
        ]


def find_matrix(reference: str) -> Matrix:
    """The one that an id, a unique prefix of one, or `latest` names."""
    ids = Experiment.objects.exclude(matrix="").order_by("-matrix").values_list("matrix", flat=True)
    if reference == "latest":
        matches = list(ids[:1])
    elif reference.isascii() and reference.replace("_", "").isalnum():
        matches = list(ids.filter(matrix__startswith=reference.lower()).distinct()[:10])
    else:
        matches = []
    if not matches:
        raise NotFound(f'There is no matrix "{reference}". A run on several agents or models makes one.')
    if len(matches) > 1:
        raise InputError(
            f'"{reference}" matches more than one matrix. Give more of the id: {", ".join(matches)}'
        )
    return Matrix(matches[0], experiment_rows(all_experiments().filter(matrix=matches[0]).order_by("pk")))
