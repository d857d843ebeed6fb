"""Times a run without its waits for a model's quota or outage, which must not count against the agent."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

_CURRENT: ContextVar["RunClock"] = ContextVar("burnish_clock")


class RunClock:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._started = self._loop.time()
        self._waits = 0
        self._waiting_since = 0.0

    @property
    def seconds(self) -> float:
        return (self._waiting_since if self._waits else self._loop.time()) - self._started

    @asynccontextmanager
    async def limited_to(self, seconds: float) -> AsyncIterator[None]:
        """Times the code inside, and raises TimeoutError once this clock has passed `seconds`."""
        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer
            if (left := seconds - self.seconds) > 0:
                timer = self._loop.call_later(left, check)
            else:
                timeout.reschedule(self._loop.time())

        token = _CURRENT.set(self)
        timer = self._loop.call_later(seconds, check)
        try:
            async with asyncio.timeout(None) as timeout:
                yield
        finally:
            timer.cancel()
            _CURRENT.reset(token)

    def set_back_to(self, seconds: float) -> None:
        self._started += max(self.seconds - seconds, 0)

    @contextmanager
    def stopped(self) -> Iterator[None]:
        # Agents that run in parallel can wait at the same time.
        if not self._waits:
            self._waiting_since = self._loop.time()
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1
            if not self._waits:
                self._started += self._loop.time() - self._waiting_since


def current_clock() -> RunClock:
    """The current run's clock. Outside a run, it is a throwaway one."""
    return _CURRENT.get(None) or RunClock()
