"""Lets a stage continue in another process, after a crash or before its function times out.

The stage runs again from its start. Each agent run and model call that it has already paid for is answered from the
store, so it soon reaches the point where it stopped.
"""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from burnish.core.config import Budget
from burnish.core.errors import BudgetError, OutOfTime
from burnish.core.records import StoredV2, digest
from burnish.core.spending import Ledger, Spending, daily_cap_reached
from burnish.core.store import load_if_whole
from burnish.models.meter import Meter
from burnish.telemetry.cycles import stage

_SECONDS_BETWEEN_UNATTENDED_SAVES = 10
Result = TypeVar("Result")


class Progress(StoredV2):
    results: dict[str, Any]


class CheckpointMeter(Meter):
    """A cycle's meter. It starts from what all of the cycle's steps have spent, and saves what each one pays for."""

    _seconds_between_saves = 0

    def __init__(self, budget: Budget, ledger: Ledger) -> None:
        super().__init__(budget.max_model_calls, budget.max_usd)
        self._ledger = ledger
        self._saved = ledger.total()
        self.model_calls, self.agent_runs, self.usd = self._saved.model_calls, self._saved.agent_runs, self._saved.usd
        self._step = ""
        self._unsaved: dict[str, Any] = {}
        self._running = 0

    @property
    def spent(self) -> Spending:
        return Spending(self.model_calls, self.agent_runs, self.usd)

    @contextmanager
    def step(self, name: str, seconds: float = math.inf) -> Iterator[Self]:
        """After `seconds`, and at least one new result, the step stops with OutOfTime."""
        self._step = name
        self._results: dict[str, Any] = {}
        for key in self._ledger.keys(name):
            if progress := load_if_whole(self._ledger.store, key, Progress):
                self._results |= progress.results
        self._has_earlier_results |= bool(self._results)
        self._asked: Counter[str] = Counter()
        self._advanced = False
        self._idle = asyncio.Event()
        self._saved_at = time.monotonic()
        self._deadline = self._saved_at + seconds
        # One thread, so that saves never overlap. Leaving its block waits for the save in progress.
        self._writer = ThreadPoolExecutor(1, "burnish-checkpoint")
        try:
            with stage(self._ledger.cycle_id, name), self._writer:
                yield self
        finally:
            self._save()

    async def once(self, key: object, kind: type[Result], run: Callable[[], Awaitable[Result]]) -> Result:
        # The gate repeats a case on purpose, so each repeat has a result of its own.
        self._asked[name := digest(key)] += 1
        name = f"{name}.{self._asked[name]}"
        if name in self._results:
            return TypeAdapter(kind).validate_python(self._results[name])
        if self._advanced and time.monotonic() >= self._deadline:
            while self._running:
                await self._idle.wait()
            raise OutOfTime
        self._running += 1
        self._idle.clear()
        try:
            result = await run()
        finally:
            self._running -= 1
            if not self._running:
                self._idle.set()
        self._unsaved[name], self._advanced = to_jsonable_python(result), True
        if time.monotonic() - self._saved_at >= self._seconds_between_saves:
            self._saved_at = time.monotonic()
            # The caller waits, so a crash loses no more results than there are jobs in progress.
            await asyncio.wrap_future(self._writer.submit(self._save_with, name))
        return result

    def _save_with(self, name: str) -> None:
        """Saves, unless an earlier write has already included this result."""
        if name in self._unsaved:
            self._save()

    def _save(self) -> None:
        # The event loop adds results and spends while this writes.
        results, spent = self._unsaved.copy(), self.spent
        if results or spent != self._saved:
            self._record(spent, Progress(results=results))
        self._saved = spent
        for name in results:
            del self._unsaved[name]

    def _record(self, spent: Spending, progress: Progress) -> None:
        self._ledger.add(self._step, spent - self._saved, progress)


class UnattendedMeter(CheckpointMeter):
    """Also counts against the daily cap. It saves in batches, since each save lists the day's spending."""

    _seconds_between_saves = _SECONDS_BETWEEN_UNATTENDED_SAVES

    def __init__(self, budget: Budget, ledger: Ledger) -> None:
        super().__init__(budget, ledger)
        self._budget = budget
        self._today_less_own = Ledger.of_today(ledger.store).total() - self._saved

    def charge(self) -> None:
        if reason := daily_cap_reached(self._today_less_own + self.spent, self._budget):
            raise BudgetError(reason)
        super().charge()

    def _record(self, spent: Spending, progress: Progress) -> None:
        today = Ledger.of_today(self._ledger.store)
        today.add(self._step, spent - self._saved)
        super()._record(spent, progress)
        # Other instances spend at the same time.
        self._today_less_own = today.total() - spent
