"""The one test by which Burnish tells a difference from chance."""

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
