"""Harbor's conventions in a container: /tests, /solution, and the reward files in /logs/verifier."""

import json
import math
import shlex
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from evalweb.blobs import store
from evalweb.catalog import contents, harbor
from evalweb.catalog.models import TaskVersion
from evalweb.experiments.commands import Ran, TaskShell
from evalweb.experiments.needs import forwardable
from runners.events import Action
from runners.failures import Code, Failure, InputError, Outcome
from runners.process import Command, Transcript
from runners.sandboxes.base import SandboxError
from runners.textfiles import decode
from runners.transcripts.base import judged
from runners.workspace import trees

_LONGEST_REWARD, _CHORE_S = 100_000, 600
_PRINT_REWARD = (
    "for file in /logs/verifier/reward.json /logs/verifier/reward.txt; do "
    f'[ -e $file ] && echo "$file" && {{ head -c {_LONGEST_REWARD} $file; break; }}; done; true'
)


def refusal(version: TaskVersion, host: Mapping[str, str] | None) -> str:
    """Why this task cannot run; empty if it can, or is not Harbor's. `host` is None if a worker runs it."""
    if not (own := version.spec.harbor):
        return ""
    if own.unsupported:
        return f"is a Harbor task that needs {', '.join(own.unsupported)}, which evalweb cannot give it."
    with store.open_blob(version.hidden_tests) as archive:
        if trees.read_file(archive, harbor.TEST_SCRIPT) is None:
            return f"is a Harbor task without tests/{harbor.TEST_SCRIPT}, so nothing could grade it."
    if not version.has_image:
        return "is a Harbor task with neither environment/Dockerfile nor `docker_image`."
    if host is None:
        return ""
    given = forwardable(host)
    unset = [name for name, needed in harbor.from_host(version.spec).items() if needed and name not in given]
    return f"takes {', '.join(unset)} from your shell, where it is not set." if unset else ""


def solving_tree(version: TaskVersion) -> str:
    """The solution folder, if a script in it is the task's reference."""
    has_script = version.spec.harbor and contents.solution_file(version, harbor.SOLVE_SCRIPT) is not None
    return contents.solution_tree(version) if has_script else ""


def make_log_folders(shell: TaskShell) -> None:
    _chore(shell, "mkdir -p /logs/agent /logs/verifier /logs/artifacts")


def solve(shell: TaskShell, solution: str) -> Ran:
    spec = shell.version.spec
    assert spec.harbor
    _lay(shell, solution, "/solution", harbor.SOLVE_SCRIPT)
    script = f"/solution/{harbor.SOLVE_SCRIPT}"
    return _run(shell, script, spec.harbor.solution_env, Action.SETUP, spec.timeout_s)


def run_tests(shell: TaskShell, timeout_s: float) -> tuple[Ran, Failure | None]:
    """The reward decides, whatever the exit status. Nothing is said of a run that timed out."""
    spec = shell.version.spec
    assert spec.harbor
    _lay(shell, shell.version.hidden_tests, "/tests", harbor.TEST_SCRIPT)
    # A reward that was there before the tests ran is not theirs.
    _chore(shell, "rm -rf /logs/verifier && mkdir -p /logs/verifier")
    ran = _run(shell, spec.verifier, spec.harbor.verifier_env, Action.VERIFIER, timeout_s)
    if ran.timed_out:
        return ran, None
    file, _, content = _chore(shell, _PRINT_REWARD).partition(b"\n")
    try:
        outcome, _, said = judged(read_rewards(file.decode(errors="replace"), content))
    except ValueError as error:
        return ran, Failure(Code.VERIFIER_BROKEN, f"{error} {ran.complaint}")
    failure = None if outcome is Outcome.PASS else Failure(Code.VERIFIER_FAILED, f"The tests gave {said}.")
    return replace(ran, output=f"{ran.output}\n{file.decode()}: {said}\n".lstrip("\n")), failure


def read_rewards(file: str, content: bytes) -> dict[str, float]:
    if not file:
        raise ValueError("The tests wrote neither /logs/verifier/reward.json nor reward.txt.")
    try:
        text = decode(content, source=file)
        found = json.loads(text) if file.endswith(".json") else {"reward": float(text)}
        if found and all(type(each) in (int, float) and math.isfinite(each) for each in found.values()):
            return {name: float(each) for name, each in found.items()}
    except (InputError, ValueError, AttributeError, OverflowError, RecursionError):
        pass
    wanted = "an object of names and finite numbers" if file.endswith(".json") else "a finite number"
    raise ValueError(f"{file} does not hold {wanted}.")


def _run(shell: TaskShell, script: str, env: Mapping[str, str], action: Action, timeout_s: float) -> Ran:
    # What the image installed for root is found from there.
    home = {"HOME": shell.box.needs.env.get("HOME", "/root")}
    return shell.run(script, action, timeout_s, env=home | harbor.filled(env, forwardable(shell.around.host)))


def _lay(shell: TaskShell, tree: str, folder: str, script: str) -> None:
    with (
        tempfile.TemporaryDirectory(dir=shell.workspace.scratch) as passage,
        store.open_blob(tree) as archive,
    ):
        trees.unpack(archive, Path(passage), under="files")
        source = shlex.quote(str(shell.box.scratch / Path(passage).name / "files"))
        _chore(shell, f"rm -rf {folder} && cp -RP {source} {folder} && chmod +x {folder}/{script}")


def _chore(shell: TaskShell, script: str) -> bytes:
    """A command of our own, which is no step of the trial."""
    printed, said = bytearray(), Transcript(600)
    command = Command(["/bin/sh", "-c", script], Path("/"), shell.box.env, _CHORE_S)
    exited = shell.box.run(command, stdout=printed.extend, stderr=said, checkpoint=shell.around.checkpoint)
    if exited.code or exited.timed_out:
        raise SandboxError(f"`{script}` failed in the container. {said.text}")
    return bytes(printed)
