"""What a row measures with: the three programs, a quiet environment for them, and a stopwatch."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.installing import CACHE, OURS, PEERS, venv

TOOLS = (OURS, *PEERS)
PEER_CODE = Path(__file__).with_name("peers")
"""Our modules that run inside a peer's environment, which has this folder on its PYTHONPATH."""

_MB_PER_RSS_UNIT = (1 if sys.platform == "darwin" else 1024) / 1e6
# A process's peak starts at its parent's size, so a small one has to stand between.
_WEIGH = """import os, sys
_, status, used = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as weight: weight.write(str(used.ru_maxrss))
sys.exit(os.waitstatus_to_exitcode(status))"""


@dataclass(frozen=True)
class Usage:
    wall_s: float
    cpu_s: float
    """With that of its children."""
    memory_mb: float
    """The peak resident size of its largest process, if the bench `weighs`."""
    stdout: str


@dataclass(frozen=True)
class Bench:
    scratch: Path
    """This row's own folder, removed afterwards."""
    quick: bool
    weighs: bool = False

    def size(self, full: int, *, quick: int) -> int:
        return quick if self.quick else full

    def program(self, tool: str, name: str | None = None) -> Path:
        """The tool's command, or another one of its environment, such as `python`."""
        return venv(tool) / "bin" / (name or tool)

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def cached(self, name: str, build: Callable[[Path], object]) -> Path:
        """A fixture that is built once and kept between runs. Put its size and version in the name."""
        folder = CACHE / "fixtures" / name
        done = folder.with_name(f"{name}.done")
        if not (done.exists() and folder.exists()):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            build(folder)
            done.touch()
        return folder

    def environment(self, **more: object) -> dict[str, str]:
        """None of the user's keys or settings, and no telemetry."""
        home = self.scratch / "home"
        home.mkdir(exist_ok=True)
        return {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(home),
            "TMPDIR": tempfile.gettempdir(),
            "PYTHONPATH": str(PEER_CODE),
            "EVALWEB_HOME": str(home / "evalweb"),
            "HARBOR_TELEMETRY": "0",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        } | {name: str(value) for name, value in more.items()}

    def run(self, command: Sequence[object], *, cwd: Path | None = None, **variables: object) -> Usage:
        """Times a whole command. One that fails is no measurement, so that raises."""
        weight = self.scratch / "weight"
        if self.weighs:
            command = [sys.executable, "-IS", "-c", _WEIGH, weight, *command]
        with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
            started = time.perf_counter()
            process = subprocess.Popen(
                [str(word) for word in command],
                cwd=cwd or self.scratch,
                env=self.environment(**variables),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
            _, status, used = os.wait4(process.pid, 0)
            wall_s = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            stdout.seek(0)
            stderr.seek(0)
            if process.returncode:
                raise RuntimeError(f"{process.args} exited {process.returncode}:\n{stderr.read()[-3000:]}")
            memory_mb = int(weight.read_text()) * _MB_PER_RSS_UNIT if self.weighs else 0
            return Usage(wall_s, used.ru_utime + used.ru_stime, memory_mb, stdout.read())

    def fastest(self, contenders: Mapping[str, Callable[[], Usage]], *, rounds: int) -> dict[str, Usage]:
        """Each one's best round. They take turns, so that a busy minute costs all of them alike."""
        runs: dict[str, list[Usage]] = {name: [] for name in contenders}
        for _ in range(self.size(rounds, quick=1)):
            for name, contender in contenders.items():
                runs[name].append(contender())
        return {name: min(usages, key=lambda usage: usage.wall_s) for name, usages in runs.items()}
