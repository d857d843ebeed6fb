"""A prompt's `{variables}`. Evaluation and serving share this one renderer."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from google.adk.agents.readonly_context import ReadonlyContext

# What ADK reads as a variable. Anything else in braces, such as JSON, is plain text.
_VARIABLE = re.compile(r"(?<![${\\])\{+\s*((?:(?:app|user|temp):)?[^\W\d]\w*|artifact\.[^{}?]+)(\??)\s*\}+")
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])[ \t]+|(?<=。)")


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


def match(prompt: str, filled: str) -> dict[str, str] | None:
    """Recovers the values that `fill` put in, or None for another prompt. A framework may add text at either end."""
    (first, *fixed), found = _parts(prompt)
    values: dict[str, str] = {}
    filled = filled.strip()
    # An empty value at either end leaves white space there, which a log may not keep.
    if found and not first and (inner := fixed[0].strip()) and filled.startswith(inner):
        filled = fixed[0].partition(inner)[0] + filled
    if found and not fixed[-1] and (inner := (last := [first, *fixed][-2]).strip()) and filled.endswith(inner):
        filled += last.rpartition(inner)[2]
    if (start := filled.find(first)) < 0:
        return None
    start += len(first)
    for number, (variable, following) in enumerate(zip(found, fixed, strict=True), 1):
        is_last = number == len(found) and filled.endswith(following, start)
        if (end := len(filled) - len(following) if is_last else filled.find(following, start)) < 0:
            return None
        # A variable that is unfilled in the log too was plain text.
        if filled[start:end] != variable[0] or variable[2]:
            values.setdefault(variable[1], filled[start:end])
        start = end + len(following)
    return values


def is_filled_from(prompt: str, text: str) -> bool:
    return (values := match(prompt, text)) is not None and fill(prompt, values).strip() == text.strip()


def values_in(filled: str, prompts: Iterable[str]) -> dict[str, str]:
    """The variables' values, in a text that was filled from one of these prompts or from an edit of one."""
    prompts = list(prompts)
    if whole := [values for prompt in prompts if (values := match(prompt, filled)) is not None]:
        # The shortest values are right: with the wrong version, a value swallows the sentences beside it.
        return min(whole, key=lambda values: sum(map(len, values.values())))
    found: dict[str, str] = {}
    for sentence in (sentence for prompt in prompts for sentence in _labelled_sentences(prompt)):
        if (start := filled.find(_parts(sentence)[0][0])) >= 0:
            line = filled[start:].partition("\n")[0]
            alone = match(sentence, _SENTENCE_END.split(line, maxsplit=1)[0])
            found = (alone or match(sentence, line) or {}) | found
    return found


@lru_cache(maxsize=256)
def _parts(prompt: str) -> tuple[list[str], list[re.Match[str]]]:
    """The fixed texts, and the variables between them."""
    return _VARIABLE.split(prompt.strip())[::3], list(_VARIABLE.finditer(prompt.strip()))


@lru_cache(maxsize=256)
def _labelled_sentences(prompt: str) -> list[str]:
    """The sentences that have a variable, and fixed words before it to search for."""
    return [each for each in _SENTENCE_END.split(prompt) if variables(each) and re.search(r"\w", _parts(each)[0][0])]


async def render(prompt: str, context: "ReadonlyContext") -> str:
    """Fills variables from an ADK session's state and artifacts."""
    from google.adk.utils.instructions_utils import inject_session_state

    values = dict(context.state)
    for name in {name for name, _ in _VARIABLE.findall(prompt) if name.startswith("artifact.")}:
        values.pop(name, None)
        with suppress(KeyError):
            values[name] = await inject_session_state(f"{{{name}}}", context)
    return fill(prompt, values)
