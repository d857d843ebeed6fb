"""Whether a new model passes less than a margin fewer conversations than the present one."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist, fmean

from burnish.gate.decision import POWER, Comparison, conversations


def changes(comparisons: Sequence[Comparison]) -> list[float]:
    """For each conversation, how much likelier all of its steps are to pass."""
    return [
        math.prod(step.after / len(step.scored) for step in steps)
        - math.prod(step.before / len(step.scored) for step in steps)
        for steps in conversations(comparisons)
    ]


def z_within(margin: float, seen: Sequence[float]) -> float:
    """A score test. Its variance is that of a model just the margin worse, whose unseen losses are whole cases.

    So a few cases on which two models agree prove nothing, though they have no variance of their own.
    """
    return _z(margin, len(seen), sum(seen), sum(each**2 for each in seen))


def p_within(margin: float, seen: Sequence[float]) -> float:
    return NormalDist().cdf(-z_within(margin, seen))


def more_cases_needed(margin: float, seen: Sequence[float], cases: int, level_with: Callable[[int], float]) -> int:
    """How many more than `cases` give an equally good model, as noisy as this one, an 80% chance of passing."""
    noise, quantile = fmean(each**2 for each in seen) if seen else 0, NormalDist().inv_cdf
    more = 1
    while True:
        squares = (cases + more) * noise
        if _z(margin, cases + more, -quantile(POWER) * math.sqrt(squares), squares) >= quantile(1 - level_with(more)):
            return more
        more += 1 + more // 50


def _z(margin: float, count: int, total: float, squares: float) -> float:
    room = total + count * margin
    variance = squares + max(room, 0) - count * margin**2
    # Half a case for continuity, less what the skew of a rare loss makes up for.
    correction = 0.22 + 0.6 * margin
    return (room - correction) / math.sqrt(max(variance, correction**2))
