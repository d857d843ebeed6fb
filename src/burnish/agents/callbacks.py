"""Which of the owner's callbacks and plugins run in evaluation. Each must be named as safe, or as skipped."""

import difflib
import inspect
from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from burnish.core.errors import InputError


@dataclass(frozen=True)
class Callback:
    names: tuple[str, ...]
    """The names that the config may use for it, plainest first. A name that other code shares does not count."""
    place: str
    code: Hashable

    @classmethod
    def of_function(cls, function: Any, agent: str, field: str, position: int | None = None) -> "Callback":
        """`position` is its place in the agent's `field`, if that holds several."""
        place = f"{agent}.{field}" if position is None else f"{agent}.{field}[{position}]"
        inner = _unwrapped(function)
        named = inner if inspect.isroutine(inner) else type(inner)
        name, qualified = named.__name__, named.__qualname__.rpartition("<locals>.")[2]
        names = (place, name) if name == "<lambda>" else (name, qualified, f"{agent}.{name}", place)
        # Wrapped functions count towards its identity, because a decorator gives many functions the same code.
        held = [*function.args, *function.keywords.values()] if isinstance(function, partial) else []
        for cell in getattr(inner, "__closure__", None) or ():
            with suppress(ValueError):
                held.append(cell.cell_contents)
        return cls(names, place, tuple(_code(each) for each in (inner, *filter(inspect.isroutine, held))))


Keeps = Callable[[Callback], bool]


def kept_functions(functions: Sequence[Any], agent: str, field: str, keeps: Keeps, inside: str = "") -> list[Any]:
    """`inside` is the attribute that holds the function, if each is wrapped."""
    return [
        each
        for position, each in enumerate(functions)
        if keeps(
            Callback.of_function(
                getattr(each, inside) if inside else each, agent, field, position if len(functions) > 1 else None
            )
        )
    ]


def listed(sift: Callable[[Keeps], object]) -> list[Callback]:
    """Lists the callbacks that `sift` visits, and removes none."""
    found: dict[Callback, bool] = {}
    sift(lambda callback: found.setdefault(callback, True))
    return list(found)


def by_name(callbacks: Sequence[Callback]) -> dict[str, list[Callback]]:
    """Groups callbacks under the plainest name that no other code shares."""
    found: dict[str, list[Callback]] = {}
    for callback in callbacks:
        found.setdefault(next(iter(_own_names(callback, callbacks)), callback.place), []).append(callback)
    return found


@dataclass(frozen=True)
class Consent:
    safe: Collection[str] = ()
    skipped: Collection[str] = ()

    def allows(self, callback: Callback, callbacks: Sequence[Callback]) -> bool | None:
        """True if it is safe, False if it is skipped, None if undeclared. `callbacks` are all of the agent's."""
        is_safe = any(name in self.safe for name in _own_names(callback, callbacks))
        is_skipped = any(name in self.skipped for name in callback.names)
        if is_safe and is_skipped:
            raise InputError(f"{callback.names[0]!r} is in both safe_callbacks and skip_callbacks. Take it out of one.")
        return is_safe if is_safe or is_skipped else None

    def keeps(self, callbacks: Sequence[Callback]) -> Keeps:
        """Refuses the agent unless each of its callbacks is declared."""
        allowed = {each: self.allows(each, callbacks) for each in callbacks}
        if undeclared := {name: each for name, each in by_name(callbacks).items() if None in map(allowed.get, each)}:
            raise InputError(self._refusal(undeclared, callbacks))
        return lambda callback: bool(allowed[callback])

    def _refusal(self, undeclared: dict[str, list[Callback]], callbacks: Sequence[Callback]) -> str:
        shown = ", ".join(
            repr(name) if name == each[0].place else f"{name!r} ({each[0].place})" for name, each in undeclared.items()
        )
        known = {name for callback in callbacks for name in callback.names}
        hints = [
            f" The config has {entry!r}; did you mean {nearest[0]!r}?"
            for entry in (*self.safe, *self.skipped)
            if entry not in known and (nearest := difflib.get_close_matches(entry, undeclared, n=1))
        ]
        shared = {name for each in undeclared.values() for name in each[0].names if name in self.safe}
        hints += [f" {name!r} is the name of several, so it declares none." for name in sorted(shared)]
        return (
            f"The agent has callbacks or plugins that the config does not name: {shown}. Put each in safe_callbacks "
            f"if it changes nothing outside the run, or else in skip_callbacks.{''.join(hints)}"
        )


def _own_names(callback: Callback, callbacks: Sequence[Callback]) -> list[str]:
    """The callback's names that no other code shares, so that a safe name cannot come to cover a new function."""
    taken = {name for other in callbacks if other.code != callback.code for name in other.names}
    return [name for name in callback.names if name not in taken]


def _unwrapped(function: Any) -> Any:
    function = inspect.unwrap(function)
    return _unwrapped(function.func) if isinstance(function, partial) else function


def _code(function: Any) -> Any:
    return getattr(inspect.unwrap(function), "__code__", type(function))
