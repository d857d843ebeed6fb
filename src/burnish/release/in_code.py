"""The instructions that sub-agents have in code. A version with no section for an agent leaves it that one."""

from collections.abc import Mapping

from pydantic import Field

from burnish.records import Stored, parse
from burnish.runs.sections import MAIN, join, split
from burnish.store import Store, load

_KEY = "prompts/in_code.json"


class InCode(Stored):
    instructions: dict[str, str] = Field(default_factory=dict)


def last_seen(store: Store) -> dict[str, str]:
    return (load(store, _KEY, InCode) or InCode()).instructions


def note(store: Store, instructions: Mapping[str, str]) -> None:
    while instructions:
        data = store.read(_KEY)
        known = parse(InCode, data, store.locate(_KEY)).instructions if data else {}
        merged = InCode(instructions=known | dict(instructions))
        if merged.instructions == known or store.swap(_KEY, data, merged.to_bytes()):
            return


def comparable(store: Store, old: str, new: str) -> tuple[str, str]:
    """Both prompts with the same sections, so that their diff shows what an agent's instruction was before."""
    before, after = split(old), split(new)
    if before.keys() == after.keys():
        return old, new
    seen, names = last_seen(store), [MAIN, *after, *before]

    def completed(parts: dict[str, str]) -> str:
        return join({name: (seen | parts)[name] for name in names if name in seen | parts})

    return completed(before), completed(after)
