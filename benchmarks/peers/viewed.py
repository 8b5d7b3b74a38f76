"""What all three viewers are given to show. Only the standard library, since each environment imports it."""

import random
from typing import NamedTuple

TRIALS_A_TASK = 10


class Step(NamedTuple):
    said: str
    command: str
    output: str


def step(number: int) -> Step:
    """A remark and a shell call with 2 KB of output."""
    draw = random.Random(number)
    lines = (f"tests/test_{draw.getrandbits(32):08x}.py::test_case PASSED".ljust(63, ".") for _ in range(32))
    return Step(f"Trying case {number:05}.", f"pytest -k case_{number:05}", "\n".join(lines))


def task_name(number: int) -> str:
    return f"job-{number:04}"


def passes(task: int, trial: int) -> bool:
    """Of ten tasks, one always fails and three are flaky."""
    return task % 10 > 3 or (task % 10 > 0 and (task + trial) % 3 > 0)
