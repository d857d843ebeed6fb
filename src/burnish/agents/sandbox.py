"""The owner's stand-ins for tools. Each whole conversation gets its own."""

import inspect
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack, asynccontextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from burnish.cases.case import Case
from burnish.core.errors import InputError, describe
from burnish.core.importing import place_of
from burnish.core.records import plain
from burnish.core.session import ToolCall

SNAPSHOT = "snapshot"
"""The entry that is no tool. It returns the sandbox's records."""


class SandboxFailure(InputError):
    """The owner's function raised for one case. That case is unscored, and the rest go on."""


@dataclass(frozen=True)
class StandIns:
    functions: Mapping[str, Callable[..., Any]]

    def __contains__(self, tool: str) -> bool:
        return tool != SNAPSHOT and tool in self.functions

    async def answer(self, call: ToolCall) -> Any:
        """On the event loop's thread, where a database that the sandbox opened belongs."""
        try:
            return plain(await _result(self.functions[call.name](**deepcopy(call.args))))
        except Exception as error:
            return {"error": describe(error)}

    async def snapshot(self) -> dict[str, Any] | None:
        if SNAPSHOT not in self.functions:
            return None
        try:
            records = plain(await _result(self.functions[SNAPSHOT]()))
        except Exception as error:
            raise _failure(error) from error
        if not isinstance(records, dict):
            raise InputError(f"The sandbox's {SNAPSHOT} returned a {type(records).__name__}. It must return a dict.")
        return records


@dataclass(frozen=True)
class Sandbox:
    function: Callable[[Case], Any]
    code: str = ""
    """A digest of its module."""

    @asynccontextmanager
    async def opened(self, case: Case) -> AsyncIterator[StandIns]:
        async with AsyncExitStack() as cleanup:
            try:
                made = await _result(self.function(case.model_copy(deep=True)))
                if isinstance(made, AbstractAsyncContextManager):
                    made = await cleanup.enter_async_context(made)
                elif isinstance(made, AbstractContextManager):
                    made = cleanup.enter_context(made)
            except Exception as error:
                raise _failure(error) from error
            if not isinstance(made, Mapping) or not all(map(callable, made.values())):
                raise InputError(f"The sandbox returned {repr(made)[:80]}. It must return a dict of functions by name.")
            try:
                yield StandIns(made)
            finally:
                try:
                    await cleanup.aclose()
                except Exception as error:
                    raise _failure(error) from error


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """What differs, as a JSON merge patch: a list counts as one value, and what was removed is None."""
    found = {key: None for key in before if key not in after}
    return found | {
        key: changes(old, new) if isinstance(old := before.get(key), dict) and isinstance(new, dict) else new
        for key, new in after.items()
        if key not in before or before[key] != new
    }


async def _result(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _failure(error: Exception) -> SandboxFailure:
    return SandboxFailure(f"The sandbox failed{place_of(error)}: {describe(error)}")
