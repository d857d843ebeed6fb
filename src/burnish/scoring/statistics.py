"""Rates and their uncertainty."""

import math
from collections.abc import Iterable
from statistics import NormalDist

from burnish.core.records import Record

_Z = NormalDist().inv_cdf(0.975)


class Rate(Record):
    passed: int
    scored: int
    unscored: int
    value: float | None
    """None when nothing was scored."""
    interval: tuple[float, float] | None
    """Wilson, 95%."""


def pass_rate(outcomes: Iterable[bool | None]) -> Rate:
    results = list(outcomes)
    passed, unscored = results.count(True), results.count(None)
    scored = len(results) - unscored
    if not scored:
        return Rate(passed=0, scored=0, unscored=unscored, value=None, interval=None)
    interval = _wilson(passed, scored)
    return Rate(passed=passed, scored=scored, unscored=unscored, value=passed / scored, interval=interval)


def _wilson(passed: int, scored: int) -> tuple[float, float]:
    """The Wilson interval. scipy.stats has it too, but takes a second to import."""
    centre = (passed + _Z**2 / 2) / (scored + _Z**2)
    margin = _Z * math.sqrt(passed * (scored - passed) / scored + _Z**2 / 4) / (scored + _Z**2)
    return round(max(0.0, centre - margin), 4), round(centre + margin, 4)
