"""Contains the owner's code. If it exits or hangs, its run fails, and the process is not ended or held up."""

import asyncio
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue
from typing import Any

from burnish.core.errors import InputError
from burnish.core.importing import place_of

_SECONDS_TO_FINISH = 5
_THREADS: ContextVar["_Threads"] = ContextVar("burnish_threads")


class _Blocked(BaseException):
    """Interrupts code that blocks the event loop. It is no Exception, because a tool might catch that and retry."""


class _Threads(ThreadPoolExecutor):
    """A pool of daemon threads, so that a hung tool cannot delay exit. asyncio requires this base class."""

    def __init__(self) -> None:
        super().__init__()
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._unfinished: set[Future[Any]] = set()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        self._jobs.put((future, partial(function, *args, **kwargs)))
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, name="burnish-worker", daemon=True).start()
        return future

    def shutdown(self, wait: bool = True, **_: Any) -> None:
        self._jobs.put(None)
        futures.wait(self._unfinished.copy(), _SECONDS_TO_FINISH if wait else 0)

    def _work(self) -> None:
        for future, job in iter(self._jobs.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except StopIteration:
                    # Python 3.11 hangs when a thread raises StopIteration, as a tool's `next()` may.
                    future.set_exception(RuntimeError("It raised StopIteration"))
                except BaseException as error:
                    future.set_exception(error)
            self._idle.release()
        self._jobs.put(None)


def tool_threads() -> ThreadPoolExecutor:
    """The threads for synchronous tools. Call this only inside `contained`."""
    return _THREADS.get()


@contextmanager
def contained(seconds: float) -> Iterator[None]:
    """Surrounds all use of an agent. Code that blocks the event loop for `seconds` is interrupted."""
    loop = asyncio.get_running_loop()
    if not isinstance(tasks := loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(tasks := _TaskFactory())
        # An async tool may hang in `asyncio.to_thread`.
        loop.set_default_executor(tasks.threads)
    token, done = _THREADS.set(tasks.threads), threading.Event()
    if threading.current_thread() is threading.main_thread() and hasattr(signal, "pthread_kill"):
        # SIGVTALRM, because tools use SIGALRM for their own timeouts.
        signal.signal(signal.SIGVTALRM, _interrupt)
        threading.Thread(target=_watch, args=[loop, seconds, done], name="burnish-watchdog", daemon=True).start()
    try:
        with exits_as_errors():
            yield
    finally:
        done.set()
        _THREADS.reset(token)


@contextmanager
def exits_as_errors() -> Iterator[None]:
    try:
        yield
    except SystemExit as error:
        raise InputError(f"The agent's code called sys.exit({error.code!r}){place_of(error)}.") from error
    except _Blocked as error:
        raise InputError(f"The agent's code timed out{place_of(error)}, and held up every run.") from error


class _TaskFactory:
    """Turns SystemExit into an error in each new task. Tools run in tasks, where it would stop the event loop."""

    def __init__(self) -> None:
        self.threads = _Threads()

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, /, **options: Any) -> asyncio.Task[Any]:
        if _THREADS.get(None) is None:
            return asyncio.Task(work, loop=loop, **options)
        task = asyncio.Task(_without_exit(work), loop=loop, **options)
        # The coroutine is closed here, because a task that is cancelled at once never awaits it.
        task.add_done_callback(lambda _: work.close())
        return task


async def _without_exit(work: Coroutine[Any, Any, Any]) -> Any:
    with exits_as_errors():
        return await work


def _watch(loop: asyncio.AbstractEventLoop, seconds: float, done: threading.Event) -> None:
    while not done.wait(1):
        is_free = threading.Event()
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(is_free.set)
        if not is_free.wait(seconds) and not done.is_set():
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGVTALRM)


def _interrupt(*_: object) -> None:
    # Only a running task is interrupted. The signal can also arrive between tasks, after a suspend.
    with suppress(RuntimeError):
        if asyncio.current_task() and _THREADS.get(None):
            raise _Blocked
