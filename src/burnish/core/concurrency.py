"""Running many model-bound jobs at once, and waiting for one from plain code."""

import asyncio
import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

from burnish.core.progress import counting

# Starts are staggered. Jobs in step would all wait for the model, and then all compete for the CPU.
_SECONDS_BETWEEN_STARTS = 0.006
Item = TypeVar("Item")
Result = TypeVar("Result")


async def map_limited(
    job: Callable[[Item], Awaitable[Result]], items: Sequence[Item], limit: int, label: str
) -> list[Result]:
    """Results in the order of `items`. The first exception cancels the other jobs and is raised."""
    results: dict[int, Result] = {}
    waiting = deque(enumerate(items))
    with counting(label, len(items)) as advance:

        async def work() -> None:
            while waiting:
                index, item = waiting.popleft()
                results[index] = await job(item)
                advance()

        async def work_together() -> None:
            async with asyncio.TaskGroup() as group:
                for _ in range(limit):
                    group.create_task(work())
                    await asyncio.sleep(0)
                    if not waiting:
                        break
                    await asyncio.sleep(_SECONDS_BETWEEN_STARTS)

        try:
            # Before Python 3.13 a failed group leaves its task marked as cancelled, which breaks a later Ctrl-C.
            await asyncio.create_task(work_together())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
    return [results[index] for index in range(len(items))]


async def awaited(result: Any) -> Any:
    """The result of a function that may be plain or async."""
    return await result if inspect.isawaitable(result) else result


def wait_for(work: Coroutine[Any, Any, Result]) -> Result:
    """Runs a coroutine to its end, even where an event loop is already running, as in a notebook."""
    if not _in_event_loop():
        return asyncio.run(work)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(copy_context().run, asyncio.run, work).result()


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
