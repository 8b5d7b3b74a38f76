"""The lines of the table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchmarks.bench import TOOLS, Usage
from benchmarks.installing import OURS, PEERS


@dataclass(frozen=True)
class Result:
    work: str
    ours: str
    inspect: str = ""
    harbor: str = ""
    ratio: str = ""
    target: str = ""
    holds: bool | None = None
    """None for a figure that has no target."""
    broke: bool = False


def seconds(value: float) -> str:
    return f"{value:.2f} s" if value >= 1 else f"{1000 * value:.{0 if value >= 0.02 else 1}f} ms"


def p95(values: Sequence[float]) -> float:
    """By the nearest rank."""
    return sorted(values)[math.ceil(0.95 * len(values)) - 1]


def race(work: str, times: Mapping[str, float | Usage], *, times_faster: float | None) -> Result:
    """Ours against the faster peer. `times` has seconds, or a command's usage, for each of TOOLS."""
    wall = {tool: time.wall_s if isinstance(time, Usage) else time for tool, time in times.items()}
    ours, inspect, harbor = (_cell(times[tool]) for tool in TOOLS)
    ratio = min(wall[peer] for peer in PEERS) / wall[OURS]
    said = f"{ratio:.1f}× faster" if ratio >= 1 else f"{1 / ratio:.1f}× slower"
    if times_faster is None:
        return Result(work, ours, inspect, harbor, said)
    return Result(work, ours, inspect, harbor, said, f"{times_faster:g}× faster", ratio >= times_faster)


def _cell(time: float | Usage) -> str:
    return f"{seconds(time.wall_s)} (CPU {seconds(time.cpu_s)})" if isinstance(time, Usage) else seconds(time)


def table(results: Sequence[Result], *, judged: bool) -> str:
    """As Markdown. Targets are set for the full sizes, so a quick run is not judged."""
    verdicts = {True: "yes", False: "**no**", None: ""} if judged else {}
    lines = [["Work", "evalweb", "Inspect", "Harbor", "Ratio", "Target", "Holds"]]
    lines += [
        [row.work, row.ours, row.inspect, row.harbor, row.ratio, row.target, verdicts.get(row.holds, "")]
        for row in results
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
