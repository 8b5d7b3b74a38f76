"""Plans the two kinds of skill runs. Both are ordinary experiments that differ only in their harness."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from django.db import transaction

from evalweb.catalog import triggers
from evalweb.catalog.files import read_skill_folder
from evalweb.catalog.importing import save_suite, suites_of
from evalweb.catalog.layout import suite_folders
from evalweb.catalog.models import Suite
from evalweb.core.formats import some_of
from evalweb.experiments import launch, planning, selection
from evalweb.experiments.options import RunOptions
from evalweb.experiments.planning import Plan
from evalweb.experiments.skill_harness import holds_copy, with_skill, without_skill
from evalweb.experiments.triggering import check_loadable
from evalweb.skills.models import SkillRun
from evalweb.skills.recording import record
from runners.failures import InputError
from runners.skill_file import TRIGGERS_FILE, Skill

Offer = Callable[[Plan], None] | None


def plan_triggers(
    skill: Skill,
    options: RunOptions,
    *,
    spec: Path | None = None,
    timeout_s: float | None = None,
    candidate: Skill | None = None,
    offer: Offer = None,
) -> list[Plan]:
    """One plan or, with a candidate, A and B."""
    found = triggers.read_triggers(spec or skill.folder / TRIGGERS_FILE, skill)
    files = read_skill_folder(skill, found.model_copy(update={"timeout_s": timeout_s or found.timeout_s}))
    with transaction.atomic():
        suites = suites_of(save_suite(files))
    [plan] = planning.plan(suites, options, offer)
    tasks = random.Random(options.seed).sample(plan.tasks, len(plan.tasks))
    lacking = [side for side in ("should", "should_not") if not getattr(found, side)]
    said = [
        *plan.harness_warnings,
        *(f"There is no [[{side}]] prompt, so F1 says little." for side in lacking),
    ]
    plan = replace(plan, tasks=tasks, harness_warnings=said)
    if not candidate:
        return planning.checked([plan])
    harness = plan.harness
    if candidate.folder.name not in (skill.name, skill.folder.name):  # It may lie among the siblings.
        harness = without_skill(harness, candidate.folder.name)
    changed, warnings = with_skill(harness, candidate.named(skill.name))
    if changed.pk == harness.pk:
        raise InputError("B is the same as A, so there is nothing to compare. Change the candidate.")
    warnings += [f"B: {warning}" for warning in candidate.warnings]
    a = _noted(replace(plan, harness=harness), f"A: {skill.name} as it is")
    b = _noted(
        replace(plan, harness=changed, harness_warnings=warnings), f"B: the candidate for {skill.name}"
    )
    return planning.checked([a, b])


def plan_help(skill: Skill, suite: str | None, options: RunOptions, offer: Offer = None) -> list[Plan]:
    """For each suite and agent, a plan without the skill and then one with it."""
    plans = []
    for plan in planning.plan(_suites_for(skill, suite, options), options, offer):
        if plan.harness.is_application:
            raise InputError(f"{plan.suite} asks an application, which takes no skill. Add --agent.")
        check_loadable(plan.harness, skill.name, lacks_shell=plan.lacks_shell)
        _refuse_copies_in_tasks(plan, skill.name)
        harness, warnings = with_skill(plan.harness, skill)
        bare = without_skill(plan.harness, skill.name, skill.folder.name)
        plans.append(_noted(replace(plan, harness=bare), f"without {skill.name}"))
        plans.append(_noted(replace(plan, harness=harness, harness_warnings=warnings), f"with {skill.name}"))
    return planning.checked(plans)


def launch_pairs(plans: Sequence[Plan], skill: str, kind: SkillRun.Kind, *, launcher: str) -> list[SkillRun]:
    """Each two plans are an A and a B, whose trials take turns. A single plan stands alone."""
    experiments = launch.launch(plans, launcher=launcher, checked=True)
    if len(experiments) == 1:
        return [experiments[0].skill_run]
    return [record(b, kind, skill, a) for a, b in zip(experiments[::2], experiments[1::2], strict=True)]


def _noted(plan: Plan, note: str) -> Plan:
    return replace(plan, options=plan.options.model_copy(update={"note": note}))


def _suites_for(skill: Skill, reference: str | None, options: RunOptions) -> list[Suite]:
    own = [str(folder) for folder in suite_folders(skill.folder / "evals")]
    found = selection.choose_suites([reference] if reference else own, options)
    asks_an_agent = (each for each in found if reference or not (each.spec.command or each.spec.url))
    if not (suites := [each for each in asks_an_agent if not each.spec.skill]):
        raise InputError(
            "Name a suite of tasks to do with and without the skill. `evalweb trigger` runs prompts."
        )
    return suites


def _refuse_copies_in_tasks(plan: Plan, name: str) -> None:
    """The side without the skill would have it after all."""
    holding = [task for task, version in plan.versions.items() if holds_copy(version, plan.harness, name)]
    if holding:
        raise InputError(
            f"The start tree of {some_of(holding)} holds the skill {name} itself, so no trial would be "
            "without it. Take it out of the task, or run other tasks with --task."
        )
