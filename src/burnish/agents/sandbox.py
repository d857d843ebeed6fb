"""The owner's stand-ins for tools. Each whole conversation gets its own."""

import json
from collections import ChainMap
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack, asynccontextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from burnish.cases.case import Case
from burnish.core.concurrency import awaited
from burnish.core.errors import InputError, describe
from burnish.core.importing import place_of
from burnish.core.records import canonical_json, plain
from burnish.core.session import ToolCall
from burnish.privacy import Redactor, placeholders, restored

SNAPSHOT = "snapshot"
"""The name of the sandbox's one function that is not a tool. It returns the sandbox's records."""


class SandboxFailure(InputError):
    """The owner's function raised for one case. That case is unscored, and the rest go on."""


@dataclass(frozen=True)
class Disguise:
    """Translates between a redacted conversation's placeholders and the real values in the sandbox."""

    redactor: Redactor
    records: Mapping[str, Any] | None
    hides_results: bool
    """Whether results are redacted too, so that the agent sees the same placeholders as the simulated user."""
    _returned: dict[str, str] = field(default_factory=dict)

    def real(self, args: dict[str, Any]) -> Any:
        if not placeholders(args):
            return args
        return restored(args, ChainMap(self._returned, self._in_the_records))

    @cached_property
    def _in_the_records(self) -> dict[str, str]:
        return _originals(self.redactor, canonical_json(self.records))

    def shown(self, result: Any) -> Any:
        if not self.hides_results:
            return result
        self._returned.update(self.redactor.originals(result))
        return self.redactor.value(result)


@lru_cache(maxsize=4)
def _originals(redactor: Redactor, records: str) -> dict[str, str]:
    """Maps placeholders to real values. It is cached, because most runs start from the same large records."""
    return redactor.originals(json.loads(records))


@dataclass(frozen=True)
class StandIns:
    functions: Mapping[str, Callable[..., Any]]
    disguise: Disguise | None = None

    def __contains__(self, tool: str) -> bool:
        return tool != SNAPSHOT and tool in self.functions

    async def answer(self, call: ToolCall) -> Any:
        """Calls the stand-in on the event loop's thread, which is where the sandbox opened any database."""
        args = self.disguise.real(call.args) if self.disguise else call.args
        try:
            result = plain(await awaited(self.functions[call.name](**deepcopy(args))))
        except Exception as error:
            result = {"error": describe(error)}
        return self.disguise.shown(result) if self.disguise else result

    async def snapshot(self) -> dict[str, Any] | None:
        if SNAPSHOT not in self.functions:
            return None
        try:
            records = plain(await awaited(self.functions[SNAPSHOT]()))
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
                made = await awaited(self.function(case.model_copy(deep=True)))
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
        # NaN differs from itself.
        if key not in before or (before[key] != new and canonical_json(before[key]) != canonical_json(new))
    }


def _failure(error: Exception) -> SandboxFailure:
    return SandboxFailure(f"The sandbox failed{place_of(error)}: {describe(error)}")
