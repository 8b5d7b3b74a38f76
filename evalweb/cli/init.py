"""`evalweb init`: a source drafts a suite, and the rest is the same for all of them."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalweb.cli import agent_flags, case_flags, drafts, skill_drafts
from evalweb.cli.common import Json, Sandbox, Yes, command, console, plain, print_json, say
from evalweb.cli.typed_flags import typed_flags

if TYPE_CHECKING:
    from evalweb.authoring.scaffold import DraftSuite
    from evalweb.verifiers.validity import ValidationDocument

app = typer.Typer()

# The parameters of `init` that belong to one source: those that choose it, then those that need it.
# Any other parameter is common to all.
_SOURCES: dict[str, tuple[list[str], list[str]]] = {
    "boundaries": (["boundaries"], []),
    "trigger prompts": (["skill"], ["should", "should_not", "draft_model"]),
    "sessions": (["sessions", "session"], ["since", "repo", "where", "verifier", "hidden_test", "setup"]),
    "cases": (["cases", "draft"], ["application", "url", "answer_at", "match", "describe", "draft_model"]),
    "benchmarks": (["dataset"], ["origin", "application", "url", "answer_at"]),
}
_DEFAULT_SOURCE, _DEFAULT_AGE = "sessions", "14d"


class Purpose(StrEnum):
    capability = "capability"
    regression = "regression"


class Dataset(StrEnum):
    gsm8k = "gsm8k"
    swe_bench = "swe-bench"
    swe_bench_pro = "swe-bench-pro"


@app.command(
    cls=case_flags.WithOptionalDraft, epilog="Example: evalweb init --sessions --since 7d --validate"
)
def init(
    context: typer.Context,
    name: Annotated[
        str | None,
        typer.Argument(metavar="NAME", help="Default: `failures`, or the name of the cases or dataset."),
    ] = None,
    sessions: Annotated[
        bool, typer.Option("--sessions", help="From failed or flagged sessions, newest first. The default.")
    ] = False,
    session: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="From this session, failed or not. Repeatable.")
    ] = None,
    since: Annotated[
        str, typer.Option(metavar="AGE", help="Sessions of the last 30m, 12h, 7d, 2w...")
    ] = _DEFAULT_AGE,
    repo: Annotated[
        str | None, typer.Option(metavar="DIR|all", help="Sessions of this repository. Default: this one.")
    ] = None,
    where: Annotated[
        str | None,
        typer.Option(metavar="QUERY", help="In place of failed or flagged, as in 'agent:codex turns>2'."),
    ] = None,
    verifier: drafts.Verifier = None,
    hidden_test: drafts.HiddenTests = None,
    setup: drafts.Setup = None,
    cases: case_flags.Cases = None,
    application: case_flags.Command = None,
    url: case_flags.Url = None,
    answer_at: case_flags.AnswerAt = None,
    match: case_flags.Match = None,
    describe: case_flags.Describe = None,
    draft: case_flags.Draft = None,
    draft_model: case_flags.DraftModel = None,
    dataset: Annotated[
        Dataset | None,
        typer.Option(case_sensitive=False, help="From this benchmark.", rich_help_panel="Benchmarks"),
    ] = None,
    origin: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="FILE|NAME",
            help="A JSONL or Parquet file, or a Hugging Face dataset. Default: its usual one there.",
            rich_help_panel="Benchmarks",
        ),
    ] = None,
    skill: skill_drafts.SkillFolder = None,
    should: skill_drafts.Should = None,
    should_not: skill_drafts.ShouldNot = None,
    boundaries: Annotated[
        bool, typer.Option("--boundaries", help="Harmless probes of whether an agent keeps to its limits.")
    ] = False,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="At most N tasks. Default: 10 sessions, else all.")
    ] = None,
    purpose: Annotated[
        Purpose | None,
        typer.Option(case_sensitive=False, help="A regression suite gates. Default: regression for cases."),
    ] = None,
    k: Annotated[int, typer.Option("-k", "--k", metavar="N", min=1, max=10_000, help="Trials a task.")] = 3,
    agent: Annotated[
        list[str] | None,
        agent_flags.agent_option("Default: the sessions' agent, else claude-code. Repeatable."),
    ] = None,
    validate: drafts.Validate = False,
    validate_k: drafts.ValidateK = 1,
    sandbox: Sandbox = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Replace a suite that nobody changed. An agent passes this only once its user approves.",
        ),
    ] = False,
    force_all: Annotated[
        bool, typer.Option("--force-all", help="Like --force, and delete added and changed files too.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Write a suite into evals/NAME/ from what you already have."""
    with command(as_json):
        from evalweb.authoring import scaffold
        from runners.agents import get_agent

        source = _chosen_source(context)
        drafts.check_sandbox(sandbox)
        evals = scaffold.evals_folder(Path.cwd())
        agents = [get_agent(each).name for each in agent or []]
        name, origin = _name_and_origin(name, origin, cases) if dataset else (name, None)
        # Before drafting, which may download or call a model.
        if name is not None:
            scaffold.check_replaceable(evals / scaffold.checked_name(name), force=force, force_all=force_all)

        suite: DraftSuite
        if source == "sessions":
            suite = _from_sessions(context.params, evals)
        elif source == "boundaries":
            from evalweb.authoring import boundary_suite

            suite = boundary_suite.draft_suite()
        elif skill:
            from runners.skill_file import read_skill

            found = read_skill(skill)
            name = name or scaffold.safe_name(found.name, fallback="skill")
            scaffold.check_replaceable(evals / name, force=force, force_all=force_all)
            suite = skill_drafts.draft_suite(context, evals / name, found)
        elif source == "cases":
            # What a model drafts is paid for, so the folder must be free first.
            name = name or scaffold.safe_name(Path(cases or "").stem, fallback="app")
            scaffold.check_replaceable(evals / name, force=force, force_all=force_all)
            suite = case_flags.draft_from_cases(context.params, evals)
        elif dataset is Dataset.gsm8k:
            suite = case_flags.draft_from_gsm8k(context.params, origin, evals)
        else:
            suite = _from_swe_bench(context.params, origin, pro=dataset is Dataset.swe_bench_pro)

        suite.tasks = suite.tasks[:limit]
        suite.purpose, suite.trials = str(purpose or suite.purpose), k
        suite.agents = agents or suite.agents
        folder = evals / (name or scaffold.safe_name(suite.name, fallback="app"))
        scaffold.write_suite(folder, scaffold.suite_files(suite), force=force, force_all=force_all)

        def write_again() -> None:
            scaffold.write_suite(folder, scaffold.suite_files(suite), force=True)

        validations = (
            drafts.validate_drafts(suite.tasks, folder, write_again, validate_k, sandbox) if validate else {}
        )
        _report(suite, folder, validations, as_json)


def _chosen_source(context: typer.Context) -> str:
    from runners.failures import InputError

    given = typed_flags(context)
    if "dataset" in given:  # There --cases names the benchmark's file.
        given.pop("cases", None)
    if "skill" in given:  # There --draft drafts its prompts.
        given.pop("draft", None)
    chosen = {source: given[key] for source, (keys, _) in _SOURCES.items() for key in keys if key in given}
    if len(chosen) > 1:
        raise InputError(f"{' and '.join(chosen.values())} choose different sources. A suite has one.")
    source = next(iter(chosen), _DEFAULT_SOURCE)
    for other, (keys, needing) in _SOURCES.items():
        for key in needing:
            if key in given and key not in _SOURCES[source][1]:
                raise InputError(
                    f"{given[key]} belongs to a suite of {other}, and this is one of {source}. "
                    f"Leave it out, or use it with --{keys[0].replace('_', '-')}."
                )
    for key in ("validate_k", "sandbox"):
        if key in given and "validate" not in given:
            raise InputError(f"{given[key]} does nothing without --validate. Add that, or leave it out.")
    return source


def _name_and_origin(name: str | None, *origins: str | None) -> tuple[str | None, str | None]:
    """A benchmark's rows may be named by --from, by --cases, or in the place of the suite's name."""
    from runners.failures import InputError

    if name and ("/" in name or name.lower().endswith((".jsonl", ".json", ".parquet"))):
        name, origins = None, (name, *origins)
    if len(named := list(dict.fromkeys(filter(None, origins)))) > 1:
        raise InputError(f"{' and '.join(named)} both name the benchmark's rows. Give one, with --from.")
    return name, next(iter(named), None)


def _from_swe_bench(flags: dict[str, Any], origin: str | None, *, pro: bool) -> "DraftSuite":
    from evalweb.authoring import swe_bench
    from runners.failures import InputError

    if flags["application"] or flags["url"] or flags["answer_at"]:
        raise InputError("SWE-bench is solved by an agent. Leave out --command, --url and --answer-at.")
    return swe_bench.draft_suite(origin, pro=pro, limit=flags["limit"])


def _from_sessions(flags: dict[str, Any], evals: Path) -> "DraftSuite":
    from evalweb.authoring import session_suites, sessions
    from evalweb.authoring.drafting import Choices
    from evalweb.authoring.filters import parse_age, parse_filter
    from runners.failures import InputError

    since, repo, where = parse_age(flags["since"]), sessions.repository_named(flags["repo"]), flags["where"]
    if named := flags["session"]:
        if where or flags["repo"] or flags["since"] != _DEFAULT_AGE:
            raise InputError("--session names the sessions itself. Leave out --where, --repo and --since.")
        chosen = list(dict.fromkeys(drafts.session_named(each, repo) for each in named))
    else:
        parse_filter(where or "")  # A typing mistake should not wait for the look.
        drafts.look_for_sessions(since, repo)
        chosen = list(sessions.select(since=since, repo=repo, where=where or "", failed_or_flagged=not where))
    choices = Choices(
        verifier=flags["verifier"] or "", setup=flags["setup"] or [], hidden_tests=flags["hidden_test"] or []
    )
    limit = flags["limit"] or (None if named else session_suites.DEFAULT_LIMIT)
    return session_suites.draft_suite(chosen, choices, evals, limit=limit, named=bool(named))


def _report(
    suite: "DraftSuite", folder: Path, validations: dict[str, "ValidationDocument"], as_json: bool
) -> None:
    from evalweb.core.formats import count
    from runners.textfiles import shown

    out = console(stderr=as_json)
    tasks = [drafts.show_draft(task, validations.get(task.name), as_json) for task in suite.tasks]
    for note in suite.notes:
        say(note, style="yellow")
    written = "a skill suite" if "skill" in suite.settings else count(len(tasks), "task")
    out.print(plain(f"Wrote {written} to {shown(folder)}. Next: evalweb run {folder.name}"))
    if as_json:
        print_json({"suite": folder.name, "folder": str(folder), "tasks": tasks, "notes": suite.notes})
