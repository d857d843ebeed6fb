"""Sends a hosted model as many calls at once as its quota allows, and retries those that it refuses."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar
from weakref import WeakKeyDictionary

from anyio import CapacityLimiter

from burnish.core.progress import log
from burnish.models.clock import current_clock
from burnish.models.http_errors import asks_to_slow_down, may_pass, retry_after, timed_out

# Quotas are counted by the minute, so one that lets nothing through for longer than this has run out.
PATIENCE_SECONDS = 90
ATTEMPTS = 5
TIMEOUT_SECONDS = 300.0
FIRST_DELAY_SECONDS = 1.0
_LONGEST_DELAY_SECONDS = 15
_LONGEST_RETRY_AFTER_SECONDS = 300
Reply = TypeVar("Reply")


class Throttle:
    """Limits the calls in flight to one model. There is no limit until the first 429.

    A 429 lowers the limit to the calls that are still in flight, since the service took those. The limit then rises by
    one for each round of replies.
    """

    def __init__(self, model: str) -> None:
        self._model = model
        self._slots = CapacityLimiter(math.inf)
        self._turnstile = CapacityLimiter(1)
        self._replies_at_this_limit = 0
        self._refused_since: float | None = None
        self._refusals_alone = 0

    async def take_turn(self) -> None:
        """Staggers a burst of calls, so that the first is sent before the rest are built.

        This speeds up single calls such as verdicts. It slows down agent runs, which need more CPU.
        """
        async with self._turnstile:
            await asyncio.sleep(0)

    async def send(
        self, request: Callable[[], Awaitable[Reply]], client_retries: bool = False, timeout: object = None
    ) -> Reply:
        """Sends the request, with retries. A 429 is retried for as long as the model answers other calls.

        With `client_retries`, the client has already retried other errors, so only a timeout is retried here.
        """
        clock, timed = current_clock(), partial(_within, time_allowed(timeout), request)
        started = clock.seconds
        for failures in range(ATTEMPTS - 1):
            try:
                return await self._within_quota(timed)
            except Exception as error:
                is_worth_a_try = timed_out(error) if client_retries else may_pass(error)
                if not is_worth_a_try or (delay := delay_after(error, failures)) is None:
                    raise
            # The failed try is taken off the run's clock. Otherwise an outage would look like the agent timing out.
            clock.set_back_to(started)
            with clock.stopped():
                await asyncio.sleep(delay)
        return await self._within_quota(timed)

    async def _within_quota(self, request: Callable[[], Awaitable[Reply]]) -> Reply:
        clock, delay = current_clock(), 0.0
        while True:
            with clock.stopped():
                await asyncio.sleep(delay)
                await self._slots.acquire()
            try:
                reply = await request()
            except Exception as error:
                if not asks_to_slow_down(error) or (wait := self._slow_down(error)) is None:
                    raise
                delay = wait
                if self._slots.borrowed_tokens == 1:
                    # Fewer calls cannot help. This one keeps the only slot, so that the others wait with it.
                    self._refusals_alone += 1
                    with clock.stopped():
                        await asyncio.sleep(delay)
                    delay = 0
            else:
                self._speed_up()
                return reply
            finally:
                self._slots.release()

    def _slow_down(self, refusal: Exception) -> float | None:
        """How long the refused call is to wait. None if it should give up."""
        if self._slots.total_tokens == math.inf:
            log.info("  %s is over its quota (429). Slowing down.", self._model)
        others = self._slots.borrowed_tokens - 1
        self._slots.total_tokens = min(self._slots.total_tokens, max(others, 1))
        self._replies_at_this_limit = 0
        now = asyncio.get_running_loop().time()
        if self._refused_since is None:
            self._refused_since = now
        # A call that is still in flight may yet be answered.
        if not others and now - self._refused_since >= PATIENCE_SECONDS:
            return None
        return delay_after(refusal, self._refusals_alone)

    def _speed_up(self) -> None:
        self._refused_since, self._refusals_alone = None, 0
        self._replies_at_this_limit += 1
        if self._replies_at_this_limit >= self._slots.total_tokens:
            self._slots.total_tokens += 1
            self._replies_at_this_limit = 0


def time_allowed(owners_timeout: object) -> float:
    """The seconds allowed for one try: the default, or the owner's timeout if that is longer."""
    return max(TIMEOUT_SECONDS, owners_timeout if isinstance(owners_timeout, int | float) else 0)


def no_answer(seconds: float) -> TimeoutError:
    return TimeoutError(f"It did not answer within {seconds:g} seconds.")


async def _within(seconds: float, request: Callable[[], Awaitable[Reply]]) -> Reply:
    """Applies a deadline to the whole request. A client's own timeout restarts with each byte."""
    try:
        async with asyncio.timeout(seconds) as deadline:
            return await request()
    except TimeoutError as error:
        if deadline.expired():
            raise no_answer(seconds) from error
        raise


def delay_after(error: Exception, failures: int) -> float | None:
    """The seconds to wait before a retry, or None if the service asks for too long a wait."""
    delay = retry_after(error) or _backoff(failures)
    return delay if delay <= _LONGEST_RETRY_AFTER_SECONDS else None


def _backoff(failures: int) -> float:
    """Exponential back-off with jitter, so that calls which failed together do not retry together."""
    return min(FIRST_DELAY_SECONDS * 2.0 ** min(failures, 32), _LONGEST_DELAY_SECONDS) * random.uniform(0.5, 1)


# A quota is shared by the agent, the teacher and the judge, whose clients know nothing of each other.
_THROTTLES: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, Throttle]] = WeakKeyDictionary()


def throttle_of(model: str) -> Throttle:
    throttles = _THROTTLES.setdefault(asyncio.get_running_loop(), {})
    if model not in throttles:
        throttles[model] = Throttle(model)
    return throttles[model]
