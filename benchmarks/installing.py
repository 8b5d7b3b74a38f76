"""The three programs, each with its default dependencies in an environment of its own, on one Python."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / ".venv" / "benchmarks"
PEERS = {"inspect": "inspect-ai==0.3.298", "harbor": "harbor==0.26.0"}
OURS = "evalweb"
_OLDEST = (3, 12)  # Harbor's


def venv(tool: str) -> Path:
    return CACHE / tool


def install_all() -> None:
    for tool, requirement in PEERS.items():
        stamp = venv(tool) / "installed"
        if not stamp.exists() or stamp.read_text() != requirement:
            _create(tool)
            _install(tool, requirement)
            stamp.write_text(requirement)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    stamp, wanted = venv(OURS) / "installed", "\n".join(project["dependencies"])
    if not stamp.exists() or stamp.read_text() != wanted:
        _create(OURS)
    # From a wheel, as users get it, and anew each time: the checkout is what is measured.
    again = ["--reinstall-package", OURS] if shutil.which("uv") else []
    _install(OURS, *again, "-c", str(ROOT / "constraints.txt"), str(ROOT))
    stamp.write_text(wanted)


def versions() -> str:
    python = subprocess.check_output([venv(OURS) / "bin/python", "--version"], text=True).strip()
    return f"{', '.join(requirement.replace('==', ' ') for requirement in PEERS.values())}, {python}"


def _create(tool: str) -> None:
    print(f"Installing {tool} into {venv(tool)}", file=sys.stderr)
    shutil.rmtree(venv(tool), ignore_errors=True)
    without_pip = ["--without-pip"] if shutil.which("uv") else []
    subprocess.run([_python(), "-m", "venv", *without_pip, venv(tool)], check=True)


def _install(tool: str, *arguments: str) -> None:
    python = str(venv(tool) / "bin/python")
    with_uv = ["uv", "pip", "install", "--compile-bytecode", "--python", python]
    installer = with_uv if shutil.which("uv") else [python, "-m", "pip", "install"]
    subprocess.run([*installer, "--quiet", *arguments], check=True)


def _python() -> str:
    """BENCH_PYTHON, else the one that the cached environments have, else one from PATH, uv or pyenv."""
    candidates = [os.environ.get("BENCH_PYTHON"), *map(str, CACHE.glob("*/bin/python"))]
    candidates += [sys.executable, *(f"python3.{minor}" for minor in range(_OLDEST[1], 15))]
    candidates.append(_output("uv", "python", "find", "--system", f">={_OLDEST[0]}.{_OLDEST[1]}"))
    if pyenv := _output("pyenv", "root"):
        candidates += map(str, sorted(Path(pyenv).glob("versions/*/bin/python")))
    ask = f"import sys; sys.version_info >= {_OLDEST} and print(sys._base_executable)"
    for candidate in filter(None, candidates):
        if python := _output(candidate, "-c", ask):
            return python
    raise SystemExit("Harbor needs Python 3.12 or later. Put one on PATH, or name it in BENCH_PYTHON.")


def _output(*command: str) -> str:
    if not shutil.which(command[0]):
        return ""
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()
