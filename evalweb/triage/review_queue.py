"""The trials that people can review, and which of them are waiting for whom."""

from enum import StrEnum
from typing import Any

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce, Right
from pydantic import BaseModel, Field

from evalweb.catalog.models import Task
from evalweb.core.ids import find
from evalweb.experiments.models import Experiment, Review, ReviewQuerySet, Trial
from evalweb.experiments.trial_results import GRADED


class Stage(StrEnum):
    WAITING = "waiting"
    SECOND = "second"
    DISPUTED = "disputed"
    DONE = "done"


STAGES = {
    Stage.WAITING: "To review",
    Stage.SECOND: "Second opinion",
    Stage.DISPUTED: "Disputed",
    Stage.DONE: "Reviewed by me",
}


class Scope(BaseModel):
    suite: int | None = Field(None, ge=0, lt=2**31, description="A suite's id")
    task: str = Field("", description="A task's id")
    experiment: str = Field("", description="An experiment's id")

    def trials(self) -> QuerySet[Trial]:
        """To go through: experiment by experiment, in an index that holds their trials' outcomes."""
        return self._of_task(Trial.objects.filter(GRADED, experiment__in=self._experiments()))

    def among(self, trial_ids: QuerySet[Any]) -> QuerySet[Trial]:
        """The few of them that are looked up by these ids."""
        within = Exists(self._experiments().filter(pk=OuterRef("experiment")))
        return self._of_task(Trial.objects.filter(GRADED, within, pk__in=trial_ids))

    def _experiments(self) -> QuerySet[Experiment]:
        experiments = Experiment.objects.filter(archived=False, rerun=None)
        if self.suite is not None:
            experiments = experiments.filter(suite=self.suite)
        if self.experiment:
            experiments = experiments.filter(pk=find(Experiment.objects.all(), self.experiment).pk)
        return experiments

    def _of_task(self, trials: QuerySet[Trial]) -> QuerySet[Trial]:
        return trials.filter(task=find(Task.objects.all(), self.task)) if self.task else trials

    def reviews(self) -> ReviewQuerySet:
        return Review.objects.filter(trial__in=self.among(Review.objects.values("trial")))


class QueueFilter(Scope):
    stage: Stage = Field(
        Stage.WAITING,
        description="waiting: you have not reviewed it. second: only others have. "
        "disputed: its reviewers' dispositions differ. done: you have",
    )
    blind: bool = Field(False, description="Leave out the agent and the verdict, and shuffle the order")

    def at(self, stage: Stage, reviewer: str) -> QuerySet[Trial]:
        # Reviews are few beside trials, so a stage is looked up from them.
        reviewed = Review.objects.values("trial")
        mine = reviewed.filter(by=reviewer)
        if stage == Stage.WAITING:
            return self.trials().exclude(pk__in=mine)
        if stage == Stage.SECOND:
            return self.among(reviewed).exclude(pk__in=mine)
        if stage == Stage.DONE:
            return self.among(mine)
        return self.among(_disputed())

    def counts(self, reviewer: str) -> dict[Stage, int]:
        reviewed = Review.objects.values("trial")
        counts = self.among(reviewed).aggregate(
            all=Count("pk"),
            mine=Count("pk", filter=Q(pk__in=reviewed.filter(by=reviewer))),
            disputed=Count("pk", filter=Q(pk__in=_disputed())),
        )
        return {
            Stage.WAITING: self.trials().count() - counts["mine"],
            Stage.SECOND: counts["all"] - counts["mine"],
            Stage.DISPUTED: counts["disputed"],
            Stage.DONE: counts["mine"],
        }

    def in_order(self, reviewer: str) -> QuerySet[Trial]:
        # An id's end is random. By age, one agent's trials would stand together.
        place = Right("pk", 4) if self.blind else F("pk")
        trials: QuerySet[Trial] = self.at(self.stage, reviewer).alias(place=place)
        return trials.order_by("-place", "-pk") if self.blind else trials.order_by("-pk")

    def queue(self, reviewer: str) -> QuerySet[Trial]:
        return with_reviewers(self.in_order(reviewer))

    def after(self, trial: Trial, reviewer: str) -> Trial | None:
        """The next in the queue, whether or not `trial` is still in it. After the last comes the first."""
        others = self.in_order(reviewer).exclude(pk=trial.pk).values_list("pk", flat=True)
        later = Q(place__lt=trial.pk[-4:] if self.blind else trial.pk)
        return Trial.objects.filter(pk=others.filter(later).first() or others.first()).first()


def _disputed() -> QuerySet[Any]:
    kinds = Review.objects.standing().values("trial").annotate(n=Count("disposition", distinct=True))
    return kinds.filter(n__gt=1).order_by().values("trial")


def with_reviewers(trials: QuerySet[Trial]) -> QuerySet[Trial]:
    """Each has a `reviewers` count, and what else a row of the queue shows."""
    reviews = Review.objects.filter(trial=OuterRef("pk")).order_by().values("trial")
    reviewers = Subquery(reviews.annotate(n=Count("by", distinct=True)).values("n"))
    shown: QuerySet[Trial] = trials.annotate(reviewers=Coalesce(reviewers, 0))
    return shown.select_related("experiment__suite", "experiment__harness")
