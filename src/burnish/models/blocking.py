"""Gives a call through a blocking client the same retries and deadline as a throttled call."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

from burnish.models.http_errors import asks_to_slow_down, may_pass
from burnish.models.throttle import Reply, delay_after, no_answer


def send_blocking(request: Callable[[], Reply], attempts: int, seconds: float) -> Reply:
    for failures in range(attempts - 1):
        try:
            return _within(seconds, request)
        except Exception as error:
            if not (may_pass(error) or asks_to_slow_down(error)) or (delay := delay_after(error, failures)) is None:
                raise
        time.sleep(delay)
    return _within(seconds, request)


def _within(seconds: float, request: Callable[[], Reply]) -> Reply:
    """Applies a deadline, since a client's timeout restarts with each byte. A daemon thread cannot delay exit."""
    reply: Future[Reply] = Future()

    def run() -> None:
        try:
            reply.set_result(request())
        except Exception as error:
            reply.set_exception(error)

    threading.Thread(target=run, name="burnish-call", daemon=True).start()
    if not wait([reply], seconds).done:
        raise no_answer(seconds)
    return reply.result()
