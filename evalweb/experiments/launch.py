"""Turns plans into experiments and sets them going in the background."""

import os
import secrets
from collections import Counter
from collections.abc import Sequence

from django.conf import settings
from django.db import transaction

from evalweb.catalog.harnesses import save_harness
from evalweb.catalog.models import Quarantine
from evalweb.core.ids import NewId
from evalweb.core.storable import storable
from evalweb.experiments import hooks, transitions
from evalweb.experiments.checks import check_tasks
from evalweb.experiments.installing import install_in_images
from evalweb.experiments.models import Experiment, Trial
from evalweb.experiments.planning import Plan, folder_of
from evalweb.jobs import queue
from evalweb.jobs.dispatch import dispatch
from evalweb.jobs.models import Batch
from runners.workspace.git import ask


def check(plans: Sequence[Plan]) -> list[str]:
    """Try each task's setup and verifier now, and return warnings. With Celery, a worker does it later."""
    warnings = [warning for plan in plans for warning in plan.warnings]
    sharing = {plan.agent for plan in plans if plan.route_here and plan.route_here.gives_vendor_our_key}
    if len(sharing) > 1:
        warnings.append(
            f"EVALWEB_API_KEY would go to the vendors of {' and '.join(sorted(sharing))} alike. "
            "Add --base-url, or set each agent's own key."
        )
    for plan in [] if settings.EVALWEB_REDIS_URL else _one_per_suite(plans):
        warnings += check_tasks(plan.versions, sandbox=plan.sandbox, concurrency=plan.options.concurrency)
    return list(dict.fromkeys(warnings))


def launch(plans: Sequence[Plan], *, launcher: str, checked: bool = False) -> list[Experiment]:
    """Unless `check` has passed, setup and verifiers are tried before the first trial starts."""
    checked = checked and not settings.EVALWEB_REDIS_URL
    for plan in plans if checked else []:
        install_in_images(
            plan.harness,
            plan.versions.values(),
            plan.sandbox,
            allowed=plan.auto_install,
            timeout_s=plan.install_timeout_s,
        )
    checkouts = {plan.suite: _checkout(plan) for plan in _one_per_suite(plans)}
    cells = Counter(suite for suite, *_ in {(plan.suite, plan.agent, plan.model) for plan in plans})
    matrices = {suite: NewId("mtx")() if count > 1 else "" for suite, count in cells.items()}
    with transaction.atomic():
        experiments = [
            _create(plan, launcher, matrices[plan.suite], *checkouts[plan.suite]) for plan in plans
        ]
        for experiment in experiments:
            experiment.launch = experiments[0].pk
            experiment.save(update_fields=["launch"])
            hooks.experiment_created(experiment)
            transitions.queue_work(experiment, checked=checked)
        transaction.on_commit(lambda: dispatch([experiment.batch for experiment in experiments]))
    return experiments


def _one_per_suite(plans: Sequence[Plan]) -> list[Plan]:
    """The cells of a matrix share their tasks."""
    return list({plan.suite: plan for plan in plans}.values())


def _checkout(plan: Plan) -> tuple[str, str]:
    """The branch and commit of the repository that the tasks came from."""
    folder = folder_of(plan.suite, plan.tasks)
    if not (folder.is_dir() and (commit := ask(folder, "rev-parse", "--verify", "--quiet", "HEAD"))):
        return "", ""
    # CI checks out a bare commit, and names the branch in a variable.
    ref = os.environ.get("GITHUB_REF", "")
    on_github = ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else ""
    in_ci = os.environ.get("GITHUB_HEAD_REF") or on_github or os.environ.get("CI_COMMIT_REF_NAME") or ""
    return ask(folder, "branch", "--show-current") or in_ci, commit


def _quarantined(plan: Plan) -> dict[str, dict[str, str]]:
    in_force = Quarantine.in_force(plan.suite.pk)
    names = {task.pk: task.name for task in plan.tasks}
    return {
        names[each.task_id]: {"reason": each.reason, "until": str(each.until)}
        for each in in_force
        if each.task_id in names
    }


def _create(plan: Plan, launcher: str, matrix: str, branch: str, commit: str) -> Experiment:
    options = plan.options
    experiment = Experiment.objects.create(
        suite=plan.suite,
        harness=save_harness(plan.harness),
        batch=queue.open_batch(Batch(limit=options.concurrency)),
        purpose=plan.suite.spec.purpose,
        k=plan.k,
        sandbox=plan.sandbox,
        retries=options.retries,
        stop_after_infra=options.stop_after_infra,
        trial_timeout_s=options.trial_timeout_s,
        max_turns=plan.max_turns,
        max_cost_usd=options.max_cost_usd,
        price=plan.price.model_dump() if plan.price else None,
        auto_install=plan.auto_install,
        install_timeout_s=plan.install_timeout_s,
        keep_workspaces=options.keep,
        actions_only=plan.suite.spec.record == "actions",
        seed=secrets.randbelow(10**6) if options.seed is None else options.seed,
        matrix=matrix,
        route=plan.route.kind,
        protocol=plan.route.protocol or "",
        base_url=plan.route.base_url or "",
        scripted_pace_s=options.pace_s,
        judge=plan.judge.stored() if plan.judge else None,
        all_rubrics=plan.all_rubrics,
        branch=storable(branch)[:255],
        commit=commit,
        launcher=storable(launcher)[:200],
        note=storable(options.note),
        quarantined=_quarantined(plan),
        unvalidated=plan.unvalidated,
        revision=1,
    )
    trials = (
        Trial(
            experiment=experiment, task=task, task_name=task.name, version=task.current, number=n, revision=1
        )
        for task in plan.tasks
        for n in range(1, plan.k + 1)
    )
    Trial.objects.bulk_create(trials, batch_size=500)
    return experiment
