"""Puts a case's input to the user's own application."""

import os
import shutil
from pathlib import Path

from evalweb.catalog.models import Suite, TaskVersion
from evalweb.experiments.commands import Surroundings
from evalweb.experiments.needs import needs_of
from evalweb.experiments.preparation import prepared_shell
from runners import process
from runners.application import URL, Asking, Place, users_variables
from runners.failures import Code, Failure
from runners.turns import TurnResult
from runners.workspace.copies import Workspace


def project_folder(suite: Suite) -> Path:
    """The one that holds `evals/`. A suite that lies elsewhere is its own."""
    folder = Path(suite.folder)
    return folder.parent.parent if folder.parent.name == "evals" else folder


def ask(asking: Asking, version: TaskVersion, workspace: Workspace, around: Surroundings) -> TurnResult:
    """Only a sandbox that isolates needs the workspace filled. Raises SetupFailed."""
    if asking.application.name == URL:
        return asking.post()
    if around.sandbox.isolated:
        with prepared_shell(version, workspace, around, timeout_s=asking.timeout_s) as shell:
            box = shell.box
            return asking.run(Place(box.run, box.shell, box.root / version.spec.cwd, box.env))
    if not (cwd := project_folder(version.task.suite) / version.spec.cwd).is_dir():
        return TurnResult(failure=Failure(Code.NOT_FOUND, f"The command runs in {cwd}, which is not here."))
    env = users_variables(os.environ) | dict(needs_of(version, around.host).env) | {"PWD": str(cwd)}
    return asking.run(Place(process.run, shutil.which("bash") or "/bin/sh", cwd, env))
