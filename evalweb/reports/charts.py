"""An experiment's Plotly figures, as JSON.

A colour is the name of a CSS variable, which charts.js looks up in the current theme. A point's
`customdata` is the address of the trials behind it.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from html import escape
from typing import Any, Literal, get_args
from urllib.parse import urlencode

from evalweb.core import formats
from evalweb.experiments.models import Experiment, Trial
from evalweb.reports.remembering import Remembered
from evalweb.reports.summary import Summary
from evalweb.stats import rates

MOST_CLASSES, MOST_KS, MOST_TRIALS = 12, 12, 500
HEIGHT = 220

Measure = Literal["time", "tokens"]

RATE_AXIS = {"range": [-0.05, 1.05], "tickformat": ".0%", "dtick": 0.25}
_OUTCOMES = {"error": ("--warn-mark", "triangle-up"), "fail": ("--fail", "x"), "pass": ("--pass", "circle")}


@dataclass(frozen=True)
class Chart:
    figure: dict[str, Any]
    caption: str
    description: str
    """The figures in words, for people who cannot see the chart."""


@dataclass(frozen=True)
class ClassRate:
    work_class: str
    tasks: int
    rate: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class CurvePoint:
    k: int
    pass_at_k: float | None
    pass_hat_k: float | None
    tasks: int


def class_rates(summary: Summary) -> list[ClassRate]:
    """Lowest first. A class of one task has that task's own interval, which speaks for no other task."""
    classes = defaultdict(list)
    for task in summary.tasks:
        if task.graded:
            classes[task.work_class].append((task.passed, task.graded))
    found = []
    for name, counts in classes.items():
        rate = rates.suite_rate(counts)
        interval = rate.interval or rates.wilson(*counts[0])
        assert rate.mean is not None and interval
        found.append(ClassRate(name, len(counts), rate.mean, interval))
    return sorted(found, key=lambda each: (each.rate, each.work_class))


def pass_k_curve(summary: Summary) -> list[CurvePoint]:
    """Every point is of the same tasks; otherwise the curves could bend the wrong way."""
    top = max((task.graded for task in summary.tasks), default=0)
    counts = [(task.passed, task.graded) for task in summary.tasks if task.graded == top]
    ks = sorted({1 + round(step * (top - 1) / (MOST_KS - 1)) for step in range(MOST_KS)}) if top else []
    points = {k: rates.suite_pass_k(counts, k) for k in ks}
    return [CurvePoint(k, point.pass_at_k, point.pass_hat_k, len(counts)) for k, point in points.items()]


def work_class_chart(summary: Summary) -> Chart | None:
    every_class = class_rates(summary)
    if not (classes := every_class[:MOST_CLASSES]):
        return None
    labels = [each.work_class or "no class" for each in classes]
    lines = [
        f"{label}: {formats.percent(each.rate)}, interval {formats.interval(each.interval)}, "
        + formats.count(each.tasks, "task")
        for label, each in zip(labels, classes, strict=True)
    ]
    rows = list(range(len(classes)))
    intervals = [
        {
            "mode": "lines",
            "x": each.interval,
            "y": [row, row],
            "line": {"color": "--accent", "width": 2, "dash": "solid" if each.tasks > 1 else "dot"},
            "opacity": 0.55,
            "hoverinfo": "skip",
        }
        for row, each in enumerate(classes)
    ]
    points = {
        "mode": "markers",
        "x": [each.rate for each in classes],
        "y": rows,
        "marker": {"color": "--accent", "size": 10},
        "hovertext": [as_text(line) for line in lines],
        "hoverinfo": "text",
        "customdata": [_trials_url(summary.experiment, work_class=each.work_class) for each in classes],
    }
    names = {
        "tickvals": rows,
        "ticktext": [as_text(label if len(label) <= 20 else f"{label[:19]}…") for label in labels],
        "range": [len(rows) - 0.5, -0.5],
        "showgrid": False,
    }
    caption = "95% intervals"
    caption += "; dotted for a single task." if any(each.tasks == 1 for each in classes) else "."
    caption += f" The lowest {len(classes)} of {len(every_class)}." if classes != every_class else ""
    return Chart(figure_of([*intervals, points], xaxis=RATE_AXIS, yaxis=names), caption, "; ".join(lines))


def pass_k_chart(summary: Summary) -> Chart | None:
    if len(curve := pass_k_curve(summary)) < 2:
        return None
    ks = [point.k for point in curve]
    series = [
        ("pass@", "at least one passes", "--accent", "circle", [point.pass_at_k for point in curve]),
        ("pass^", "all pass", "--warn-mark", "diamond", [point.pass_hat_k for point in curve]),
    ]
    data, lines = [], []
    for name, meaning, colour, symbol, values in series:
        said = [f"{name}{k} {formats.percent(value)}" for k, value in zip(ks, values, strict=True)]
        lines += said
        data.append(
            {
                "name": f"{name}k: {meaning}",
                "mode": "lines+markers",
                "x": ks,
                "y": values,
                "line": {"color": colour, "width": 2},
                "marker": {"size": 7, "symbol": symbol},
                "hovertext": said,
                "hoverinfo": "text",
                "customdata": [_trials_url(summary.experiment)] * len(ks),
            }
        )
    figure = figure_of(
        data, xaxis={"tickvals": ks, "tickprefix": "k=", "showgrid": False}, yaxis=RATE_AXIS, showlegend=True
    )
    caption = f"From the {formats.count(curve[0].tasks, 'task')} with {ks[-1]:,} graded trials."
    return Chart(figure, caption, "; ".join(lines))


def spending_chart(experiment: Experiment, measure: Measure) -> Chart | None:
    return _remembered_spending[measure]([experiment.pk])[experiment.pk]


def _spending_charts(measure: Measure, experiment_ids: list[str]) -> dict[str, Chart | None]:
    return {pk: _spending_chart(pk, measure) for pk in experiment_ids}


_remembered_spending = {
    measure: Remembered(partial(_spending_charts, measure)) for measure in get_args(Measure)
}


def _spending_chart(experiment_id: str, measure: Measure) -> Chart | None:
    column = "duration_s" if measure == "time" else "input_tokens"
    ended = Trial.objects.filter(experiment=experiment_id, outcome__in=_OUTCOMES, trace__isnull=False)
    measured = ended.exclude(**{column: None})
    fields = ("task_name", "number", "outcome", "trace_id", "duration_s", "input_tokens", "output_tokens")
    trials = list(measured.order_by("-finished_at", "-pk").values(*fields)[:MOST_TRIALS])
    if not trials:
        return None
    say: Any = formats.duration if measure == "time" else formats.tokens
    data, lines = [], []
    for outcome, (colour, symbol) in _OUTCOMES.items():
        if not (group := [trial for trial in reversed(trials) if trial["outcome"] == outcome]):
            continue
        values: list[Any] = [
            trial["duration_s"]
            if measure == "time"
            else (trial["input_tokens"] or 0) + (trial["output_tokens"] or 0)
            for trial in group
        ]
        lines.append(f"{outcome}: {say(min(values))} to {say(max(values))}")
        data.append(
            {
                "type": "box",
                "name": outcome,
                "x": values,
                "boxpoints": "all",
                "pointpos": 0,
                "jitter": 0.7,
                "fillcolor": "--surface-2",
                "line": {"color": "--border-strong", "width": 1},
                "marker": {"color": colour, "symbol": symbol, "size": 7, "opacity": 0.85},
                "hoveron": "points",
                "hoverinfo": "text",
                "hovertext": [
                    as_text(f"{trial['task_name']} #{trial['number']}: {say(value)}")
                    for trial, value in zip(group, values, strict=True)
                ],
                "customdata": [f"/traces/{trial['trace_id']}/" for trial in group],
            }
        )
    scale = {"ticksuffix": "s"} if measure == "time" else {"tickformat": "~s"}
    figure = figure_of(data, xaxis={"rangemode": "tozero", **scale}, yaxis={"showgrid": False})
    caption = f"The newest {MOST_TRIALS} trials. " if len(trials) == MOST_TRIALS else ""
    return Chart(figure, f"{caption}Each point opens its replay.", "; ".join(lines))


def figure_of(
    data: list[dict[str, Any]], *, xaxis: dict[str, Any], yaxis: dict[str, Any], showlegend: bool = False
) -> dict[str, Any]:
    axis = {
        "gridcolor": "--border",
        "zeroline": False,
        "fixedrange": True,
        "automargin": True,
        "ticklabelstandoff": 6,
    }
    layout = {
        "height": HEIGHT,
        "margin": {"l": 8, "r": 16, "t": 4, "b": 8},
        "paper_bgcolor": "--surface",
        "plot_bgcolor": "--surface",
        "font": {"color": "--muted", "size": 12},
        "hoverlabel": {"bgcolor": "--text", "bordercolor": "--text", "font": {"color": "--surface"}},
        "hovermode": "closest",
        "dragmode": False,
        "showlegend": showlegend,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "itemclick": False},
        "xaxis": axis | xaxis,
        "yaxis": axis | yaxis,
    }
    return {"data": data, "layout": layout}


def _trials_url(experiment: Experiment, **filters: str) -> str:
    return f"{experiment.get_absolute_url()}?{urlencode({'trials': 'graded', **filters})}"


def as_text(text: str) -> str:
    # Plotly reads tags in its labels, links included.
    return escape(text, quote=False)
