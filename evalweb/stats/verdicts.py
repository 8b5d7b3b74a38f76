"""An A/B verdict in plain words, from each task's passes, failures and errors on the two sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, NamedTuple

from evalweb.stats import paired, power
from evalweb.stats.rates import Counts

ALPHA = 0.05
# The smallest p of the sign-flip test is 2 / 2^n for n changed tasks.
FEWEST_CHANGED = 6

Scope = Literal["similar", "these"]
"""What the verdict speaks of: tasks like these, or exactly these."""
Call = Literal["better", "worse", "inconclusive"]


class Tally(NamedTuple):
    passed: int
    failed: int
    errors: int = 0

    @property
    def counts(self) -> Counts:
        return self.passed, self.passed + self.failed


@dataclass(frozen=True)
class Verdict:
    call: Call
    scope: Scope
    difference: paired.Difference
    test: str
    p: float | None
    exact: bool
    """False when p comes from sampling."""
    possible: list[Call]
    """What the call could be had the errored trials been graded. With several it is withheld."""
    needs: power.Needs | None
    reading: str
    to_tell: list[str]
    """What it would take, if inconclusive."""


def judge(a: Sequence[Tally], b: Sequence[Tally], *, scope: Scope = "similar", delta: float = 0.1) -> Verdict:
    """Of B against A. `delta` is the smallest difference in pass rate that is worth finding."""
    return _judge(tuple(a), tuple(b), scope, delta)


@lru_cache(maxsize=128)
def _judge(a: Sequence[Tally], b: Sequence[Tally], scope: Scope, delta: float) -> Verdict:
    """Exact tests are slow, and a list of runs asks for the same verdicts each time that it is shown."""
    pairs = [(one, other) for one, other in zip(a, b, strict=True) if one.counts[1] and other.counts[1]]
    in_a, in_b = [one.counts for one, _ in pairs], [other.counts for _, other in pairs]
    moved = paired.difference(in_a, in_b)
    test = "fixed-suite" if scope == "these" else "sign-flip"
    if moved.mean is None:
        said = "Inconclusive: no task can be paired."
        advice = ["Run both sides on the same versions of the same tasks."]
        return Verdict("inconclusive", scope, moved, test, None, True, [], None, said, advice)

    call, tested = _call(in_a, in_b, scope)
    advice = []
    if call == "inconclusive" and tested.p < ALPHA:
        advice = ["One side has far more trials, which can mislead this test. Give both the same number."]
    errors = sum(one.errors + other.errors for one, other in pairs)
    at_bounds = [_call(*_errors_counted(pairs, for_b), scope)[0] for for_b in (False, True) if errors]
    possible = sorted({call, *at_bounds})
    if len(possible) > 1:
        looks = "" if call == "inconclusive" else f"B looks {call}. "
        advice = [
            f"{looks}The trials that ended in an error ({errors}) could change the verdict. Retry them."
        ]
        call = "inconclusive"
    needs = _needs(in_a, in_b, moved, scope, delta)
    if call == "inconclusive" and not advice:
        advice = _to_tell(moved, needs, scope, delta, _trials(in_a, in_b))
    reading = _reading(call, moved, tested.p, scope)
    return Verdict(call, scope, moved, test, tested.p, tested.exact, possible, needs, reading, advice)


def points(difference: float) -> str:
    """A difference between two rates, in percentage points."""
    digits = 1 if 0 < abs(difference) < 0.0095 else 0
    return f"{difference * 100:+.{digits}f}".replace("-", "−") if difference else "0"


def interval_in_points(bounds: tuple[float, float]) -> str:
    return f"{points(max(bounds[0], -1))} to {points(min(bounds[1], 1))}"


def p_in_words(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def _call(a: list[Counts], b: list[Counts], scope: Scope) -> tuple[Call, paired.PValue]:
    tested = paired.fixed_suite_test(a, b) if scope == "these" else paired.sign_flip_test(a, b)
    fewer, more = sorted(sum(graded for _, graded in side) for side in (a, b))
    # With unequal trials a task's move is skewed, and flipping signs raises false alarms.
    misled = tested.p < ALPHA and more > 1.5 * fewer and paired.fixed_suite_test(a, b).p >= ALPHA
    if tested.p >= ALPHA or misled:
        return "inconclusive", tested
    return "better" if sum(paired.differences(a, b)) > 0 else "worse", tested


def _errors_counted(pairs: list[tuple[Tally, Tally]], for_b: bool) -> tuple[list[Counts], list[Counts]]:
    """As if every error of one side had passed, and every one of the other had failed."""
    a = [(one.passed + (0 if for_b else one.errors), sum(one)) for one, _ in pairs]
    return a, [(other.passed + (other.errors if for_b else 0), sum(other)) for _, other in pairs]


def _trials(a: list[Counts], b: list[Counts]) -> int:
    return round(min(sum(graded for _, graded in side) for side in (a, b)) / len(a))


def _needs(
    a: list[Counts], b: list[Counts], moved: paired.Difference, scope: Scope, delta: float
) -> power.Needs | None:
    """None where the trials show no variation to plan by."""
    spread = power.variances(a, b)
    if spread and scope == "these":
        spread = replace(spread, between=0)
    elif not spread and moved.se and scope == "similar":
        # Single trials do not say how much of the variation more trials would remove.
        spread = power.Variances(0, 0, moved.se**2 * moved.tasks)
    if not spread or spread == power.Variances(0, 0, 0):
        return None
    return power.needs(delta, spread, tasks=moved.tasks, trials=_trials(a, b))


def _to_tell(
    moved: paired.Difference, needs: power.Needs | None, scope: Scope, delta: float, trials: int
) -> list[str]:
    said = []
    too_few = scope == "similar" and moved.tasks < FEWEST_CHANGED
    if scope == "similar" and moved.changed < FEWEST_CHANGED:
        said.append(
            f"{moved.changed} of {moved.tasks} tasks changed, and with fewer than {FEWEST_CHANGED} this test "
            "can never reach a verdict. Add tasks on which the two could differ."
        )
    goal = f"To show a difference of {delta * 100:g} points"
    if not needs:
        if scope == "these":
            said.append("Run more trials of each task. These vary too little to say how many.")
    elif needs.detectable <= delta and not too_few:
        said.append(
            f"A difference of {delta * 100:g} points would probably have shown, so any is likely smaller."
        )
    elif scope == "these":
        said.append(
            f"{goal}, run about {max(needs.trials or 0, trials + 1):,} trials of each task on each side."
        )
    else:
        by_tasks = f"{goal}, run about {max(needs.tasks, FEWEST_CHANGED):,} tasks in place of {moved.tasks:,}"
        if needs.trials and not too_few:
            said.append(f"{by_tasks}, or about {needs.trials:,} trials of each in place of {trials:,}.")
        else:
            said.append(f"{by_tasks}." + (" More trials alone will not do." if trials > 1 else ""))
    return said or ["Add tasks, or trials of each."]


def _reading(call: Call, moved: paired.Difference, p: float, scope: Scope) -> str:
    if not moved.changed:
        return "Inconclusive: no task's pass rate changed."
    spread = f"95% interval {interval_in_points(moved.interval)}; " if moved.interval else ""
    evidence = f"{points(moved.mean or 0)} points of pass rate ({spread}{p_in_words(p)})"
    if call == "inconclusive":
        return f"Inconclusive: B differs by {evidence}" + (
            ", which chance could explain." if p >= ALPHA else "."
        )
    return f"B is {call} than A on {'these tasks' if scope == 'these' else 'tasks like these'}: {evidence}."
