"""The test of a gain. It looks after one run of every case, after two, and after all, and allows for the looks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from burnish.gate.decision import Comparison, gains

# By runs per case: the share of the level that may be spent by then, and the share of its z that is needed to go on.
_EARLY_LOOKS = {1: (0.5, 0.2), 2: (0.7, 0.65)}


@dataclass(frozen=True)
class Look:
    p_value: float
    is_proven: bool
    next_runs: int | None = None
    """The runs per case at which to look again. None once the test has ended."""


def look(comparisons: Sequence[Comparison], runs: int, repeats: int, level: float) -> Look:
    """An exact sign-flip test. Its p-value includes the chance of having won at an earlier look.

    A case's runs beyond `runs` do not count. If a case gained weight by how it turned out, a few outright gains would
    outweigh many small losses.
    """
    schedule = [*(each for each in _EARLY_LOOKS if each < repeats), repeats]
    seen = np.array([gains(comparisons, each) for each in schedule if each <= runs], dtype=int)
    chances, totals = _flips(seen)
    spent, index = 0.0, 0
    while True:
        is_last = schedule[index] == repeats
        share, bar = (1, 0) if is_last else _EARLY_LOOKS[schedule[index]]
        lowest = int(totals[index].min())
        places = np.broadcast_to(totals[index] - lowest, chances.shape)
        p_values = spent + np.bincount(places.ravel(), chances.ravel())[::-1].cumsum()[::-1]
        total, floor = int(seen[index].sum()), bar * _z_of(level) * math.hypot(*seen[index])
        p_value = min(1.0, float(p_values[total - lowest]))
        if p_value <= share * level or is_last or total <= floor:
            return Look(p_value, is_proven=p_value <= share * level)
        if index + 1 == len(seen):
            return Look(p_value, is_proven=False, next_runs=schedule[index + 1])
        wins = p_values[places] <= share * level
        spent += chances[wins].sum()
        chances = np.where(wins, 0, chances)
        index += 1


def level_of_first_runs(repeats: int, level: float) -> float:
    """The p-value that one run of every case must reach, for the candidate to have any chance."""
    return NormalDist().cdf(-_EARLY_LOOKS[1][1] * _z_of(level)) if repeats > 1 else level


def _z_of(level: float) -> float:
    return NormalDist().inv_cdf(1 - level)


def _flips(seen: NDArray[np.int_]) -> tuple[NDArray[np.float64], list[NDArray[np.int_]]]:
    """The chance of each outcome if each conversation's sign were a coin toss, and its total gain at each look."""
    added = np.diff(seen, axis=0, prepend=0)
    chances = np.ones([1] * len(seen))
    for steps in added.T[added.any(axis=0)]:
        wider = np.zeros(chances.shape + abs(steps))
        for starts in (np.maximum(steps, 0), np.maximum(-steps, 0)):
            wider[tuple(map(slice, starts, starts + chances.shape))] += chances
        chances = wider / 2
    sums = np.ix_(*(np.arange(-size, size + 1, 2) for size in abs(added).sum(axis=1)))
    return chances, list(accumulate(sums))
