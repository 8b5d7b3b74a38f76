"""How far reviewers agree with each other, and with each judge."""

from collections import defaultdict
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple

from django.db.models import F
from pydantic import BaseModel, Field

from evalweb.experiments.models import Judgement, Review
from evalweb.stats.agreement import agreement, cross_table, kappa
from evalweb.triage.review_queue import Scope
from runners.failures import Outcome
from runners.judges.settings import MOCK

_VERDICTS = (Outcome.PASS.value, Outcome.FAIL.value)


class AgreementFilter(Scope):
    blind_only: bool = Field(False, description="Count only reviews that were written blind")


class Raters(BaseModel):
    a: str
    b: str
    trials: int
    agreement: float | None
    kappa: float | None = Field(description="Cohen's. Null when both only ever gave one and the same label")
    table: list[list[int]] = Field(description="a's labels are the rows, and b's the columns")


class CriterionGap(BaseModel):
    criterion: str
    trials: int
    mean_gap: float = Field(description="The mean distance between the two scores")


class ReviewerPair(Raters):
    """The labels are accept, revise and reject."""

    criteria: list[CriterionGap]


class JudgePair(Raters):
    """a is a reviewer (accepted, not accepted), and b a judge (pass, fail)."""

    scripted: bool
    false_pass_rate: float | None = Field(description="Of the trials that a did not accept, those b passed")


class Agreement(BaseModel):
    reviews: int
    reviewers: list[ReviewerPair]
    judges: list[JudgePair]


class _Said(NamedTuple):
    """Of a review."""

    disposition: str
    scores: list[dict[str, Any]]


def measure(filters: AgreementFilter) -> Agreement:
    """Pair by pair, so that no trial counts twice in a figure. Each rater's latest word counts."""
    reviews = filters.reviews()
    by_reviewer: dict[str, dict[str, _Said]] = defaultdict(dict)
    counted = reviews.filter(blind=True) if filters.blind_only else reviews
    for by, trial, disposition, scores in counted.values_list("by", "trial", "disposition", "scores"):
        by_reviewer[by][trial] = _Said(disposition, scores)
    by_judge: dict[tuple[str, bool], dict[str, str]] = defaultdict(dict)
    # One of a trial that is out of scope meets no review below.
    judgements = Judgement.objects.filter(
        attempt__trial__in=Review.objects.values("trial"),
        attempt__number=F("attempt__trial__attempt_count"),
        outcome__in=_VERDICTS,
    )
    for provider, model, trial, outcome in judgements.values_list(
        "provider", "model", "attempt__trial", "outcome"
    ):
        by_judge[f"{provider} {model}".strip(), provider == MOCK][trial] = outcome
    pairs = (
        _reviewers(a, b, by_reviewer[a], by_reviewer[b]) for a, b in combinations(sorted(by_reviewer), 2)
    )
    judged = (
        _judge(name, *judge, by_reviewer[name], by_judge[judge])
        for judge in sorted(by_judge)
        for name in sorted(by_reviewer)
    )
    return Agreement(
        reviews=sum(map(len, by_reviewer.values())),
        reviewers=[pair for pair in pairs if pair.trials],
        judges=[pair for pair in judged if pair.trials],
    )


def _raters(a: str, b: str, table: list[list[int]]) -> Raters:
    trials = sum(map(sum, table))
    return Raters(a=a, b=b, trials=trials, agreement=agreement(table), kappa=kappa(table), table=table)


def _reviewers(a: str, b: str, of_a: dict[str, _Said], of_b: dict[str, _Said]) -> ReviewerPair:
    shared = [(review, of_b[trial]) for trial, review in of_a.items() if trial in of_b]
    gaps = defaultdict(list)
    for first, second in shared:
        theirs = {each["criterion"]: each["score"] for each in second.scores}
        for each in first.scores:
            if each["criterion"] in theirs:
                gaps[each["criterion"]].append(abs(each["score"] - theirs[each["criterion"]]))
    table = cross_table(((x.disposition, y.disposition) for x, y in shared), Review.Disposition.values)
    return ReviewerPair(
        **dict(_raters(a, b, table)),
        criteria=[
            CriterionGap(criterion=name, trials=len(gap), mean_gap=fmean(gap)) for name, gap in gaps.items()
        ],
    )


def _judge(
    reviewer: str, judge: str, scripted: bool, reviews: dict[str, _Said], verdicts: dict[str, str]
) -> JudgePair:
    said = (
        (review.disposition == Review.Disposition.ACCEPT, verdicts[trial] == Outcome.PASS)
        for trial, review in reviews.items()
        if trial in verdicts
    )
    table = cross_table(said, (True, False))
    return JudgePair(
        **dict(_raters(reviewer, judge, table)),
        scripted=scripted,
        false_pass_rate=table[1][0] / sum(table[1]) if sum(table[1]) else None,
    )
