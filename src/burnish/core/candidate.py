"""A candidate, and the text that it is stored as: the main instruction, then a marked section for each sub-agent."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from burnish.core.errors import InputError

MAIN = ""
"""The key of the text before the first marker."""

# Looser than what `marker` writes, so that a slip of the hand does not leave a section inside its neighbour.
_MARKER = re.compile(r"^[ \t]*=+[ \t]*sub[-_ ]?agent[ \t]*:[ \t]*([^\s=]+)[ \t]*=*[ \t\r]*$", re.I | re.M)


@dataclass(frozen=True)
class Candidate:
    """What an agent is built from."""

    texts: Mapping[str, str]
    """Each agent's instruction, by its name. An agent with none here keeps the one in its code."""
    model: str | None = None
    """None for the model that the agent's code names."""

    @classmethod
    def of(cls, prompt: str, model: str | None = None) -> "Candidate":
        return cls(split(prompt), model)

    @property
    def prompt(self) -> str:
        return join(self.texts)

    def with_texts(self, texts: Mapping[str, str]) -> "Candidate":
        return replace(self, texts={**self.texts, **texts})


def marker(name: str) -> str:
    return f"=== sub-agent: {name} ==="


def has_marker(text: str) -> bool:
    return _MARKER.search(text) is not None


def split(prompt: str, origin: object = "The prompt") -> dict[str, str]:
    """By agent. A prompt with no marker is the main text, exactly. Blank lines around a marker belong to nobody."""
    main, *rest = _MARKER.split(prompt)
    if not rest:
        return {MAIN: prompt}
    parts = {MAIN: trimmed(main)}
    for name, text in zip(rest[::2], rest[1::2], strict=True):
        if name in parts:
            raise InputError(f"{origin} has two sections for the sub-agent {name!r}.")
        parts[name] = trimmed(text)
    return parts


def join(parts: Mapping[str, str]) -> str:
    for name, text in parts.items():
        if found := _MARKER.search(text):
            whose = f"The instruction of {name!r}" if name else "The main instruction"
            raise InputError(f"{whose} has a line that Burnish would read as a section's marker: {found[0].strip()}")
    main = parts.get(MAIN, "")
    sections = [f"{marker(name)}\n{trimmed(text)}".rstrip("\n") for name, text in parts.items() if name != MAIN]
    return "\n\n".join(filter(None, [trimmed(main), *sections])) + "\n" if sections else main


def trimmed(text: str) -> str:
    return text.strip("\r\n")
