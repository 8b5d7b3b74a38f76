"""`evalweb new`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from evalweb.cli import drafts
from evalweb.cli.agent_flags import text_or_file
from evalweb.cli.common import Json, Sandbox, Yes, command, console, plain, print_json, say
from evalweb.cli.judge_flag import Judge, settings_from

app = typer.Typer()


class Statement(StrEnum):
    first_prompt = "first-prompt"
    ledger = "ledger"


@app.command(epilog="Example: evalweb new latest --hidden-test tests/test_refunds.py --validate")
def new(
    session: Annotated[
        str | None, typer.Argument(metavar="SESSION", help="An id, the start of one, or `latest`.")
    ] = None,
    commit: Annotated[
        str | None, typer.Option(metavar="REV", help="A fix in git history, in place of a session.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Default: the instruction's first words.")
    ] = None,
    suite: Annotated[
        str | None, typer.Option(metavar="NAME", help="Under evals/. Default: failures; for a commit, fixes.")
    ] = None,
    instruction: Annotated[
        str | None, typer.Option(metavar="TEXT|@FILE", help="In place of the session's or commit's words.")
    ] = None,
    statement: Annotated[
        Statement | None,
        typer.Option(
            case_sensitive=False,
            help="Default: first-prompt. A ledger has every turn and approved proposal.",
        ),
    ] = None,
    judge: Judge = None,
    verifier: drafts.Verifier = None,
    setup: drafts.Setup = None,
    hidden_test: drafts.HiddenTests = None,
    tag: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Repeatable.")] = None,
    validate: drafts.Validate = False,
    validate_k: drafts.ValidateK = 1,
    sandbox: Sandbox = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Make a task from an agent's session, or from a commit. Your checkout is only read."""
    with command(as_json):
        from evalweb.authoring import drafting, new_tasks, scaffold
        from evalweb.authoring.session_suites import SUITE_NAME
        from evalweb.authoring.sessions import repository_named
        from runners import config
        from runners.failures import InputError
        from runners.judges import get_judge
        from runners.textfiles import shown

        text, is_ledger = text_or_file(instruction), statement is Statement.ledger
        for wrong, complaint in [
            (
                (session is None) == (commit is None),
                "Give either a session, such as `latest`, or --commit REV.",
            ),
            (text is not None and not text.strip(), "--instruction is empty. Say what the agent should do."),
            (
                statement and (text or commit),
                "--statement takes its words from a session. Leave it out here.",
            ),
            (validate_k > 1 and not validate, "--validate-k does nothing without --validate. Add that."),
            (judge is not None and not is_ledger, "--judge only merges a ledger. Add --statement ledger."),
        ]:
            if wrong:
                raise InputError(complaint)
        drafts.check_sandbox(sandbox)
        choices = drafting.Choices(
            instruction=text or "",
            ledger=is_ledger,
            judge=None if judge is None else get_judge(settings_from(judge, sandbox), config.environment()),
            verifier=verifier or "",
            setup=setup or [],
            hidden_tests=hidden_test or [],
            tags=tag or [],
        )
        evals, here = scaffold.evals_folder(Path.cwd()), repository_named(None)
        suite = suite or ("fixes" if session is None else SUITE_NAME)
        new_tasks.check_free(evals, suite, name)
        draft: scaffold.DraftTask
        if session is not None:
            found = drafts.session_named(session, here)
            say(f'From {found.pk} ({found.agent}): "{found}"', style="dim")
            draft, agent = drafting.from_session(found, choices, evals), found.agent
            draft.notes.append(drafting.TRAJECTORY_NOTE)
        elif here:
            draft, agent = drafting.from_commit(here, commit or "", choices, evals), None
        else:
            raise InputError("This folder is in no git repository. Run it in the one that has the commit.")
        task = new_tasks.add_task(draft, evals, suite=suite, name=name, agent=agent)
        folder, validations = Path(task.folder), {}
        if validate:
            validations = drafts.validate_drafts(
                [draft],
                folder,
                lambda: scaffold.write_folder(folder, scaffold.task_files(draft)),
                validate_k,
                sandbox,
            )
        told = drafts.show_draft(draft, validations.get(draft.name), as_json)
        step = (
            f"validate {task.name}" if draft.reference and not validate else f"run {suite} --task {task.name}"
        )
        console(stderr=as_json).print(plain(f"Wrote {shown(folder)}. Next: evalweb {step}"))
        if as_json:
            print_json({"id": task.pk, "suite": suite, "folder": str(folder)} | told)
