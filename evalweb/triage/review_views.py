from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe
from pydantic import ValidationError

from evalweb.accounts.permissions import Permission, needs
from evalweb.catalog.models import Suite
from evalweb.core.queries import page_of, read_filters
from evalweb.experiments.forms import person
from evalweb.experiments.models import Review, Trial
from evalweb.experiments.trial_patch import parse_patch
from evalweb.traces import rendering
from evalweb.triage import reviews
from evalweb.triage.review_agreement import AgreementFilter, measure
from evalweb.triage.review_queue import STAGES, QueueFilter, Stage, with_reviewers
from runners.failures import InputError

_LONGEST_ANSWER = 16_000


@require_safe
def queue(request: HttpRequest) -> HttpResponse:
    filters, reviewer = read_filters(QueueFilter, request), person(request)
    counts = filters.counts(reviewer)
    # Sorted as bare ids, since a queue can hold every trial.
    ids = filters.in_order(reviewer).values_list("pk", flat=True)
    page = page_of(ids, request, size=50, count=counts[filters.stage])
    trials = with_reviewers(Trial.objects.all()).in_bulk(list(page))
    page.object_list = [trials[pk] for pk in page]
    context = {
        "filters": filters,
        "query": _query(filters),
        "stages": [(stage.value, label, counts[stage]) for stage, label in STAGES.items()],
        # Not of trials that are still to be scored: the reviewer may be about to ask for a blind review.
        "revealing": not filters.blind and filters.stage in (Stage.DISPUTED, Stage.DONE),
        "page": page,
        "suites": Suite.objects.order_by("name", "pk"),
    }
    return render(request, "triage/review_queue.html", context)


@require_safe
def agreement(request: HttpRequest) -> HttpResponse:
    filters = read_filters(AgreementFilter, request)
    context = {"filters": filters, "found": measure(filters), "suites": Suite.objects.order_by("name", "pk")}
    return render(request, "triage/review_agreement.html", context)


@require_safe
def sheet(request: HttpRequest, trial_id: str) -> HttpResponse:
    return _sheet(request, reviews.find_trial(trial_id))


@require_POST
@needs(Permission.TRIAGE)
def score(request: HttpRequest, trial_id: str) -> HttpResponse:
    trial, filters, form = reviews.find_trial(trial_id), read_filters(QueueFilter, request), request.POST
    # By name, in case the task's criteria have changed since the page was drawn.
    scores = {name.removeprefix("score:"): form[name] for name in form if name.startswith("score:")}
    draft = {
        "scores": {name: int(value) for name, value in scores.items() if value in map(str, reviews.SCORES)},
        "disposition": form.get("disposition"),
        "reasons": form.getlist("reasons"),
        "note": form.get("note", ""),
        "blind": _is_blind(request, filters),
    }
    try:
        review = reviews.add_review(trial, reviews.NewReview.model_validate(draft), by=person(request))
    except ValidationError:
        return _sheet(request, trial, draft=draft, error="Choose a disposition.")
    except InputError as error:
        return _sheet(request, trial, draft=draft, error=str(error))
    messages.info(
        request, f"Your review of {trial.task_name} is saved: {review.get_disposition_display().lower()}."
    )
    return redirect(_next_url(trial, filters, person(request)))


@require_POST
@needs(Permission.TRIAGE)
def rule(request: HttpRequest, trial_id: str) -> HttpResponse:
    trial = reviews.find_trial(trial_id)
    ruling = {name: request.POST.get(name, "") for name in reviews.NewRuling.model_fields}
    try:
        reviews.add_ruling(trial, reviews.NewRuling.model_validate(ruling), by=person(request))
    except ValidationError:
        return _sheet(request, trial, ruling=ruling, ruling_error="Choose what this is, and its outcome.")
    except InputError as error:
        return _sheet(request, trial, ruling=ruling, ruling_error=str(error))
    messages.info(request, f"The {ruling['kind']} is recorded beside the verdict, which stays as it was.")
    return redirect(reverse("review", args=[trial.pk]) + _open_query(read_filters(QueueFilter, request)))


def _sheet(request: HttpRequest, trial: Trial, **refused: Any) -> HttpResponse:
    filters, reviewer = read_filters(QueueFilter, request), person(request)
    shown = reviews.Sheet(trial, reviewer, _is_blind(request, filters))
    draft = refused.get("draft") or _as_draft(shown.mine)
    context = {
        "sheet": shown,
        "graded": reviews.is_graded(trial),
        "patch": None if shown.patch is None else parse_patch(shown.patch),
        "answer": rendering.markdown(rendering.excerpt(shown.answer, limit=_LONGEST_ANSWER).text),
        "criteria": [(name, draft["scores"].get(name)) for name in shown.spec.criteria],
        "scores": reviews.SCORES,
        "dispositions": Review.Disposition.choices,
        "draft": draft,
        "query": _query(filters),
        "open_query": _open_query(filters),
        "left": filters.at(filters.stage, reviewer).count(),
        "next_url": _next_url(trial, filters, reviewer),
    }
    return render(request, "triage/review.html", context | refused, status=400 if refused else 200)


def _as_draft(review: Review | None) -> dict[str, Any]:
    if not review:
        return {"scores": {}, "reasons": []}
    scores = {each["criterion"]: each["score"] for each in review.scores}
    return {
        "scores": scores,
        "reasons": review.reasons,
        "disposition": review.disposition,
        "note": review.note,
    }


def _next_url(trial: Trial, filters: QueueFilter, reviewer: str) -> str:
    following = filters.after(trial, reviewer)
    return (reverse("review", args=[following.pk]) if following else reverse("reviews")) + _query(filters)


def _is_blind(request: HttpRequest, filters: QueueFilter) -> bool:
    return filters.blind and "reveal" not in request.GET


def _open_query(filters: QueueFilter) -> str:
    """It shows one trial's agent and verdict. A blind queue stays blind for the next."""
    return _query(filters) + ("&reveal=1" if filters.blind else "")


def _query(filters: QueueFilter) -> str:
    given = filters.model_dump(mode="json", exclude_defaults=True) | ({"blind": 1} if filters.blind else {})
    return f"?{urlencode(given)}" if given else ""
