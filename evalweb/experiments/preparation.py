"""Makes a workspace ready: the start tree, with the task's setup done, and a sandbox open on it."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from django.conf import settings

from evalweb.catalog import contents
from evalweb.catalog.importing import digest
from evalweb.catalog.models import TaskVersion
from evalweb.experiments import harbor
from evalweb.experiments.commands import Ran, Surroundings, TaskShell
from evalweb.experiments.credentials import redactor_for
from evalweb.experiments.image_trees import take_from_image
from evalweb.experiments.needs import needs_of
from runners.events import Notice
from runners.packages import Program
from runners.sandboxes.base import Needs
from runners.sandboxes.installs import locked
from runners.workspace import trees
from runners.workspace.copies import Workspace
from runners.workspace.copying import copy_tree
from runners.workspace.git import GitError
from runners.workspace.shadow import Shadow

_SHOWN_OF_REUSED_OUTPUT = 16_000


class SetupFailed(Exception):
    def __init__(self, message: str, ran: Ran | None = None) -> None:
        super().__init__(message)
        self.ran = ran


@contextmanager
def prepared(
    version: TaskVersion,
    workspace: Workspace,
    around: Surroundings,
    *,
    timeout_s: float,
    program: Program | None = None,
    home: Path | None = None,
) -> Iterator[tuple[TaskShell, Shadow]]:
    """The shadow's base is the tree after setup."""
    with _prepared(version, workspace, around, timeout_s, program, home, followed=True) as (shell, shadow):
        assert shadow
        yield shell, shadow


@contextmanager
def prepared_shell(
    version: TaskVersion, workspace: Workspace, around: Surroundings, *, timeout_s: float
) -> Iterator[TaskShell]:
    """For a workspace whose changes nobody will ask for, which spares a look at every file."""
    with _prepared(version, workspace, around, timeout_s, None, None, followed=False) as (shell, _):
        yield shell


@contextmanager
def _prepared(
    version: TaskVersion,
    workspace: Workspace,
    around: Surroundings,
    timeout_s: float,
    program: Program | None,
    home: Path | None,
    *,
    followed: bool,
) -> Iterator[tuple[TaskShell, Shadow | None]]:
    template, needs = contents.start_template, needs_of(version, around.host)
    with ExitStack() as opened:
        try:
            take_from_image(version, around)
            if version.spec.setup and around.sandbox.isolated:
                kept = opened.enter_context(_set_up_once(version, needs, around, timeout_s))
                record = json.loads((kept / "record.json").read_text())
                workspace.fill(kept / "workspace")
                workspace.home.rmdir()
                copy_tree(kept / "home", workspace.home)
                shadow = workspace.follow(template(version), base=kept / "shadow") if followed else None
                needs = replace(needs, state=record["state"])
            else:
                _fill(workspace, version)
                shadow = workspace.follow(template(version)) if followed else None
                if version.spec.setup:
                    _set_up(version, workspace, shadow, needs, around, timeout_s)
            if not trees.holds_folder(workspace.root, version.spec.cwd):
                raise SetupFailed(f'The task\'s "cwd", {version.spec.cwd}, is not a folder.')
            needs = replace(needs, program=program, home=home)
            box = opened.enter_context(around.sandbox.open(workspace, needs, around.host, around.checkpoint))
            shell = TaskShell(version, box, around)
            if version.spec.harbor:
                harbor.make_log_folders(shell)
        except (OSError, GitError) as error:
            raise SetupFailed(f"The workspace could not be made: {error}") from None
        yield shell, shadow


def _fill(workspace: Workspace, version: TaskVersion) -> None:
    template = contents.start_template(version)
    # An image's tree may have hard links and several owners, which only a single `cp` keeps.
    workspace.fill(template.tree, None if version.spec.workdir else template.counts)
    if version.spec.harbor:
        # Its tests may read the image's history, or the task may be about it.
        trees.remove(workspace.root / ".git")
        if template.history.exists() and not template.history.is_symlink():
            copy_tree(template.history, workspace.root / ".git")


def _set_up(
    version: TaskVersion,
    workspace: Workspace,
    shadow: Shadow | None,
    needs: Needs,
    around: Surroundings,
    timeout_s: float,
) -> tuple[list[Ran], str | None]:
    """Returns what ran, and the sandbox's state."""
    needs = replace(needs, network=needs.network or version.spec.setup_network)
    with around.sandbox.open(workspace, needs, around.host, around.checkpoint) as box:
        ran = TaskShell(version, box, around).set_up(version.spec.setup, timeout_s)
        if not ran[-1].ok:
            raise SetupFailed(ran[-1].complaint, ran[-1])
        if shadow:
            shadow.set_base()
        return ran, box.save_state()


@contextmanager
def _set_up_once(
    version: TaskVersion, needs: Needs, around: Surroundings, timeout_s: float
) -> Iterator[Path]:
    """A folder with the workspace, HOME and shadow as setup left them."""
    sandbox = around.sandbox
    # The forwarded values are part of the name, keyed so that the name gives none of them away.
    name = digest(
        version.problem_digest,
        sandbox.name,
        sandbox.fingerprint(needs, around.host, around.checkpoint),
        dict(needs.env),
        settings.SECRET_KEY,
    )
    kept = Path(settings.EVALWEB_HOME, "cache", "set-up", name)
    with ExitStack() as cleanup:
        # Other trials of the task, in any process, wait here for the first one's setup.
        with locked(kept, around.checkpoint):
            if kept.exists() and sandbox.has_state(json.loads((kept / "record.json").read_text())["state"]):
                _show_again(kept, around)
            else:
                workspace = Workspace.create()
                cleanup.callback(workspace.discard)
                kept = _build(version, workspace, kept, needs, around, timeout_s)
        yield kept


def _build(
    version: TaskVersion,
    workspace: Workspace,
    kept: Path,
    needs: Needs,
    around: Surroundings,
    timeout_s: float,
) -> Path:
    template = contents.start_template(version)
    _fill(workspace, version)
    ran, state = _set_up(version, workspace, workspace.follow(template), needs, around, timeout_s)
    redact = redactor_for(version, None, around.host)
    commands = [redact(asdict(each) | {"output": each.output[-_SHOWN_OF_REUSED_OUTPUT:]}) for each in ran]
    (workspace.folder / "record.json").write_text(json.dumps({"state": state, "commands": commands}))
    trees.remove(workspace.tmp)
    if redact.finds_any_under(workspace.folder):
        said = (
            "Setup wrote a forwarded secret to a file, so its tree is not kept and it runs for every trial."
        )
        around.emit(Notice(level="warning", text=said))
        return workspace.folder
    with tempfile.TemporaryDirectory(dir=kept.parent, prefix="draft-") as draft:
        try:
            moved = workspace.folder.rename(Path(draft, "moved"))
        except OSError:  # Another file system.
            copy_tree(workspace.folder, moved := Path(draft, "moved"))
        trees.remove(kept)
        return moved.rename(kept)


def _show_again(kept: Path, around: Surroundings) -> None:
    commands = [Ran(**each) for each in json.loads((kept / "record.json").read_text())["commands"]]
    told = "\n".join(f"$ {ran.command}\n{ran.output}".rstrip() for ran in commands)
    around.emit(Notice(text=f"Setup ran earlier for this task version, and its tree is reused.\n{told}"))
