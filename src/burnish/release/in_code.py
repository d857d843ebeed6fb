"""The texts that sub-agents and tools have in code. They apply wherever a version has no section for one."""

from collections.abc import Mapping

from pydantic import Field

from burnish.core.candidate import MAIN, join, split
from burnish.core.records import Stored
from burnish.core.store import Store, load_if_whole, update

_KEY = "prompts/in_code.json"


class InCode(Stored):
    instructions: dict[str, str] = Field(default_factory=dict)


def last_seen(store: Store) -> dict[str, str]:
    return (load_if_whole(store, _KEY, InCode) or InCode()).instructions


def note(store: Store, instructions: Mapping[str, str]) -> None:
    def extended(old: InCode | None) -> InCode:
        return InCode(instructions={**(old or InCode()).instructions, **instructions})

    if instructions:
        update(store, _KEY, InCode, extended, mend=True)


def comparable(store: Store, old: str, new: str) -> tuple[str, str]:
    """Both prompts with the same sections, so that their diff shows what a new section replaces."""
    before, after = split(old), split(new)
    if before.keys() == after.keys():
        return old, new
    seen, names = last_seen(store), [MAIN, *after, *before]

    def completed(parts: dict[str, str]) -> str:
        return join({name: (seen | parts)[name] for name in names if name in seen | parts})

    return completed(before), completed(after)
