"""The parts of the ADK plugin's rows that are text and not JSON."""

import ast
import contextlib
import re
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from burnish.core.session import ToolCall
from burnish.logs.adk_parts import built_in_calls
from burnish.logs.values import load

# The plugin joins a reply's parts with " | ", and escapes nothing. So a part ends only where all that follows can be
# read as parts too.
_MARK = r"(?:(?:function_)?call|resp): [^\s'|]+|other(?:_part)?"
_CODE = r"(?:Executable code|Code execution result) \(\w+\): "
_ENDS = rf"(?= ?(?: \| (?:{_MARK}))*+(?:\Z| \| (?:text: '|{_CODE})))"
_PART = re.compile(
    rf"text: '(?P<text>.*?)(?:'{_ENDS}|\Z)|(?P<mark>{_MARK})"
    rf"|(?:Executable code \(\w+\)|Code execution result \((?P<outcome>\w+)\)): (?P<code>.*?)"
    rf"(?=\Z| \| (?:text: '|{_CODE}|(?:{_MARK})(?:\Z| \| )))",
    re.DOTALL,
)
_WRAPPED = re.compile(rf"text: '|(?:function_)?call: |resp: |other(?:_part)?(?:\Z| \| )|{_CODE}")
_USAGE = re.compile(r" \| Token Usage: \{prompt: \S+ candidates: \S+ total: (?:(\d+)|\S+)\}$")
_TOOL = re.compile(r"Tool Name: ([^,]+), (?:Description: .*?, )?(Arguments|Result): (.*)", re.DOTALL)
# Python's parser needs about a hundred times the text's size in memory. These plugins cut values at 500 or 1,000.
_MAX_LITERAL = 100_000


@dataclass(slots=True)
class PluginReply:
    texts: list[str] = field(default_factory=list)
    """These include the model's thoughts, which the plugin does not mark."""
    calls_a_tool: bool = False
    has_other_part: bool = False
    """The reply has a file or an empty part, which the plugin logs alike."""
    built_in: list[ToolCall] = field(default_factory=list)


def reply_of(response: Any) -> PluginReply:
    """Parses a reply that the plugin wrote as `text: '…' | call: name`."""
    if not isinstance(response, str) or response in ("", "None"):
        return PluginReply()
    if not _WRAPPED.match(response):
        return PluginReply([response])
    reply, code = PluginReply(), []
    for part in _PART.finditer(response):
        if part["mark"]:
            reply.calls_a_tool |= "call: " in part["mark"]
            reply.has_other_part |= part["mark"].startswith("other")
        elif part["text"] is not None:
            reply.texts.append(part["text"])
        elif part["outcome"]:
            code.append({"code_execution_result": {"outcome": part["outcome"], "output": part["code"]}})
        else:
            code.append({"executable_code": {"code": part["code"]}})
    if code:
        reply.built_in = built_in_calls({"parts": code})
    return reply


def unwrap(response: Any) -> str:
    """The text of a row that has only text parts. An answer that a tool gave is returned as JSON."""
    if not isinstance(response, str):
        return to_json(response).decode() if response else ""
    if not response.startswith("text: '"):
        return "".join(reply_of(response).texts)
    return response.removeprefix("text: '").rstrip(" ").removesuffix("'").replace("' | text: '", "")


def early_content(event_type: str, text: str) -> tuple[dict[str, Any], bool]:
    """Converts the sentence that ADK 1.18 to 1.20 logged to the later form, and says whether it was cut short."""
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
