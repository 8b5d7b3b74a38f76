"""Pass rates of tasks and suites, their intervals, and the labels that follow from them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from math import comb, sqrt
from statistics import NormalDist

Counts = tuple[int, int]  # passes, graded trials

SATURATED_LOWER_END = 0.8


@dataclass(frozen=True)
class SuitePassK:
    pass_at_k: float | None
    pass_hat_k: float | None
    tasks_used: int


@dataclass(frozen=True)
class SuiteRate:
    mean: float | None
    se: float | None
    n_eff: float | None
    interval: tuple[float, float] | None


def _share_of_draws(matching: int, graded: int, k: int) -> Fraction:
    """Of all ways to draw k of the graded trials, the share that holds matching ones only."""
    return Fraction(comb(matching, k), comb(graded, k))


def _mean(tasks: Counter[Counts], figure: Callable[[int, int], Fraction]) -> Fraction:
    """Fractions are slow, and a thousand tasks have only a few different counts."""
    return sum((figure(*counts) * times for counts, times in tasks.items()), Fraction()) / tasks.total()


def pass_at_k(passed: int, graded: int, k: int) -> float | None:
    """The chance that at least one of k trials passes."""
    return suite_pass_k([(passed, graded)], k).pass_at_k


def pass_hat_k(passed: int, graded: int, k: int) -> float | None:
    """The chance that all of k trials pass."""
    return suite_pass_k([(passed, graded)], k).pass_hat_k


def suite_pass_k(tasks: Sequence[Counts], k: int) -> SuitePassK:
    """Means over the tasks that have at least k graded trials."""
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    used = Counter((passed, graded) for passed, graded in tasks if graded >= k)
    if not used:
        return SuitePassK(None, None, 0)
    all_fail = _mean(used, lambda passed, graded: _share_of_draws(graded - passed, graded, k))
    all_pass = _mean(used, lambda passed, graded: _share_of_draws(passed, graded, k))
    return SuitePassK(float(1 - all_fail), float(all_pass), used.total())


def wilson(passed: float, graded: float, confidence: float = 0.95) -> tuple[float, float] | None:
    """The Wilson score interval of a rate. The counts may be effective ones, so fractional."""
    if graded == 0:
        return None
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    centre = (passed + z**2 / 2) / (graded + z**2)
    margin = z * sqrt(passed * (graded - passed) / graded + z**2 / 4) / (graded + z**2)
    return (0.0 if passed == 0 else centre - margin, 1.0 if passed == graded else centre + margin)


def suite_rate(tasks: Sequence[Counts]) -> SuiteRate:
    """pass@1 of a suite. Trials of one task resemble each other, so the error is clustered by task."""
    return _suite_rate(frozenset(Counter((passed, graded) for passed, graded in tasks if graded).items()))


@lru_cache(maxsize=512)
def _suite_rate(tasks_by_counts: frozenset[tuple[Counts, int]]) -> SuiteRate:
    # Fractions, so that a mean of exactly 0.9 does not round to just under a threshold.
    used = Counter(dict(tasks_by_counts))
    if not (count := used.total()):
        return SuiteRate(None, None, None, None)
    rate = _mean(used, Fraction)
    if count < 2:
        return SuiteRate(float(rate), None, None, None)
    squared_error = _mean(used, lambda passed, graded: (Fraction(passed, graded) - rate) ** 2) / (count - 1)
    independent_trials = rate * (1 - rate) / squared_error if squared_error else 0
    n_eff = min(max(independent_trials, count), sum(graded * times for (_, graded), times in used.items()))
    interval = wilson(float(rate * n_eff), float(n_eff))
    return SuiteRate(float(rate), sqrt(squared_error), float(n_eff), interval)


def error_bounds(passed: int, failed: int, errors: int) -> tuple[float, float] | None:
    """The pass rate if every errored trial had failed, and if every one had passed."""
    trials = passed + failed + errors
    return (passed / trials, (passed + errors) / trials) if trials else None


def is_flaky(passed: int, graded: int) -> bool:
    return 0 < passed < graded


def is_saturated(passed: int, graded: int) -> bool:
    """Whether one task passes so reliably that it no longer tells agents apart."""
    interval = wilson(passed, graded)
    return interval is not None and interval[0] >= SATURATED_LOWER_END


def fails_most(passed: int, failed: int, unknown: int) -> bool | None:
    """Whether more than half of a task's trials failed; None when that turns on the unknown ones."""
    if failed > passed + unknown:
        return True
    if failed + unknown <= passed:
        return False
    return None
