"""One text for all of an agent's instructions: the main one, and then a marked section for each sub-agent."""

import re
from collections.abc import Mapping

from burnish.core.errors import InputError

MAIN = ""
"""The key of the text before the first marker."""

# Looser than what `marker` writes, so that a slip of the hand does not leave a section inside its neighbour.
_MARKER = re.compile(r"^[ \t]*=+[ \t]*sub[-_ ]?agent[ \t]*:[ \t]*([^\s=]+)[ \t]*=*[ \t\r]*$", re.I | re.M)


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


def with_part(prompt: str, name: str, text: str) -> str:
    return join(split(prompt) | {name: text})


def trimmed(text: str) -> str:
    return text.strip("\r\n")
