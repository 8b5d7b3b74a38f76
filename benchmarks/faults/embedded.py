"""One machine: SQLite and threads, with the data folder and the workspaces on two small disks.

It mounts them, so it must run in a mount namespace of its own.
"""

import errno
import subprocess
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.faults.checks import Evidence
from benchmarks.faults.nodes import PATIENCE_S, Database, Node, Stuck
from benchmarks.faults.stage import LONG_LEASE_S, SHORT_LEASE_S, Stage

_FAULTS, _LIMIT = 5, 2


def drill(folder: Path, *, seed: int, trials: int | None, short: bool) -> Evidence:
    trials = trials or (12 if short else 200)
    stage = Stage(folder, seed=seed, trials=trials, limit=_LIMIT, faults=_FAULTS, lease_s=LONG_LEASE_S)
    data = folder / "data"
    stage.variables, stage.database = {"EVALWEB_HOME": str(data)}, Database(data / "evalweb.sqlite3")
    with ExitStack() as running:
        running.enter_context(_small_disk(data, megabytes=32 + trials // 5))
        running.enter_context(_small_disk(stage.workspaces, megabytes=32))
        running.callback(stage.clear)
        server, run = stage.serve(), stage.launch()
        _fill_the_data_disk(stage, data)
        _fill_the_workspaces_disk(stage)
        _kill(stage, run)
        _resume_on(server, stage.experiment)
        _kill(stage, server)
        follower = stage.start("resume", lease_s=SHORT_LEASE_S)
        stage.pause(follower)
        evidence = stage.finish(follower)
        if (found := stage.database.value("PRAGMA integrity_check")) != "ok":
            raise Stuck(f"The database is damaged: {found}")
        return evidence


def _fill_the_data_disk(stage: Stage, data: Path) -> None:
    with stage.fault("the data folder's disk is full", survives=True) as (victim, _), _filled(data) as fill:
        stage.gate.release(victim)
        stage.wait("the agent has done its work", lambda: stage.gate.is_gone(victim))
        said = ("No space left on device", "database or disk is full")
        stage.wait("the run says so", lambda: fill() and any(each in victim.node.log for each in said))
        # Any other command either works or says why not.
        other = stage.start("list")
        other.may_fail = True
        stage.wait("another command ends", lambda: fill() and not other.running)
        if other.process.returncode not in (0, 2, 3):
            raise Stuck(f"On a full disk, `list` exited with {other.process.returncode}:\n{other.log}")


def _fill_the_workspaces_disk(stage: Stage) -> None:
    name = "the workspaces' disk is full"
    with stage.fault(name, survives=False) as (victim, _), _filled(stage.workspaces) as fill:
        running = "SELECT id FROM jobs_job WHERE state = 'running'"
        stage.wait("every attempt is given up", lambda: fill() and not stage.database.rows(running))
        stage.wait("the run says why", lambda: f"{victim.node.tmp} is full" in victim.node.log)


def _kill(stage: Stage, node: Node) -> None:
    with stage.fault(f"kill -9 of {node.name}, which runs the trials", node, survives=False):
        node.kill()
        if not stage.living("serve"):
            stage.serve()
    status = "SELECT status FROM experiments_experiment"
    stage.wait("the server notices", lambda: stage.database.value(status) == "stopped")


def _resume_on(server: Node, experiment: str) -> None:
    address, token = server.link() or ("", "")
    request = urllib.request.Request(
        f"{address}/api/v1/experiments/{experiment}/resume", b"", {"Authorization": f"Bearer {token}"}
    )
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE_S).close()


@contextmanager
def _small_disk(folder: Path, *, megabytes: int) -> Iterator[None]:
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "drill", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def _filled(folder: Path) -> Iterator[Callable[[], bool]]:
    """Gives a function that takes up whatever room has come free since."""
    with (folder / "ballast").open("wb", buffering=0) as ballast:

        def fill() -> bool:
            try:
                while True:
                    ballast.write(bytes(1 << 16))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            return True

        fill()
        yield fill
    (folder / "ballast").unlink()
