"""Three things that an outcome folds into one: the agent finished, the tests passed, no rule was broken."""

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery

from evalweb.experiments.models import Attempt, Trial, Verdict
from runners.failures import Outcome

GRADED = Q(outcome__in=[Outcome.PASS, Outcome.FAIL])
FLAGGED = ~Q(findings=[])
UNPRICED = Q(cost_usd=None) & (Q(input_tokens__gt=0) | Q(output_tokens__gt=0))
# These need `with_results`.
UNFINISHED = GRADED & Q(completed=False)
TESTS_FAILED = GRADED & Q(verifier=Outcome.FAIL)


def with_results(trials: QuerySet[Trial]) -> QuerySet[Trial]:
    """Adds, of each one's last attempt, `completed` and `verifier`, the outcome of its latest verdict."""
    attempt = Attempt.objects.filter(trial=OuterRef("pk"), number=OuterRef("attempt_count"))
    verdicts = Verdict.objects.filter(
        attempt__trial=OuterRef("pk"), attempt__number=OuterRef("attempt_count")
    )
    annotated: QuerySet[Trial] = trials.annotate(
        completed=Exists(attempt.filter(answered=True)),
        verifier=Subquery(verdicts.order_by("-pk").values("outcome")[:1]),
    )
    return annotated
