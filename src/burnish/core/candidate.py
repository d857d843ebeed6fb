"""A candidate, and the text that it is stored as: the main instruction, then sections for sub-agents and tools."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from burnish.core.errors import InputError

MAIN = ""
"""The key of the text before the first marker."""

_TOOL = "tool:"

# Looser than what `marker` writes, so that a mistyped marker still starts a section.
_AGENTS_MARKER = r"(?i:^[ \t]*=+[ \t]*sub[-_ ]?agent[ \t]*:[ \t]*([^\s=]+)[ \t]*=*[ \t\r]*$)"
# Exact, because prompts have headings of their own such as `== Tool: search ==`.
_TOOLS_MARKER = r"^[ \t]*=== tool: ([^\s=]+) ===[ \t\r]*$"
_MARKER = re.compile(f"{_AGENTS_MARKER}|{_TOOLS_MARKER}", re.M)
_ONLY_AGENTS_MARKER = re.compile(f"{_AGENTS_MARKER}|((?!))", re.M)
_LIKE_A_TOOLS_MARKER = re.compile(r"^[ \t]*=+[ \t]*tool[ \t]*:[ \t]*[^\s=]+[ \t]*=*[ \t\r]*$", re.I | re.M)


@dataclass(frozen=True)
class Candidate:
    """The named texts and the model that an agent is built from. The live prompt is one too."""

    texts: Mapping[str, str]
    """Instructions by agent name, and tool descriptions by `tool_key`. Any other text stays as the code has it."""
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


def tool_key(name: str) -> str:
    return _TOOL + name


def tool_name(key: str) -> str | None:
    """The tool's name in a key, or None if the key is an agent's."""
    return key.removeprefix(_TOOL) if key.startswith(_TOOL) else None


def instructions_in(parts: Mapping[str, str]) -> dict[str, str]:
    return {key: text for key, text in parts.items() if tool_name(key) is None}


def descriptions_in(parts: Mapping[str, str]) -> dict[str, str]:
    """The tools' descriptions, by tool name."""
    return {name: text for key, text in parts.items() if (name := tool_name(key))}


def describes_tools(prompt: str) -> bool:
    return re.search(_TOOLS_MARKER, prompt, re.M) is not None


def without_descriptions(prompt: str) -> str:
    return join(instructions_in(split(prompt))) if describes_tools(prompt) else prompt


def marker(key: str) -> str:
    return f"=== tool: {name} ===" if (name := tool_name(key)) else f"=== sub-agent: {key} ==="


def title(key: str) -> str:
    """How messages to the user name a part."""
    if name := tool_name(key):
        return f"description of the tool {name!r}"
    return f"instruction of {key!r}" if key else "main instruction"


def has_marker(text: str) -> bool:
    return _MARKER.search(text) is not None


def near_markers(text: str) -> list[str]:
    """Lines that look like a tool's marker but are not spelt exactly, and so are plain text."""
    return [line.strip() for line in _LIKE_A_TOOLS_MARKER.findall(text) if not has_marker(line)]


def split(prompt: str, origin: object = "The prompt", with_tools: bool = True) -> dict[str, str]:
    """Splits a prompt into texts by key, dropping blank lines around markers. With no marker, the text is unchanged."""
    main, *rest = (_MARKER if with_tools else _ONLY_AGENTS_MARKER).split(prompt)
    if not rest:
        return {MAIN: prompt}
    parts = {MAIN: trimmed(main)}
    for agent, tool, text in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        if (key := agent or tool_key(tool)) in parts:
            raise InputError(f"{origin} has two sections for the {'sub-agent' if agent else 'tool'} {agent or tool!r}.")
        parts[key] = trimmed(text)
    return parts


def join(parts: Mapping[str, str]) -> str:
    for name, text in parts.items():
        if found := _MARKER.search(text):
            line = found[0].strip()
            raise InputError(f"The {title(name)} has a line that Burnish would read as a section's marker: {line}")
    main = parts.get(MAIN, "")
    sections = [f"{marker(name)}\n{trimmed(text)}".rstrip("\n") for name, text in parts.items() if name != MAIN]
    return "\n\n".join(filter(None, [trimmed(main), *sections])) + "\n" if sections else main


def trimmed(text: str) -> str:
    return text.strip("\r\n")
