"""How well a skill's loads match its prompts. Runs are counted; prompts are what is drawn again."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

DRAWS = 10_000

Interval = tuple[float, float]


class Loads(NamedTuple):
    """A prompt's runs."""

    should: bool
    loaded: int
    not_loaded: int
    errors: int = 0


@dataclass(frozen=True)
class Scores:
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    precision: float | None
    recall: float | None
    f1: float | None
    false_trigger_rate: float | None


def scores(prompts: Iterable[Loads]) -> Scores:
    tp = fp = fn = tn = 0
    for should, loaded, not_loaded, _ in prompts:
        if should:
            tp, fn = tp + loaded, fn + not_loaded
        else:
            fp, tn = fp + loaded, tn + not_loaded
    shares = ((tp, tp + fp), (tp, tp + fn), (2 * tp, 2 * tp + fp + fn), (fp, fp + tn))
    return Scores(tp, fp, fn, tn, *(part / whole if whole else None for part, whole in shares))


def f1_bounds(prompts: Sequence[Loads]) -> Interval:
    """Had every errored run gone wrong, and had each gone right. An undefined F1 counts as 0."""

    def decided(each: Loads, right: bool) -> Loads:
        if each.should == right:
            return Loads(each.should, each.loaded + each.errors, each.not_loaded)
        return Loads(each.should, each.loaded, each.not_loaded + each.errors)

    worst, best = (scores(decided(each, right) for each in prompts).f1 or 0 for right in (False, True))
    return worst, best


def f1_interval(prompts: Sequence[Loads], seed: int) -> Interval | None:
    return _f1_interval(tuple(each for each in prompts if each.loaded or each.not_loaded), seed)


def f1_difference_interval(pairs: Sequence[tuple[Loads, Loads]], seed: int) -> Interval | None:
    """Of B's F1 minus A's. Each pair is one prompt."""
    return _f1_difference_interval(tuple(pairs), seed)


# The draws take longer than all the rest of a page, and the seed makes them the same every time.
@lru_cache(maxsize=256)
def _f1_interval(graded: tuple[Loads, ...], seed: int) -> Interval | None:
    return _middle(map(_f1_of_draw(graded), _draws(graded, seed)))


@lru_cache(maxsize=256)
def _f1_difference_interval(pairs: tuple[tuple[Loads, Loads], ...], seed: int) -> Interval | None:
    of_a, of_b = (_f1_of_draw([pair[side] for pair in pairs]) for side in (0, 1))

    def difference(draw: list[int]) -> float | None:
        a, b = of_a(draw), of_b(draw)
        return None if a is None or b is None else b - a

    return _middle(map(difference, _draws([a for a, _ in pairs], seed)))


def _f1_of_draw(prompts: Sequence[Loads]) -> Callable[[list[int]], float | None]:
    """F1 is a ratio of two sums over prompts, which is far quicker than scoring each draw."""
    right = [2 * each.loaded * each.should for each in prompts]
    wrong = [each.not_loaded if each.should else each.loaded for each in prompts]

    def f1(draw: list[int]) -> float | None:
        part = sum(map(right.__getitem__, draw))
        whole = part + sum(map(wrong.__getitem__, draw))
        return part / whole if whole else None

    return f1


def _draws(prompts: Sequence[Loads], seed: int) -> Iterator[list[int]]:
    """Within each label, since F1 depends on the mix."""
    chance = random.Random(seed)
    sides = [[place for place, each in enumerate(prompts) if each.should is side] for side in (True, False)]
    for _ in range(DRAWS if len(prompts) > 1 else 0):
        yield [place for side in sides for place in chance.choices(side, k=len(side))]


def _middle(values: Iterable[float | None]) -> Interval | None:
    """The central 95%. One without width says nothing."""
    if not (known := sorted(value for value in values if value is not None)):
        return None
    low, high = (known[round(share * (len(known) - 1))] for share in (0.025, 0.975))
    return (low, high) if low < high else None
