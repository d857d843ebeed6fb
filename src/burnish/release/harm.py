"""Evidence that bad events are more common in a canary than in its control, valid however often it is looked at.

Sessions are taken in small blocks. Given a block's number of bad events, chance alone spreads them over the two arms
hypergeometrically, whatever the base rate and however it drifts. Each bet is the likelihood ratio of a worse canary to
that. If the canary is no worse, the bets' mean wealth is a supermartingale, so by Ville's inequality it ever reaches
1/alpha with probability alpha at most.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

# From a slight harm to a collapse.
_ODDS_RATIOS = (1.5, 2, 3, 5, 10, 30)
_CERTAIN = 1e12


class Counts(NamedTuple):
    canary_bad: int
    canary: int
    control_bad: int
    control: int


def peak_wealth(blocks: Iterable[Counts]) -> float:
    """The most that a stake of 1 has been worth, after any block."""
    logs, peak = [0.0] * len(_ODDS_RATIOS), 1.0
    for block in blocks:
        logs = [so_far + gain for so_far, gain in zip(logs, _log_gains(block), strict=True)]
        if max(logs) > math.log(_CERTAIN):
            return _CERTAIN
        peak = max(peak, sum(map(math.exp, logs)) / len(logs))
    return peak


def fisher_p(counts: Counts) -> float:
    """One-sided, for a single look: the chance of at least this many of the bad events falling on the canary."""
    return sum(math.exp(chance) for bad, chance in _log_chances(counts).items() if bad >= counts.canary_bad)


@lru_cache(maxsize=4096)
def _log_gains(block: Counts) -> tuple[float, ...]:
    chances = _log_chances(block).items()
    return tuple(
        -_log_sum([chance + (bad - block.canary_bad) * math.log(ratio) for bad, chance in chances])
        for ratio in _ODDS_RATIOS
    )


def _log_chances(counts: Counts) -> dict[int, float]:
    """For each number of bad events that the canary could have had, if the arms are alike."""
    total = counts.canary_bad + counts.control_bad
    every_way = _log_choose(counts.canary + counts.control, total)
    return {
        bad: _log_choose(counts.canary, bad) + _log_choose(counts.control, total - bad) - every_way
        for bad in range(max(0, total - counts.control), min(total, counts.canary) + 1)
    }


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _log_sum(logs: Sequence[float]) -> float:
    largest = max(logs)
    return largest + math.log(sum(math.exp(each - largest) for each in logs))
