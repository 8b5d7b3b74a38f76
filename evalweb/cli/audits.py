"""Replaying stored patches: against a witness, and against the current verifier."""

import os
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalweb.cli import completion
from evalweb.cli.common import Json, Yes, command, console, plain, print_json, say
from evalweb.cli.judge_flag import Judge, settings_from

if TYPE_CHECKING:
    from evalweb.verifiers.models import Inspection

app = typer.Typer()

Sandbox = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        autocompletion=completion.sandboxes,
        help="bubblewrap, docker or local. Default: the experiment's.",
    ),
]


@app.command(
    epilog="Example: evalweb audit add-neg --experiment latest --witness tests/test_zero.py "
    '--witness-cmd "pytest tests/test_zero.py"'
)
def audit(
    task: Annotated[
        str, typer.Argument(metavar="TASK", autocompletion=completion.tasks, help="A task's name or id.")
    ],
    experiment: Annotated[str, typer.Option(metavar="ID", help="An id, the start of one, or `latest`.")],
    witness: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE|PATH=FILE",
            help="A file of the witness. It lands in the workspace at PATH, else at its path from here. "
            "Repeatable. Default: the task's stored witnesses.",
        ),
    ] = None,
    witness_cmd: Annotated[
        str, typer.Option(metavar="CMD", help="Runs it, at the workspace's root. Default: the verifier.")
    ] = "",
    requirement: Annotated[str, typer.Option(metavar="TEXT", help="What the witness checks.")] = "",
    promote: Annotated[
        bool, typer.Option("--promote", help="Add the counted witnesses to the verifier, in its folder too.")
    ] = False,
    count_ambiguous: Annotated[
        bool, typer.Option("--count-ambiguous", help="Count a witness that refutes over half of the passes.")
    ] = False,
    sandbox: Sandbox = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Replay a test of yours on each passing trial's patch, and count the passes that it refutes."""
    with command(as_json):
        from evalweb.catalog.browsing import all_tasks
        from evalweb.catalog.queries import pick_tasks
        from evalweb.cli.audit_report import print_audit
        from evalweb.cli.inspecting import follow
        from evalweb.experiments.control import find_experiment
        from evalweb.verifiers.audit_results import broke_down
        from evalweb.verifiers.auditing import start_audit
        from evalweb.verifiers.witnesses import NewWitness
        from runners.failures import InputError

        run = find_experiment(experiment)
        ran = list(all_tasks().filter(pk__in=run.trials.values("task")).order_by("name"))
        try:
            chosen, *others = pick_tasks(ran, [task])
        except InputError as error:
            raise InputError(f"In {run.pk}: {error}") from None
        if others:
            raise InputError(f'"{task}" fits {len(others) + 1} tasks. An audit is of one.')
        if requirement and not (witness or witness_cmd):
            raise InputError("--requirement describes a new witness. Give --witness or --witness-cmd too.")
        new = NewWitness(_read(witness or []), witness_cmd, requirement) if witness or witness_cmd else None
        inspection = start_audit(chosen, run, new, count_ambiguous=count_ambiguous, sandbox=sandbox)
        follow(inspection)
        print_audit(inspection, console(stderr=as_json))
        promoted = _promote(inspection) if promote else None
        if as_json:
            names = {"id": inspection.pk, "task": chosen.name, "experiment": run.pk}
            print_json(names | inspection.summary | {"promoted": promoted})
        raise typer.Exit(3 if broke_down(inspection) else 1 if promote and not promoted else 0)


@app.command(epilog="Example: evalweb regrade latest")
def regrade(
    experiment: Annotated[
        str,
        typer.Argument(
            metavar="EXPERIMENT",
            autocompletion=completion.experiments,
            help="An id, the start of one, or `latest`.",
        ),
    ],
    judge: Judge = None,
    sandbox: Sandbox = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Verify stored patches against the tasks' current versions. No agent runs, and the old verdicts stay."""
    with command(as_json):
        from evalweb.cli.audit_report import print_regrade, regrade_document
        from evalweb.cli.inspecting import follow
        from evalweb.experiments.control import find_experiment
        from evalweb.verifiers.regrading import start_regrade

        inspection = start_regrade(
            find_experiment(experiment),
            judge=settings_from(judge, sandbox) if judge else None,
            sandbox=sandbox,
        )
        if described := inspection.options.get("judge_description"):
            say(f"Rubrics are graded by {described}.", style="dim")
        follow(inspection, lambda each: "kept" if each.params["kept"] else each.state)
        if as_json:
            print_json(regrade_document(inspection))
        print_regrade(inspection, console(stderr=as_json))
        raise typer.Exit(3 if inspection.summary["errors"] else 0)


def _read(arguments: list[str]) -> dict[str, bytes]:
    from runners.failures import InputError
    from runners.textfiles import typed_path

    files: dict[str, bytes] = {}
    for given in arguments:
        path, _, name = (
            ("", "", given) if "=" not in given or os.path.lexists(given) else given.partition("=")
        )
        file = typed_path(name)
        try:
            content = file.read_bytes()
        except OSError as error:
            raise InputError(f"--witness {name}: cannot be read ({error.strerror}). Name a file.") from None
        places = [os.path.relpath(each) for each in (file, file.parent.resolve() / file.name)]
        if not (path := path or next((each for each in places if not each.startswith("../")), "")):
            raise InputError(
                f"--witness {name}: is outside this folder, so say where it lands: "
                f"--witness tests/{file.name}={name}"
            )
        if files.setdefault(path, content) != content:
            raise InputError(f"--witness: two files would land at {path}. Give each its own path.")
    return files


def _promote(audit: "Inspection") -> dict[str, Any] | None:
    from evalweb.cli.report import dashboard_link
    from evalweb.core.people import local_user
    from evalweb.verifiers.audit_api import PromotionDocument
    from evalweb.verifiers.promoting import promote
    from runners.failures import InputError

    try:
        promotion = promote(audit, by=local_user())
    except InputError as error:
        say(str(error), style="red")
        return None
    edit = promotion.edit
    say(f"Promoted {', '.join(promotion.names)}: {edit.task} is now version {edit.version}, and a draft.")
    if edit.written:
        say(f"It is written to {edit.task.folder}. Commit it.")
    else:
        say("The task's folder is not here. Download this patch, and `git apply` it in your repository:")
        say(f"  {dashboard_link(edit.patch_url)}")
    say(f"Next: evalweb validate {plain(edit.task.name)}, then evalweb regrade {audit.experiment_id}")
    return PromotionDocument.from_orm(promotion).model_dump()
