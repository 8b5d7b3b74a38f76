"""The pages that hold several experiments: a comparison, and a suite."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe
from pydantic import BaseModel

from evalweb.catalog.browsing import find_suite
from evalweb.core.ids import find
from evalweb.core.queries import page_of, read_filters
from evalweb.experiments.models import Experiment
from evalweb.reports import comparison_wording as wording
from evalweb.reports.columns import COLUMNS
from evalweb.reports.comparison import CompareOptions, compare
from evalweb.reports.comparison_charts import cost_chart, trend_chart
from evalweb.reports.filters import all_experiments
from evalweb.reports.trend import TrendFilter, trend

MOST_CHOICES, MOST_NOT_PAIRED = 50, 30


class Pair(BaseModel):
    a: str = ""
    b: str = "latest"


@require_safe
def comparison_page(request: HttpRequest) -> HttpResponse:
    pair, options = read_filters(Pair, request), read_filters(CompareOptions, request)
    if not all_experiments().exists():
        return render(request, "reports/comparison.html")
    b = find(all_experiments(), pair.b)
    a = find(all_experiments(), pair.a) if pair.a else _baseline(b)
    if a and (a.pk, b.pk) != (pair.a, pair.b):
        query = request.GET.copy()
        query["a"], query["b"] = a.pk, b.pk
        return redirect(f"{request.path}?{query.urlencode()}")
    shown = all_experiments().filter(archived=False)
    choices = {*shown.filter(suite=b.suite)[:MOST_CHOICES], *shown[:MOST_CHOICES], b, a or b}
    context: dict[str, Any] = {
        "pickers": {"a": a, "b": b}.items(),
        "choices": sorted(choices, key=lambda each: each.pk, reverse=True),
        "options": options,
        "suite": b.suite,
    }
    if a and a != b:
        found = compare(a, b, options)
        sides = {"A": found.a, "B": found.b}
        context |= {
            "found": found,
            "sides": sides.items(),
            "columns": COLUMNS,
            "tone": {"better": "pass", "worse": "fail"}.get(found.verdict.call, "info"),
            "page": page_of(found.tasks, request, size=40),
            "not_paired": found.not_paired[:MOST_NOT_PAIRED],
            "versions_differ": any(task.left_out == "version differs" for task in found.not_paired),
            "differing": wording.differing(found),
            "weights": found.score and wording.weights_in_words(found.score),
            "cost_chart": cost_chart(found),
        }
    return render(request, "reports/comparison.html", context)


def _baseline(b: Experiment) -> Experiment | None:
    """The suite's result before it, by the same agent if there is one; else the nearest after it."""
    results = TrendFilter().results(b.suite)
    earlier = results.filter(pk__lt=b.pk)
    same_agent = earlier.filter(harness__agent=b.harness.agent)
    return same_agent.first() or earlier.first() or results.filter(pk__gt=b.pk).last()


@require_safe
def suite_page(request: HttpRequest, suite_id: int) -> HttpResponse:
    suite, filters = find_suite(suite_id), read_filters(TrendFilter, request)
    found = trend(suite, filters)
    seen = list(
        TrendFilter(partial=True).results(suite).order_by().values_list("harness__agent", "branch").distinct()
    )
    context = {
        "suite": suite,
        "trend": found,
        "filters": filters,
        "chart": trend_chart(found),
        "any_results": bool(seen),
        "selects": [
            (name, sorted({row[place] for row in seen} - {""}), getattr(filters, name))
            for place, name in enumerate(("agent", "branch"))
        ],
    }
    return render(request, "reports/suite.html", context)
