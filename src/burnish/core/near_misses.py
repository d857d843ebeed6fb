"""Rejects keys in turns and tool calls that look like misnamed fields. Other unknown keys are ignored."""

import difflib
import re
from functools import lru_cache
from typing import Any

from burnish.core.session import ToolCall, Turn

_ANSWERS = """response reply assistant bot output completion agent_response agent_reply assistant_response
    assistant_message bot_response model_response final_response final_answer ai"""
_OF_AN_ANSWER = re.compile(
    r"(?i)(?!user|error|system|expected|reference)(?:agent|.*(?:answer|response|reply|output|text|content|message))"
)
Kind = type[Turn | ToolCall]
_OTHER_NAMES: dict[Kind, dict[str, str]] = {
    Turn: {
        "answer": _ANSWERS,
        "tool_calls": "calls tools tool_uses tool_use function_calls function_call",
    },
    ToolCall: {
        "args": "arguments parameters params input inputs kwargs",
        "result": "response output outputs return returned return_value content observation tool_result tool_output",
        "error": "err exception error_message",
    },
}
_HOLDS: dict[str, tuple[type, ...]] = {
    "answer": (str, dict, list),
    "tool_calls": (dict, list),
    "args": (str, dict),
    "error": (str, dict, list),
}
_FIELDS = {kind: frozenset(kind.model_fields) for kind in _OTHER_NAMES}


def require_known_keys(records: Any, kind: Kind, place: str) -> None:
    """Raises ValueError if a turn or a call in this JSON list has a value that would be silently dropped."""
    for index, record in enumerate(records if isinstance(records, list) else ()):
        if not isinstance(record, dict):
            continue
        for key in sorted(record.keys() - _FIELDS[kind]):
            value = record[key]
            meant = _meant(kind, key) or ("answer" if kind is Turn and _may_be_an_answer(key, value) else None)
            is_lost = meant and record.get(meant) in (None, "") and value not in (None, "", [], {})
            if is_lost and isinstance(value, _HOLDS.get(meant or "", object)) and not _lists_names(key, value):
                raise ValueError(f"{place}[{index}]: unknown key {key[:40]!r}; did you mean {meant!r}?")
        if kind is Turn:
            require_known_keys(record.get("tool_calls"), ToolCall, f"{place}[{index}].tool_calls")


def _may_be_an_answer(key: str, value: Any) -> bool:
    """Whether an unknown key may hold the answer. A single word under `agent` is a name instead."""
    return isinstance(value, str) and bool(_OF_AN_ANSWER.fullmatch(key[:40])) and (key != "agent" or " " in value)


def _lists_names(key: str, value: Any) -> bool:
    """Whether `tools` lists the tools that the agent had, and not the calls that it made."""
    return key == "tools" and all(isinstance(tool, str) or "description" in str(tool) for tool in value)


@lru_cache(maxsize=1024)
def _meant(kind: Kind, key: str) -> str | None:
    spelled = re.sub(r"[\W_]", "", key[:40].casefold())
    fields = {field.replace("_", ""): field for field in _OTHER_NAMES[kind]}
    others = {name.replace("_", ""): field for field, names in _OTHER_NAMES[kind].items() for name in names.split()}
    if spelled in others:
        return others[spelled]
    # Only keys of about the same length are misspellings. A key such as answer_id is another field.
    alike = [name for name in [*fields, "response", "arguments"] if abs(len(name) - len(spelled)) <= 1]
    nearest = difflib.get_close_matches(spelled, alike, n=1, cutoff=0.8)
    nearest = nearest or [name for name in alike if sorted(name) == sorted(spelled)]
    return (fields | others).get(nearest[0]) if nearest else None
