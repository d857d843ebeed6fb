"""The parts of the ADK plugin's rows that are text and not JSON."""

import ast
import contextlib
import re
from typing import Any

from pydantic_core import to_json

from burnish.logs.values import load

_PART_BOUNDARY = re.compile(r" \| (?=text: '|(?:function_)?call: |resp: |other(?:_part)?(?: \||$))")
_WRAPPED = ("text: '", "call: ", "function_call: ", "resp: ", "other | ", "other_part | ")
_NO_TEXT = ("None", "other", "other_part")
_USAGE = re.compile(r" \| Token Usage: \{prompt: \S+ candidates: \S+ total: (?:(\d+)|\S+)\}$")
_TOOL = re.compile(r"Tool Name: ([^,]+), (?:Description: .*?, )?(Arguments|Result): (.*)", re.DOTALL)
# Python's parser needs about a hundred times the text's size in memory. These plugins cut values at 500 or 1,000.
_MAX_LITERAL = 100_000


def unwrap(response: Any) -> str:
    """The text in the plugin's `text: '…' | call: name` wrapping, whose quotes are not escaped."""
    if not isinstance(response, str) or response in _NO_TEXT:
        return ""
    if not response.startswith(_WRAPPED):
        return response
    texts = [part for part in _PART_BOUNDARY.split(response) if part.startswith("text: '")]
    return "".join(text.removeprefix("text: '").rstrip(" ").removesuffix("'") for text in texts)


def calls_a_tool(response: Any) -> bool:
    return isinstance(response, str) and (response.startswith("call: ") or "' | call: " in response)


def early_content(event_type: str, text: str) -> tuple[dict[str, Any], bool]:
    """What ADK 1.18 to 1.20 wrote as a sentence, in the later plugins' form, and whether it was cut short."""
    if event_type == "LLM_REQUEST":
        prompt = text.partition(" | System Prompt: ")[2]
        prompt = re.split(r" \| (?:Params: \{|Available Tools: \[)", prompt)[0]
        model = text.partition(" | ")[0].partition("Model: ")[2]
        return {"model": model, "system_prompt": None if prompt in ("None", "Empty") else prompt}, False
    if event_type == "USER_MESSAGE_RECEIVED" and text.startswith("User Content: "):
        message = unwrap(text.removeprefix("User Content: "))
        return {"text_summary": message}, _is_cut(message)
    if event_type == "LLM_RESPONSE" and text.startswith("Tool Name: "):
        usage = _USAGE.search(text)
        said = text[len("Tool Name: ") : usage.start() if usage else None]
        response = said.removeprefix("text_response, ") if said.startswith("text_response, ") else f"call: {said}"
        return {"response": response, "usage": {"total": usage and usage[1]}}, _is_cut(unwrap(response))
    if match := _TOOL.match(text):
        key = "args" if match[2] == "Arguments" else "result"
        try:
            return {"tool": match[1], key: _literal(match[3])}, False
        except ValueError:
            return {"tool": match[1], key: match[3]}, match[3].endswith(("...", "...}"))
    if text.startswith("Tool Name: ") and text.endswith("..."):
        return {"tool": text.removeprefix("Tool Name: ").partition(",")[0]}, True
    raise ValueError(f"the content of this {event_type} row is not in a form that the plugin writes")


def _is_cut(text: str) -> bool:
    """ADK 1.18 cuts text at 200 characters, and sets no flag."""
    return len(text) >= 203 and text.endswith("...")


def _literal(text: str) -> Any:
    """JSON, or in ADK 1.18 a Python literal."""
    with contextlib.suppress(ValueError):
        return load(text)
    try:
        return load(to_json(ast.literal_eval(text[:_MAX_LITERAL])))
    except (SyntaxError, TypeError, MemoryError, RecursionError) as error:
        raise ValueError("not a literal") from error
