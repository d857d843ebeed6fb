"""The tests by which Burnish tells a difference from chance."""

import math
from collections import defaultdict
from collections.abc import Sequence


def sign_flip_p(differences: Sequence[int]) -> float:
    """The exact chance of a sum this high if the sign of each difference were a coin toss."""
    ways = {0: 1}
    sizes = [abs(difference) for difference in differences if difference]
    for size in sizes:
        following: dict[int, int] = defaultdict(int)
        for total, count in ways.items():
            following[total + size] += count
            following[total - size] += count
        ways = following
    observed = sum(differences)
    return sum(count for total, count in ways.items() if total >= observed) / (1 << len(sizes))


def net_gain_p(differences: Sequence[int]) -> float:
    """The most that the chance of a sum this high can be, for pairs of single runs under two equal prompts.

    A pair differs most often when a case passes half of its runs. So four gains in four pairs have a chance of 1 in
    256 at most, where the sign test says 1 in 16. It holds only for runs that were not picked for how they went.
    """
    pairs, observed = len(differences), sum(differences)
    if observed <= 0:
        return 1
    return sum(math.comb(2 * pairs, heads) for heads in range(pairs + observed, 2 * pairs + 1)) / (1 << 2 * pairs)
