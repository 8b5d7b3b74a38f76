"""The size of what `pip install` brings, without extras."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import TOOLS, Bench
from benchmarks.installing import OURS, PEERS, venv
from benchmarks.results import Result


def measure(bench: Bench) -> Iterator[Result]:
    folders = {tool: next(venv(tool).glob("lib/python*/site-packages")) for tool in TOOLS}
    sizes = {tool: _megabytes(folder) for tool, folder in folders.items()}
    ours, inspect, harbor = (
        f"{sizes[tool]:.0f} MB, {len(list(folders[tool].glob('*.dist-info')))} packages" for tool in TOOLS
    )
    share = sizes[OURS] / min(sizes[peer] for peer in PEERS)
    yield Result("Default install", ours, inspect, harbor, f"{share:.2f}× the size", "smaller", share < 1)


def _megabytes(folder: Path) -> float:
    """With compiled bytecode, as pip leaves it."""
    return sum(file.lstat().st_size for file in folder.rglob("*") if not file.is_dir()) / 1e6
