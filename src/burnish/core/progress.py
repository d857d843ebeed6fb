"""Progress on standard error, with the time left: a bar on a terminal, plain lines elsewhere."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import Protocol, TypeVar

from rich.console import Console

log = logging.getLogger("burnish")
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

_SECONDS_TO_ESTIMATE = 4
_SECONDS_BETWEEN_LINES = 30
_WARM_UP_SECONDS = 1
Item = TypeVar("Item")


class Advance(Protocol):
    def __call__(self, count: int = 1) -> None:
        """Says that this many more items are finished."""


class _Pace:
    """Estimates the time left. Rich's estimate looks back only 30 seconds, and one local run can take longer."""

    def __init__(self, total: int) -> None:
        self.done, self._total = 0, total
        self._began = monotonic()
        self._base: tuple[float, int] | None = None

    def advance(self, count: int) -> None:
        self.done += count
        # Timing starts after a warm-up: saved results come at once, and the first real item is slowed by loading.
        if self._base is None and monotonic() - self._began >= _WARM_UP_SECONDS:
            self._base = (monotonic(), self.done)

    @property
    def time_left(self) -> str:
        since, before = self._base or (monotonic(), self.done)
        if (seconds := monotonic() - since) < _SECONDS_TO_ESTIMATE or not before < self.done < self._total:
            return ""
        return f"about {_duration(seconds / (self.done - before) * (self._total - self.done))} left"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


@contextmanager
def counting(label: str, total: int) -> Iterator[Advance]:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    pace = _Pace(total)
    # A program that calls Burnish and has not asked for its log gets no bar either.
    if stderr.is_terminal and log.isEnabledFor(logging.INFO):
        name, time_left = TextColumn("  {task.description}", markup=False), TextColumn("{task.fields[time_left]}")
        with Progress(name, BarColumn(), MofNCompleteColumn(), time_left, console=stderr, transient=True) as bar:
            task = bar.add_task(label, total=total, time_left="")

            def draw(count: int = 1) -> None:
                pace.advance(count)
                bar.update(task, completed=pace.done, time_left=pace.time_left)

            yield draw
        return
    next_line = monotonic()

    def write(count: int = 1) -> None:
        nonlocal next_line
        pace.advance(count)
        if monotonic() >= next_line and pace.time_left:
            next_line = monotonic() + _SECONDS_BETWEEN_LINES
            log.info("  %s: %d of %d, %s", label, pace.done, total, pace.time_left)

    yield write


def track(items: Sequence[Item], label: str) -> Iterator[Item]:
    with counting(label, len(items)) as advance:
        for item in items:
            yield item
            advance()
