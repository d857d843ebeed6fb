"""Running many model-bound jobs at once."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from burnish.core.progress import counting

# Jobs that start together stay in step: all wait for the model, then all for the CPU. Apart, the two waits overlap.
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

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(limit):
                    group.create_task(work())
                    await asyncio.sleep(0)
                    if not waiting:
                        break
                    await asyncio.sleep(_SECONDS_BETWEEN_STARTS)
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
    return [results[index] for index in range(len(items))]
