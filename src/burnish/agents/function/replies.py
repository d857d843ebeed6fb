"""Reading a model's reply by the names of its fields, whichever library's object it is."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, is_dataclass
from typing import Any

from pydantic import BaseModel

from burnish.core.session import stop_reason

_DEEPEST = 8
_USAGE = ("usage", "usage_metadata")
# Pairs of input fields and output fields, each to be summed: OpenAI's chat, most other clients, and Gemini.
_COUNTS = (
    (["prompt_tokens"], ["completion_tokens"]),
    (["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"], ["output_tokens"]),
    (["prompt_token_count"], ["candidates_token_count", "thoughts_token_count"]),
)
_ARGUMENTS = ("arguments", "args", "input")
_ENDINGS = ("finish_reason", "stop_reason")


@dataclass
class ModelReply:
    tokens: tuple[int, int] | None = None
    stopped: str | None = None
    calls: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    """The tool calls, without the duplicates that a library may keep and without those with broken arguments."""

    @classmethod
    def of(cls, response: object) -> "ModelReply":
        (reply := cls())._read(response, _DEEPEST)
        return reply

    def _read(self, node: object, depth: int) -> None:
        fields = _fields(node)
        given = next((fields[key] for key in _ARGUMENTS if key in fields), None)
        if isinstance(name := fields.get("name"), str) and given is not None:
            if isinstance(args := parsed(given), dict) and (name, args) not in self.calls:
                self.calls.append((name, args))
            return
        for key, value in fields.items():
            if key in _USAGE:
                self.tokens = self.tokens or _tokens(_fields(value))
            elif key in _ENDINGS and isinstance(value, str):
                self.stopped = stop_reason(getattr(value, "value", value))
            elif depth:
                self._read(value, depth - 1)


def parsed(value: Any) -> Any:
    """The object or list that a text holds as JSON. Anything else is unchanged."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _fields(node: Any) -> Mapping[Any, Any]:
    """The fields of a plain data object. Others are not opened, because a stream would lead to its client."""
    if isinstance(node, list | tuple):
        return dict(enumerate(node))
    if isinstance(node, BaseModel):
        return dict(iter(node))
    return node if isinstance(node, Mapping) else getattr(node, "__dict__", {}) if is_dataclass(node) else {}


def _tokens(usage: Mapping[Any, Any]) -> tuple[int, int] | None:
    for read, written in _COUNTS:
        if usage.get(read[0]):
            return sum(usage.get(key) or 0 for key in read), sum(usage.get(key) or 0 for key in written)
    return None
