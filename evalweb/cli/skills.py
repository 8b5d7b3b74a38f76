"""`evalweb trigger` and `evalweb skill`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from evalweb.cli import agent_flags as flags
from evalweb.cli import case_flags, completion, judge_flag, skill_drafts
from evalweb.cli.common import Json, Sandbox, Yes, command, console, plain, print_json, say
from evalweb.cli.images import offer_install
from evalweb.cli.runs import MaxCost
from evalweb.cli.typed_flags import typed_flags

if TYPE_CHECKING:
    from evalweb.experiments.options import RunOptions
    from evalweb.experiments.planning import Plan
    from evalweb.reports.gate import Gate
    from evalweb.skills.models import SkillRun
    from evalweb.skills.results import SkillReport
    from runners.skill_file import Skill

app = typer.Typer()

QUICK_TASKS = 3
Folder = Annotated[Path, typer.Argument(metavar="SKILL", help="Its folder, or its SKILL.md.")]
Agent = Annotated[str | None, flags.agent_option("Default: the harness's, else claude-code.")]
Concurrency = Annotated[int, typer.Option("-c", "--concurrency", metavar="N", help="Runs at a time.")]
_OF_A_DRAFT = ("draft_model", "n", "since", "repo", "no_traces", "force", "dry_run")
_OF_BOTH = ("skill", "spec", "siblings", "no_siblings", "sandbox", "draft", "yes", "as_json")
_SET_UP = (
    "harness",
    "base_url",
    "protocol",
    "direct",
    "bridge",
    "sandbox",
    "allow_shell",
    "home",
    "concurrency",
)


@app.command(
    cls=case_flags.WithOptionalDraft, epilog="Example: evalweb trigger .claude/skills/pdf --min-f1 0.8"
)
def trigger(
    context: typer.Context,
    skill: Folder,
    spec: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The prompts. Default: triggers.toml beside SKILL.md.")
    ] = None,
    agent: Agent = None,
    model: flags.Model = None,
    harness: flags.Harness = None,
    trials: Annotated[
        int | None,
        typer.Option("-k", "--trials", metavar="N", help="Runs a prompt. Default: the spec's, else 3."),
    ] = None,
    concurrency: Concurrency = 4,
    seed: Annotated[int, typer.Option(metavar="N", help="Of the run order and the bootstrap.")] = 1,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="For a run. Default: the spec's, else 120.")
    ] = None,
    max_turns: Annotated[
        int | None, typer.Option(metavar="N", help="Count a skill that has not loaded by then as not loaded.")
    ] = None,
    siblings: Annotated[
        list[str] | None,
        typer.Option(metavar="DIR", help="The skills that it competes with. Default: those next to it."),
    ] = None,
    no_siblings: Annotated[
        bool, typer.Option("--no-siblings", help="Give the agent this skill alone.")
    ] = False,
    min_f1: Annotated[
        float | None, typer.Option(metavar="X", help="Exit 1 if F1 (B's, in an A/B) is below X.")
    ] = None,
    candidate: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A/B: another version, run under the same name.")
    ] = None,
    description: Annotated[
        str | None, typer.Option(metavar="TEXT|@FILE", help="A/B: the same skill with this description.")
    ] = None,
    fail_on: Annotated[
        Literal["regression"] | None, typer.Option(help="Exit 1 if B gets fewer prompts right than A.")
    ] = None,
    draft: Annotated[
        str | None,
        typer.Option(
            metavar="[PROVIDER|JSON]", help="Write the prompts instead of running. Default: the judge."
        ),
    ] = None,
    draft_model: Annotated[str | None, typer.Option(metavar="NAME", help="The model that drafts.")] = None,
    n: Annotated[
        int, typer.Option("--n", metavar="N", min=1, max=100, help="Prompts to draft a side.")
    ] = skill_drafts.DEFAULT_COUNT,
    since: Annotated[
        str, typer.Option(metavar="AGE", help="Draft from the sessions of the last 12h, 7d, 2w...")
    ] = skill_drafts.DEFAULT_AGE,
    repo: Annotated[
        str | None, typer.Option(metavar="DIR|all", help="Sessions of this repository. Default: this one.")
    ] = None,
    no_traces: Annotated[bool, typer.Option("--no-traces", help="Draft from no session.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the prompts' file.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the draft, and write nothing.")] = False,
    base_url: flags.BaseUrl = None,
    protocol: flags.Protocol = None,
    direct: flags.Direct = False,
    bridge: flags.Bridge = False,
    home: flags.Home = None,
    sandbox: Sandbox = None,
    allow_shell: flags.AllowShell = False,
    max_cost: MaxCost = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Measure whether an agent loads a skill when it should, and only then.

    Exits 1 when a gate fails, and 3 when errors leave no verdict.
    """
    with command(as_json):
        from evalweb.cli.skill_report import print_skill_report
        from evalweb.skills import gates, planning
        from evalweb.skills.models import SkillRun
        from runners.skill_file import read_skill
        from runners.textfiles import typed_path

        _check_flags(context)
        found, spec = read_skill(skill), spec and typed_path(spec).absolute()
        chosen = [] if no_siblings else siblings
        if draft is not None:
            skill_drafts.write_triggers(found, spec, chosen, context.params)
            return
        plans = planning.plan_triggers(
            found,
            _options(context, trials=trials, seed=seed, max_turns=max_turns, skills=chosen),
            spec=spec,
            timeout_s=timeout,
            candidate=_candidate(found, candidate, description),
            offer=partial(offer_install, yes=yes),
        )
        [report], decided = _run(plans, found, SkillRun.Kind.TRIGGER, yes)
        asked = [] if min_f1 is None else [gates.f1_gate(report.arms[-1], min_f1)]
        asked += [gates.regression_gate(report.comparison)] if fail_on and report.comparison else []
        print_skill_report(report, console(stderr=as_json))
        status = _finish([*decided, *asked], report.model_dump(mode="json"), as_json)
    raise typer.Exit(status)


def _check_flags(context: typer.Context) -> None:
    from evalweb.catalog.specs import LONGEST_TIME_S
    from runners.failures import InputError

    values = context.params
    given = typed_flags(context)
    for name, flag in given.items():
        if name in _OF_A_DRAFT and "draft" not in given:
            raise InputError(f"{flag} does nothing without --draft. Add that, or leave it out.")
        if name not in (*_OF_A_DRAFT, *_OF_BOTH) and "draft" in given:
            raise InputError(f"--draft runs nothing, so {flag} has no effect. Leave one out.")
    for one, other in (("siblings", "no_siblings"), ("candidate", "description")):
        if one in given and other in given:
            raise InputError(f"{given[one]} and {given[other]} rule each other out. Give one of them.")
    if "fail_on" in given and not {"candidate", "description"} & set(given):
        raise InputError("--fail-on compares two versions. Add --candidate or --description.")
    if "min_f1" in given and not 0 <= values["min_f1"] <= 1:
        raise InputError("--min-f1 must be from 0 to 1, such as 0.8.")
    if "timeout" in given and not 0 < values["timeout"] <= LONGEST_TIME_S:
        raise InputError("--timeout must be a number of seconds above 0, such as 120.")


def _candidate(skill: "Skill", folder: Path | None, description: str | None) -> "Skill | None":
    from evalweb.core.storable import storable
    from runners.skill_file import read_skill

    if description is not None:
        return skill.described_as(storable(flags.text_or_file(description) or ""))
    return read_skill(folder, any_folder=True) if folder else None


@app.command("skill", epilog="Example: evalweb skill .claude/skills/pdf reports --quick")
def skill_helps(
    context: typer.Context,
    skill: Folder,
    suite: Annotated[
        str | None,
        typer.Argument(
            metavar="SUITE",
            autocompletion=completion.suites,
            help="Default: the skill's own evals/, else every suite under evals/.",
        ),
    ] = None,
    agent: Annotated[str | None, flags.agent_option("Default: the suite's, else claude-code.")] = None,
    model: flags.Model = None,
    harness: flags.Harness = None,
    trials: Annotated[
        int | None,
        typer.Option("-k", "--trials", metavar="N", help="Trials a task. Default: the suite's, else 3."),
    ] = None,
    concurrency: Concurrency = 2,
    task: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", autocompletion=completion.tasks, help="Only this task. Repeatable."),
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help=f"One trial of the first {QUICK_TASKS} tasks.")
    ] = False,
    collect: Annotated[
        bool, typer.Option("--collect", help="Only check the SKILL.md. Calls no model.")
    ] = False,
    html: Annotated[bool, typer.Option("--html", help="Also write the report to NAME-report.html.")] = False,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write the HTML report here.")
    ] = None,
    judge: judge_flag.Judge = None,
    base_url: flags.BaseUrl = None,
    protocol: flags.Protocol = None,
    direct: flags.Direct = False,
    bridge: flags.Bridge = False,
    home: flags.Home = None,
    sandbox: Sandbox = None,
    allow_shell: flags.AllowShell = False,
    max_cost: MaxCost = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Check a SKILL.md, then run tasks with and without the skill, and say whether it helps."""
    with command(as_json):
        from evalweb.cli.skill_report import print_skill_report
        from evalweb.skills import planning
        from evalweb.skills.models import SkillRun
        from evalweb.skills.views import to_html
        from runners import config
        from runners.judges.settings import is_configured
        from runners.skill_file import read_skill
        from runners.textfiles import typed_path

        found = read_skill(skill)
        document: dict[str, Any] = {
            "skill": found.name,
            "description": found.description,
            "warnings": found.warnings,
        }
        for warning in found.warnings:
            say(f"warning: {warning}", style="yellow")
        console(stderr=as_json).print(
            f"{found.name}: its SKILL.md is {'usable' if found.warnings else 'sound'}."
        )
        if collect:
            raise typer.Exit(_finish([], document, as_json))
        file = output or (Path(f"{found.name}-report.html") if html else None)
        if file:
            skill_drafts.check_writable(file := typed_path(file))
        options = _options(
            context,
            trials=1 if quick and trials is None else trials,
            tasks=task or [],
            limit=QUICK_TASKS if quick else None,
            judge=None if judge is None else judge_flag.settings_from(judge, sandbox),
            rubrics=is_configured(config.environment()) or None,
        )
        plans = planning.plan_help(found, suite, options, partial(offer_install, yes=yes))
        reports, decided = _run(plans, found, SkillRun.Kind.HELP, yes)
        for report in reports:
            print_skill_report(report, console(stderr=as_json))
        if file:
            file.write_text(to_html(reports), encoding="utf-8")
            say(f"Wrote {file}")
        document |= {"runs": [each.model_dump(mode="json") for each in reports], "html": file and str(file)}
        status = _finish(decided, document, as_json)
    raise typer.Exit(status)


def _options(context: typer.Context, **own: Any) -> "RunOptions":
    from evalweb.experiments.options import RunOptions

    given = {name: context.params[name] for name in (*_SET_UP, "agent", "model")}
    return RunOptions.checked(**given, max_cost_usd=context.params["max_cost"], **own)


def _run(
    plans: list["Plan"], skill: "Skill", kind: "SkillRun.Kind", yes: bool
) -> tuple[list["SkillReport"], list["Gate"]]:
    """With the reports, whatever kept an experiment from a result."""
    from evalweb.cli import confirming
    from evalweb.cli.following import watch
    from evalweb.core.people import local_user
    from evalweb.experiments import launch
    from evalweb.reports.gate import Gate, Result, decide
    from evalweb.reports.summary import summarize
    from evalweb.skills.planning import launch_pairs
    from evalweb.skills.queries import find_run
    from evalweb.skills.results import report_of

    confirming.describe(plans, launch.check(plans))
    runs = launch_pairs(
        plans if yes else confirming.confirmed(plans), skill.name, kind, launcher=local_user()
    )
    experiments = [each for run in runs for each in run.experiments]
    watch(experiments, {each.pk: each.note.partition(":")[0] for each in experiments if each.note})
    # A task that fails without the skill is a finding here, whatever its suite gates on.
    standing = (
        Gate(Result.INTERRUPTED, "Interrupted.")
        if each.active
        else decide(each, summarize(each).tasks, gating=False)
        for each in experiments
    )
    decided = list(dict.fromkeys(each for each in standing if each.result is not Result.OK))
    return [report_of(find_run(run.pk)) for run in runs], decided


def _finish(decided: list["Gate"], document: dict[str, Any], as_json: bool) -> int:
    from evalweb.cli.report import RESULT_STYLES
    from evalweb.reports.gate import Result, exit_status

    for each in decided:
        console(stderr=as_json).print(plain(each.reason), style=RESULT_STYLES.get(each.result, "yellow"))
    status = exit_status([Result.OK, *(each.result for each in decided)])
    if as_json:
        print_json(document | {"gates": [each.reason for each in decided], "exit_status": status})
    return status
