"""Spans of time that one query can afford. BigQuery bills a day's partition whole, so they are cut at midnight UTC."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, time, timedelta

DAY = timedelta(days=1)

Fits = Callable[[date, date], bool]
"""Whether a query may read from the first day to the last."""


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def narrowed(since: datetime, until: datetime, fits: Callable[[datetime], bool]) -> datetime:
    """The earliest start that fits: `since` or a later midnight. Returns the last midnight if none fits."""
    starts = [since, *(midnight(since.date() + DAY * n) for n in range(1, (until.date() - since.date()).days + 1))]
    if len(starts) == 1 or fits(since):
        return since
    return starts[bisect_left(starts, True, 1, len(starts) - 1, key=fits)]


def widest_spans(days: Iterable[date], fits: Fits) -> list[tuple[date, date]]:
    """The longest spans of these days that fit, newest first. They may overlap. A day that cannot fit stands alone."""
    ordered = sorted(set(days), reverse=True)
    if len(ordered) < 2 or fits(ordered[-1], ordered[0]):
        return [(ordered[-1], ordered[0])] if ordered else []
    spans, first = [], -1
    for place, last in enumerate(ordered):
        reached, first = first, max(first, place)
        while first + 1 < len(ordered) and fits(ordered[first + 1], last):
            first += 1
        if first > reached:
            spans.append((ordered[first], last))
    return spans


def pieces(days: Iterable[date], fits: Fits) -> list[tuple[date, date]]:
    """Cuts these days into spans that fit and do not overlap."""
    cut: list[tuple[date, date]] = []
    wanted = set(days)
    for first, last in widest_spans(wanted, fits):
        cut.append((first, max(day for day in wanted if day <= last and (not cut or day < cut[-1][0]))))
    return cut
