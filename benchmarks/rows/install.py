"""The size of an install without extras."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.bench import TOOLS, Bench
from benchmarks.installing import OURS, PEERS, venv
from benchmarks.results import Result

_BLOCK_BYTES = 512


def measure(bench: Bench) -> Iterator[Result]:
    whole = {tool: list(next(venv(tool).glob("lib/python*/site-packages")).rglob("*")) for tool in TOOLS}
    shipped = {tool: [path for path in whole[tool] if "__pycache__" not in path.parts] for tool in TOOLS}
    yield _compared("Default install, on disk", shipped, lambda status: status.st_blocks * _BLOCK_BYTES)
    yield _compared(
        "… with the bytecode that pip adds", whole, lambda status: status.st_blocks * _BLOCK_BYTES
    )
    files = {tool: [path for path in shipped[tool] if not path.is_dir()] for tool in TOOLS}
    yield _compared("… the packages' own bytes", files, lambda status: status.st_size)


def _compared(work: str, paths: dict[str, list[Path]], size: Callable[[os.stat_result], int]) -> Result:
    sizes = {tool: sum(size(path.lstat()) for path in paths[tool]) / 2**20 for tool in TOOLS}
    ours, inspect, harbor = (f"{sizes[tool]:.0f} MB" for tool in TOOLS)
    share = sizes[OURS] / min(sizes[peer] for peer in PEERS)
    return Result(work, ours, inspect, harbor, f"{share:.2f}× the size", "smaller", share < 1)
