"""Decides what a run would do, and that this machine can do it. Nothing is started."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from django.conf import settings

from evalweb.catalog import harnesses
from evalweb.catalog.cases import DRAFT_TAG
from evalweb.catalog.importing import refresh
from evalweb.catalog.models import Harness, Suite, Task, TaskVersion
from evalweb.catalog.queries import filter_tasks
from evalweb.core import formats
from evalweb.experiments import boundaries, budget, judging, rubrics, worker_needs
from evalweb.experiments.answering import project_folder
from evalweb.experiments.bundling import bundle
from evalweb.experiments.containment import check_application, check_sandbox, sandbox_for
from evalweb.experiments.estimate import estimate_cost
from evalweb.experiments.laying import unsolvable
from evalweb.experiments.models import Experiment
from evalweb.experiments.options import RunOptions
from evalweb.experiments.selection import choose_tasks
from evalweb.experiments.skill_harness import for_skill_suite
from evalweb.experiments.subject import agent_of, check_agent, permissions_of
from evalweb.experiments.triggering import check_triggers
from evalweb.jobs.dispatch import check_dispatch
from runners import config
from runners.agents.turn import Permissions
from runners.application import URL
from runners.failures import InputError
from runners.judges.settings import JudgeSettings, choose_judge, is_configured
from runners.prices import Price
from runners.routes import Route, RouteChoice, RouteKind
from runners.sandboxes import get_sandbox

DEFAULT_TRIALS = 3
MOST_TRIALS = 1_000_000
DRAFTED = "draft by a model"


@dataclass(frozen=True)
class Plan:
    """One experiment to be."""

    suite: Suite
    tasks: list[Task]
    options: RunOptions
    k: int
    harness: Harness
    sandbox: str
    route: RouteChoice
    harness_warnings: Sequence[str] = ()

    @property
    def agent(self) -> str:
        return self.harness.agent

    @property
    def model(self) -> str:
        return self.harness.model

    @property
    def allow_shell(self) -> bool:
        return self.harness.allow_shell

    @property
    def lacks_shell(self) -> bool:
        permissions = permissions_of(self.harness, get_sandbox(self.sandbox))
        is_free = self.harness.is_application or self.harness.agent_options.permission_mode
        return permissions is Permissions.EDIT and not is_free

    @property
    def containment(self) -> str:
        isolated = get_sandbox(self.sandbox).isolated
        if self.harness.is_application:
            if self.agent == URL:
                return "none: each input is posted to the URL"
            where = f"as you in {project_folder(self.suite)}, with your variables"
            return self.sandbox + (
                ": the command runs inside it" if isolated else f", no isolation: the command runs {where}"
            )
        if mode := self.harness.agent_options.permission_mode:
            may = f"do what its mode {mode} allows"
        elif isolated:
            may = "do anything inside it"
        else:
            shell = "but its shell needs --allow-shell" if self.lacks_shell else "and run shell commands"
            may = f"read and edit, {shell}"
        return f"{self.sandbox}{'' if isolated else ', no isolation'}: the agent may {may}"

    @property
    def auto_install(self) -> bool:
        given = self.options.auto_install
        return self.suite.spec.auto_install if given is None else given

    @property
    def install_timeout_s(self) -> float | None:
        return self.options.install_timeout_s or self.suite.spec.install_timeout_s

    @property
    def max_turns(self) -> int | None:
        return self.options.max_turns or self.suite.spec.max_turns

    @property
    def price(self) -> Price | None:
        if self.route.kind is RouteKind.SCRIPTED:
            return None
        given = budget.price_of(self.harness, self.options.prices)
        return given or budget.price_of(self.harness, self.suite.spec.prices)

    @property
    def bounds(self) -> str:
        said = [f"{formats.count(self.max_turns, 'turn')} a trial"] if self.max_turns else []
        if self.options.max_cost_usd:
            said.append(
                f"no trial starts once the whole run has cost {formats.dollars(self.options.max_cost_usd)}"
            )
        if self.price:
            said.append(f"priced at ${self.price.input:g} in, ${self.price.output:g} out per million tokens")
        return "; ".join(said)

    @property
    def trial_count(self) -> int:
        return len(self.tasks) * self.k

    @property
    def versions(self) -> dict[str, TaskVersion]:
        return {task.name: task.current for task in self.tasks if task.current}

    @property
    def unvalidated(self) -> dict[str, str]:
        return {task.name: doubt for task in self.tasks if (doubt := _doubt(task))}

    @cached_property
    def route_here(self) -> Route | None:
        """None if a Celery worker will find it. Raises InputError if the CLI or the credential is missing."""
        return None if settings.EVALWEB_REDIS_URL else check_agent(self.harness, self.route, self.sandbox)

    @property
    def route_description(self) -> str:
        if self.route_here:
            return self.route_here.description
        return f"{self.route.kind}, on a Celery worker with that machine's credentials"

    @cached_property
    def all_rubrics(self) -> bool:
        return rubrics.asked_for(self.options, config.environment())

    @cached_property
    def judge(self) -> JudgeSettings | None:
        """None if nothing needs one. A probe takes one that is set, and can do without."""
        versions, host = self.versions.values(), config.environment()
        needed = any(v.spec.auto_user or rubrics.applies(v, all_rubrics=self.all_rubrics) for v in versions)
        if not (needed or any(each.spec.probe for each in versions)):
            return None
        if self.suite.spec.record == "actions":
            raise InputError(
                "A rubric, a probe or a simulated user reads the answer, which "
                '`record = "actions"` drops. Remove either.'
            )
        if not (needed or self.options.judge or is_configured(host)):
            return None
        return self.options.judge or choose_judge(host, sandbox=self.sandbox)

    @cached_property
    def judge_description(self) -> str | None:
        """Raises InputError if this machine lacks what the judge needs."""
        return judging.describe_judge(self.judge) if self.judge else None

    @cached_property
    def estimate(self) -> str:
        if self.harness.is_application:
            return "What the application spends is not seen."
        if self.route.kind is RouteKind.SCRIPTED:
            return "The model is scripted, so it costs nothing and measures no real model."
        return estimate_cost(self.tasks, self.k, agent=self.agent, model=self.model)

    @cached_property
    def warnings(self) -> list[str]:
        """Raises InputError if the agent cannot do what its options ask."""
        said = rubrics.warnings(self.versions, self.options, all_rubrics=self.all_rubrics)
        if settings.EVALWEB_REDIS_URL:
            said += worker_needs.left_behind(self.harness, self.route, self.versions.values())
        if self.harness.is_application:
            return [*check_application(self.agent, self.sandbox, self.versions), *said]
        permissions = permissions_of(self.harness, get_sandbox(self.sandbox))
        check_triggers(self.harness, self.versions.values(), lacks_shell=self.lacks_shell)
        of_agent = agent_of(self.harness).check(self.harness.agent_options, self.model or None, permissions)
        of_agent += self.harness_warnings
        of_agent += [] if self.judge else boundaries.without_a_judge(self.versions)
        if home := self.harness.agent_options.home:
            of_agent.append(
                f"`home` lets the agent read and change all of {home}, in any sandbox. "
                "A folder that holds only the login is safer."
            )
        of_agent += unsolvable(self.harness, self.versions, agent_of(self.harness).workspace_skills)
        return [*of_agent, *check_sandbox(self.sandbox, self.versions), *said]

    def with_shell(self) -> "Plan":
        return replace(self, harness=harnesses.with_shell(self.harness))


def _doubt(task: Task) -> str:
    """A case that a person wrote needs no validating: reading it has checked all that can be."""
    if (
        task.current
        and (task.current.spec.is_case or task.current.spec.trigger)
        and task.status != Task.Status.INVALID
    ):
        return DRAFTED if any(tag.name == DRAFT_TAG for tag in task.tags.all()) else ""
    if task.current and task.current.spec.probe and not task.current.spec.has_check:
        return ""  # It has no verifier to validate.
    return "" if task.status == Task.Status.VALIDATED else str(task.status)


def plan(
    suites: Sequence[Suite], options: RunOptions, offer_install: Callable[[Plan], None] | None = None
) -> list[Plan]:
    """A plan for each suite, agent and model. Only through `offer_install` is a CLI put on this machine."""
    chosen, host, plans = choose_tasks(suites, options), config.environment(), list[Plan]()
    for suite in suites:
        if not (tasks := [task for task in chosen if task.suite_id == suite.pk]):
            continue
        versions = [task.current for task in tasks if task.current]
        k = options.trials or suite.spec.trials or DEFAULT_TRIALS
        # Without a network, the bridge is the only way to a model.
        offline = not all(version.spec.network for version in versions)
        if offline and options.direct:
            raise InputError(
                "A task turns the network off, so only the bridge can reach a model. Drop --direct."
            )
        by_agent = options.agent or options.harness or not (suite.spec.command or suite.spec.url)
        routed = options.model_copy(update={"bridge": options.bridge or bool(offline and by_agent)})
        bundles = bundle(suite.spec, folder_of(suite, tasks), routed, host)
        sandbox = partial(sandbox_for, options.sandbox or suite.spec.sandbox, versions, host)
        plans += {
            harness: Plan(suite, tasks, options, k, harness, sandbox(harness), route, warnings)
            for harness, route, warnings in for_skill_suite(suite, options, bundles)
        }.values()
    budget.check_names(options.prices, [each.harness for each in plans])
    for each in plans:
        if offer_install and each.auto_install and not settings.EVALWEB_REDIS_URL:
            offer_install(each)
    return checked(plans)


def folder_of(suite: Suite, tasks: Sequence[Task]) -> Path:
    """Where they were read from. Pushed ones have no folder, not even the server's working one."""
    return Path(suite.folder or tasks[0].folder or os.devnull)


def plan_again(experiment: Experiment) -> list[Plan]:
    """The same harness on the same tasks, as they are now."""
    experiment.check_runnable()
    suite = refresh(experiment.suite)
    tasks = list(filter_tasks(suite=suite).filter(name__in=experiment.trials.values("task_name")))
    if not tasks:
        raise InputError("None of this experiment's tasks is in its suite any more. Start a new run instead.")
    options = options_of(experiment)
    again = Plan(
        suite, tasks, options, experiment.k, experiment.harness, experiment.sandbox, experiment.route_choice
    )
    return checked([again])


def options_of(experiment: Experiment) -> RunOptions:
    return RunOptions(
        concurrency=experiment.batch.limit,
        retries=experiment.retries,
        stop_after_infra=experiment.stop_after_infra,
        trial_timeout_s=experiment.trial_timeout_s,
        max_turns=experiment.max_turns,
        max_cost_usd=experiment.max_cost_usd,
        prices={experiment.harness.model or budget.DEFAULT_MODEL: experiment.price}
        if experiment.price
        else {},
        pace_s=experiment.scripted_pace_s,
        judge=experiment.judge_settings,
        rubrics=experiment.all_rubrics,
        auto_install=experiment.auto_install,
        install_timeout_s=experiment.install_timeout_s,
    )


def checked(plans: list[Plan]) -> list[Plan]:
    if (total := sum(each.trial_count for each in plans)) > MOST_TRIALS:
        raise InputError(
            f"That would be {formats.count(total, 'trial')}. Run fewer tasks, or fewer trials of each."
        )
    check_dispatch()
    for each in plans:
        # Each may refuse the plan.
        _ = each.warnings, each.route_description, each.judge_description
        if each.options.max_cost_usd and not each.price:
            budget.check_priced(each.harness, each.route.kind)
    return plans
