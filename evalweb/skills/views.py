from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.views.decorators.http import require_safe

from evalweb.core.assets import asset_text
from evalweb.core.queries import page_of
from evalweb.skills import queries, wording
from evalweb.skills.results import SkillReport, report_of

MOST_VERSIONS = 20


@require_safe
def skills_page(request: HttpRequest) -> HttpResponse:
    page = page_of(queries.all_skills(), request, size=50)
    return render(request, "skills/skills.html", {"page": page, "skills": queries.skill_summaries(page)})


@require_safe
def skill_page(request: HttpRequest, name: str) -> HttpResponse:
    page = page_of(queries.runs_of(name), request, size=15)
    versions = queries.versions_of(queries.all_versions(name)[: MOST_VERSIONS + 1])
    context = {
        "name": name,
        "page": page,
        "runs": queries.run_summaries(page),
        "version_count": queries.all_versions(name).count(),
        "versions": list(zip(versions, [*versions[1:], None], strict=True))[:MOST_VERSIONS],
        "latest": _shown(report_of(queries.runs_of(name)[0])),
    }
    return render(request, "skills/skill.html", context)


@require_safe
def run_page(request: HttpRequest, experiment_id: str) -> HttpResponse:
    if (run := queries.find_run(experiment_id)).pk != experiment_id:
        return redirect(run)
    return render(request, "skills/run.html", {"shown": _shown(report_of(run))})


def to_html(reports: list[SkillReport]) -> str:
    """One file, without scripts, that asks for nothing from anywhere."""
    styles = "".join(asset_text(f"css/{name}.css") for name in ("base", "pages", "skills"))
    return render_to_string(
        "skills/standalone.html", {"styles": styles, "reports": list(map(_shown, reports))}
    )


def _shown(report: SkillReport) -> dict[str, Any]:
    call = report.comparison.verdict.call if report.comparison else ""
    return {
        "report": report,
        "verdict": wording.verdict(report),
        "tone": {"better": "pass", "worse": "fail"}.get(call, "info"),
        "errors": wording.errors(report),
        "sides": [(name, arm, wording.figures(arm)) for name, arm in report.sides],
        "outcomes": wording.outcomes(report.comparison) if report.comparison else [],
        "judged": [row for row in report.grid if any(run.rubric for side in row for run in side.runs)],
    }
