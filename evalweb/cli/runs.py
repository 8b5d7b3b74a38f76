"""Starting and finishing runs."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from evalweb.cli import agent_flags as flags
from evalweb.cli import completion, judge_flag
from evalweb.cli.common import ExperimentId, Json, Sandbox, Yes, command, say
from evalweb.cli.exporters import say_destinations
from evalweb.cli.images import AutoInstall, InstallTimeout, offer_install

app = typer.Typer()

Summary = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Append the report to this file, as Markdown.")
]
MaxCost = Annotated[
    float | None,
    typer.Option(metavar="USD", help="Start no more trials once the whole run has cost this much."),
]
Trials = Annotated[
    int | None,
    typer.Option("-k", "--trials", metavar="N", help="Trials a task. Default: the suite's, else 3."),
]


@app.command(epilog="Example: evalweb run billing -k 5 --allow-shell")
def run(
    suites: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SUITE",
            autocompletion=completion.suites,
            help="Names or folders. Default: every suite under evals/.",
        ),
    ] = None,
    trials: Trials = None,
    concurrency: Annotated[
        int, typer.Option("-c", "--concurrency", metavar="N", help="Trials at a time.")
    ] = 2,
    task: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            autocompletion=completion.tasks,
            help="Only this task: a name, pattern or id. Repeatable.",
        ),
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only tasks with any of these tags. Repeatable.")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Only the first N tasks.")] = None,
    only_failed: Annotated[
        str | None,
        typer.Option(
            metavar="EXP",
            autocompletion=completion.experiments,
            help="Only tasks with a failed trial in that experiment.",
        ),
    ] = None,
    agent: Annotated[
        list[str] | None,
        typer.Option(
            "-a",
            "--agent",
            metavar="NAME",
            autocompletion=completion.agents,
            help="Default: the suite's, else claude-code. Repeatable.",
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Default: the suite's, else the agent's. Repeatable."),
    ] = None,
    harness: flags.Harness = None,
    agent_files: flags.AgentFiles = None,
    base_url: flags.BaseUrl = None,
    protocol: flags.Protocol = None,
    direct: flags.Direct = False,
    bridge: flags.Bridge = False,
    system_prompt: flags.SystemPrompt = None,
    permission_mode: flags.PermissionMode = None,
    allowed_tools: flags.AllowedTools = None,
    extra_args: flags.ExtraArgs = None,
    skills: flags.Skills = None,
    skill_nudge: flags.SkillNudge = None,
    home: flags.Home = None,
    launcher: flags.Launcher = None,
    no_mcp: flags.NoMcp = False,
    no_skills: flags.NoSkills = False,
    no_fetch_models: flags.NoFetchModels = False,
    sandbox: Sandbox = None,
    auto_install: AutoInstall = None,
    install_timeout: InstallTimeout = None,
    allow_shell: flags.AllowShell = False,
    retries: Annotated[int, typer.Option(metavar="N", help="Retries of a trial after a passing error.")] = 3,
    stop_after_infra: Annotated[
        int, typer.Option(metavar="N", help="Stop after N trials in a row end in an error; 0 never.")
    ] = 5,
    trial_timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Limit for a trial, retries included. Over it is a fail."),
    ] = None,
    max_turns: Annotated[
        int | None, typer.Option(metavar="N", help="Replies of the model in a trial. Needing more is a fail.")
    ] = None,
    max_cost: MaxCost = None,
    price: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL=IN,OUT", help="USD per million tokens, in and out. Repeatable."),
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Seed of the scripted model.")] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="A note to find the experiment by.")] = "",
    judge: judge_flag.Judge = None,
    summary: Summary = None,
    server: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="A team's server: take its quarantines, compare with its main branch, and push to it.",
        ),
    ] = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="Keep the workspaces, and print where they are.")
    ] = False,
    collect: Annotated[
        bool, typer.Option("--collect", help="Check everything and say what would run, but call no model.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Run suites with an agent, k trials a task. With several agents or models, each runs on each.

    Exits 1 when a task of a regression suite fails most of its trials, and 3 when errors or the budget
    leave no verdict.
    """
    with command(as_json):
        from evalweb.cli import confirming
        from evalweb.cli.following import follow
        from evalweb.core.people import local_user
        from evalweb.experiments import launch, planning, selection
        from evalweb.experiments.options import RunOptions
        from evalweb.reports.markdown import append_summary

        options = RunOptions.checked(
            trials=trials,
            concurrency=concurrency,
            tasks=task or [],
            tags=tag or [],
            limit=limit,
            only_failed=only_failed,
            agent=agent,
            model=model,
            base_url=base_url,
            protocol=protocol,
            direct=direct,
            bridge=bridge,
            sandbox=sandbox,
            auto_install=auto_install,
            install_timeout_s=install_timeout,
            retries=retries,
            stop_after_infra=stop_after_infra,
            trial_timeout_s=trial_timeout,
            max_turns=max_turns,
            max_cost_usd=max_cost,
            prices=price or [],
            seed=seed,
            note=note,
            keep=keep,
            judge=None if judge is None else judge_flag.settings_from(judge, sandbox),
            **flags.set_up(locals()),
        )
        if summary:
            append_summary(summary, [])
        team = None
        if server is not None:
            from evalweb.cli.push_after_run import TeamRun

            team = TeamRun(server)
        offer = None if collect else partial(offer_install, yes=yes)
        plans = planning.plan(selection.choose_suites(suites or [], options), options, offer)
        say("Checking each task's setup and verifier…", style="dim")
        warnings = launch.check(plans)
        confirming.describe(plans, warnings)
        if team:
            team.read(plans)
        if collect:
            confirming.collected(plans, warnings, as_json=as_json)
            return
        plans = plans if yes else confirming.confirmed(plans)
        if any(plan.sandbox == "docker" and plan.auto_install for plan in plans):
            say("Installing the agent in each image that lacks it…", style="dim")
        experiments = launch.launch(plans, launcher=local_user(), checked=True)
        if team:
            team.launched(experiments)
        status = follow(experiments, summary=summary, as_json=as_json)
        if team:
            team.push(experiments, summary, interrupted=status == 130)
    raise typer.Exit(status)


@app.command(epilog="Example: evalweb resume latest")
def resume(
    reference: ExperimentId = None,
    retry_errors: Annotated[
        bool, typer.Option("--retry-errors", help="Also try again the trials that ended in an error.")
    ] = False,
    concurrency: Annotated[
        int | None,
        typer.Option(
            "-c", "--concurrency", metavar="N", min=1, max=256, help="Trials at a time. Default: as before."
        ),
    ] = None,
    max_cost: MaxCost = None,
    no_budget: Annotated[bool, typer.Option("--no-budget", help="Go on without a budget.")] = False,
    summary: Summary = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Finish a run that was stopped, repeating no finished trial."""
    with command(as_json):
        from evalweb.cli.following import follow
        from evalweb.experiments import budget, control
        from evalweb.experiments.options import RunOptions
        from evalweb.reports.markdown import append_summary
        from runners.failures import InputError

        if no_budget and max_cost is not None:
            raise InputError("--max-cost sets a budget, and --no-budget lifts it. Give one of them.")
        experiments = control.find_launch(reference)
        if summary:
            append_summary(summary, [])
        left = [
            each
            for each in experiments
            if each.status != "finished" or (retry_errors and control.can_retry_errors(each))
        ]
        if left and (no_budget or max_cost is not None):
            budget.change(left[0], RunOptions.checked(max_cost_usd=max_cost).max_cost_usd)
        if left:
            say_destinations()
            control.resume(*left, errors_too=retry_errors, concurrency=concurrency)
        else:
            say("No trial is left to run.")
        status = follow(experiments, summary=summary, as_json=as_json)
    raise typer.Exit(status)
