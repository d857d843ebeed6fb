"""A prompt's `{variables}`. Evaluation and serving share this one renderer."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from google.adk.agents.readonly_context import ReadonlyContext

# What ADK reads as a variable. Anything else in braces, such as JSON, is plain text.
_VARIABLE = re.compile(r"(?<![${\\])\{+\s*((?:(?:app|user|temp):)?[^\W\d]\w*|artifact\.[^{}?]+)(\??)\s*\}+")


def variables(prompt: str) -> set[str]:
    """Variable names. An optional one keeps its question mark."""
    return {name + optional for name, optional in _VARIABLE.findall(prompt)}


def fill(prompt: str, state: Mapping[str, object]) -> str:
    """Fills variables as ADK does, except that one with no value stays as written and the run goes on."""

    def value(match: re.Match[str]) -> str:
        name, optional = match.groups()
        if name not in state:
            return "" if optional else match.group()
        return "" if state[name] is None else str(state[name])

    return _VARIABLE.sub(value, prompt)


async def render(prompt: str, context: "ReadonlyContext") -> str:
    """`fill`, from an ADK session's state and artifacts."""
    from google.adk.utils.instructions_utils import inject_session_state

    values = dict(context.state)
    for name in {name for name, _ in _VARIABLE.findall(prompt) if name.startswith("artifact.")}:
        values.pop(name, None)
        with suppress(KeyError):
            values[name] = await inject_session_state(f"{{{name}}}", context)
    return fill(prompt, values)
