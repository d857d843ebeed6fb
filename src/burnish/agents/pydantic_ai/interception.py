"""Puts every Pydantic AI agent that starts during a run under that run's guard.

A tool may call any agent that it can import, and Pydantic AI has no hook for that. So `Agent.iter`, through which
every run starts, is wrapped. Outside `intercepting` it behaves as before.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from pydantic_ai import Agent

Amend = Callable[[Agent[Any, Any], dict[str, Any]], tuple[Agent[Any, Any], dict[str, Any]]]
"""Takes a run's agent and keyword arguments, and returns the ones to use instead."""

_AMEND: ContextVar[Amend | None] = ContextVar("burnish_amend", default=None)


@contextmanager
def intercepting(amend: Amend) -> Iterator[None]:
    _install()
    token = _AMEND.set(amend)
    try:
        yield
    finally:
        _AMEND.reset(token)


@cache
def _install() -> None:
    original: Any = Agent.iter

    @wraps(original)
    def amended(agent: Agent[Any, Any], *arguments: Any, **options: Any) -> Any:
        if amend := _AMEND.get():
            agent, options = amend(agent, options)
        return original(agent, *arguments, **options)

    Agent.iter = amended  # type: ignore[method-assign, assignment]
