"""What a trial of a rerun begins with, in place of the instruction and the bare start tree."""

import re
from pathlib import Path

from evalweb.blobs import store
from evalweb.experiments.models import Experiment
from evalweb.experiments.preparation import SetupFailed
from runners.events import Emit, Notice
from runners.workspace.copies import Workspace
from runners.workspace.git import GitError

# Without isolation, each attempt sees its workspace at a path of its own.
_EARLIER_ROOT = re.compile(r"(?:/[\w.@+-]+){0,20}/evalweb-trial-\w+/workspace")


def restored_prompt(experiment: Experiment, root: Path) -> str | None:
    if not (rerun := getattr(experiment, "rerun", None)):
        return None
    return _EARLIER_ROOT.sub(lambda _: str(root), store.read(rerun.prompt).decode())


def restore_files(experiment: Experiment, workspace: Workspace, emit: Emit) -> bool:
    """Says whether it is a rerun. The shadow's base stays, so the whole patch is graded."""
    if rerun := getattr(experiment, "rerun", None):
        try:
            workspace.apply(store.read(rerun.patch))
        except (GitError, OSError) as error:
            said = f"The snapshot does not apply to a fresh copy. Is setup the same each time?\n{error}"
            raise SetupFailed(said[:1000]) from None
        origin = f"step {rerun.step} of {rerun.origin.trial}"
        emit(Notice(text=f"The files of {origin} are restored. Its processes are not."))
    return rerun is not None
