"""Chat messages, in OpenAI's, OpenTelemetry's and Gemini's forms, and the turns that they make."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from burnish.core.session import NO_RESULT, ToolCall, Turn, reported_error, stop_reason
from burnish.logs.values import structured

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "model", "ai"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_OPENAI_MEDIA = ("image_url", "input_image", "input_audio", "file", "input_file", "image", "thinking")
# ADK shows one agent what another did in a message that only looks like the user's.
_RELAYED = "For context:"
_RELAYED_REPLY = re.compile(r"\[[^\]\n]+\] said:\s*(?:<<<\w+>>>\n)?(.*?)(?:\n<<<\w+>>>)?", re.DOTALL)

# With a `static_instruction`, ADK sends the agent's `instruction` in such a message too.
_MOVED_INSTRUCTION = re.compile(
    r"The text between <<<BEGIN_SYSTEM_INSTRUCTION>>> [^\n]*\n<<<BEGIN_SYSTEM_INSTRUCTION>>>\n(.*)\n"
    r"<<<END_SYSTEM_INSTRUCTION>>>",
    re.DOTALL,
)


@dataclass
class Part:
    """A tool's call or its result."""

    id: str | None
    name: str | None
    value: Any


@dataclass
class Message:
    role: str
    texts: list[str] = field(default_factory=list)
    calls: list[Part] = field(default_factory=list)
    results: list[Part] = field(default_factory=list)
    stopped: str | None = None
    author: str | None = None
    """Of the agent's message, unless it is the session's own agent."""
    state: dict[str, Any] = field(default_factory=dict)
    """What it set in the session's state."""

    @property
    def text(self) -> str:
        return ("" if self.role == "assistant" else "\n").join(self.texts)


def _role(name: Any) -> str:
    if (role := _ROLES.get(str(name).strip().lower())) is None:
        raise ValueError(f"a message has the unknown role {str(name)[:40]!r}")
    return role


def from_openai(raw: dict[str, Any]) -> Message:
    message = Message(_role(raw.get("role")), stopped=stop_reason(raw.get("finish_reason")))
    content = raw.get("content")
    if "parts" in raw and content is None:
        return from_otel(raw) if all("type" in part for part in raw["parts"]) else from_gemini(raw)
    if message.role == "tool":
        if isinstance(content, list) and content and all(isinstance(p, dict) and "text" in p for p in content):
            content = "".join(part["text"] for part in content)
        message.results.append(Part(raw.get("tool_call_id"), raw.get("name"), structured(content)))
        return message
    parts: list[Any] = content if isinstance(content, list) else [content or raw.get("refusal") or ""]
    for part in parts:
        text = part if isinstance(part, str) else part.get("text", part.get("refusal"))
        if isinstance(text, str):
            message.texts.append(text)
        elif part.get("type") not in _OPENAI_MEDIA:
            raise ValueError(f"a message has a part of type {str(part.get('type'))[:40]!r}, which is not OpenAI's")
    for call in raw.get("tool_calls") or filter(None, [raw.get("function_call")]):
        function = call.get("function", call)
        message.calls.append(Part(call.get("id"), function["name"], function.get("arguments", function.get("args"))))
    return message


def from_otel(raw: dict[str, Any]) -> Message:
    message = Message(_role(raw.get("role")), stopped=stop_reason(raw.get("finish_reason")))
    for part in raw.get("parts") or []:
        if part.get("type") == "text" and "content" in part:
            message.texts.append(str(part["content"]))
        elif part.get("type") == "tool_call":
            message.calls.append(Part(part.get("id"), part.get("name"), part.get("arguments")))
        elif part.get("type") == "tool_call_response":
            result = structured(part.get("result", part.get("response")))
            message.results.append(Part(part.get("id"), part.get("name"), result))
    return message


def from_gemini(raw: dict[str, Any]) -> Message:
    message = Message(_role(raw.get("role") or "model"))
    for part in raw.get("parts") or []:
        if part.get("text") and not part.get("thought"):
            message.texts.append(str(part["text"]))
        elif call := part.get("function_call") or part.get("functionCall"):
            message.calls.append(Part(call.get("id"), call.get("name"), call.get("args")))
        elif result := part.get("function_response") or part.get("functionResponse"):
            message.results.append(Part(result.get("id"), result.get("name"), result.get("response")))
    return message


def moved_instruction(text: str) -> str | None:
    return match[1] if (match := _MOVED_INSTRUCTION.fullmatch(text)) else None


def with_instruction_in_place(messages: Iterable[Message]) -> list[Message]:
    """It comes before the user's newest message. So the last message is the user's own, whatever it looks like."""
    said = list(messages)
    for position, message in enumerate(said[:-1]):
        if message.role == "user" and (text := moved_instruction(message.text)):
            said[position] = Message("system", [text])
    return said


def without_relays(messages: Iterable[Message]) -> Iterable[Message]:
    for message in messages:
        if message.role == "user" and len(message.texts) > 1 and message.texts[0].startswith(_RELAYED):
            yield Message("assistant", [said[1] for text in message.texts if (said := _RELAYED_REPLY.fullmatch(text))])
        else:
            yield message


def arguments(value: Any) -> dict[str, Any]:
    """Arguments that are not a JSON object are kept as they were written."""
    value = structured(value)
    return value if isinstance(value, dict) else {} if value in (None, "") else {"arguments": value}


def instruction(messages: Iterable[Message]) -> str | None:
    return "\n\n".join(dict.fromkeys(each.text for each in messages if each.role == "system" and each.text)) or None


def answer(messages: Iterable[Message]) -> str | None:
    """What the agent said in the end. Words beside a tool call only lead up to that."""
    replies = (each for each in messages if each.role == "assistant" and len(each.calls) <= len(each.results))
    return "\n".join(filter(None, (reply.text for reply in replies))) or None


def tool_calls(messages: Iterable[Message]) -> list[ToolCall]:
    calls: list[dict[str, Any]] = []
    waiting: dict[object, list[dict[str, Any]]] = {}
    for message in messages:
        for position, call in enumerate(message.calls):
            calls.append({"name": call.name or "", "args": arguments(call.value), "error": NO_RESULT})
            # A reply that holds its calls' results is the answer, and is not said twice.
            leads_up = not position and len(message.calls) > len(message.results)
            calls[-1].update(said=message.text.strip() or None if leads_up else None, author=message.author)
            for key in (("id", call.id), ("name", call.name), None):
                waiting.setdefault(key, []).append(calls[-1])
        for result in message.results:
            keys = [("id", result.id)] * bool(result.id) + [("name", result.name) if result.name else None]
            found = next(filter(None, (_next_open(waiting.get(key, [])) for key in keys)), None)
            if found is None:
                calls.append(found := {"name": result.name or ""})
            found.update(result=result.value, error=reported_error(result.value))
    return [ToolCall(**call) for call in calls]


def _next_open(calls: list[dict[str, Any]]) -> dict[str, Any] | None:
    while calls and "result" in calls[0]:
        del calls[0]
    return calls[0] if calls else None


def turns(messages: Iterable[Message]) -> list[Turn]:
    """A turn opens when the user speaks. Messages in a row are one, and a greeting before the first is left out."""
    exchanges: list[tuple[list[str], list[Message]]] = []
    for message in messages:
        if message.role == "user" and not message.results:
            if not exchanges or exchanges[-1][1]:
                exchanges.append(([], []))
            exchanges[-1][0].append(message.text)
        elif exchanges and message.role != "system":
            exchanges[-1][1].append(message)
    return [
        Turn(
            user="\n".join(asked),
            answer=answer(rest) or "\n".join(filter(None, (each.text for each in rest if each.calls))) or None,
            tool_calls=tool_calls(rest),
            stopped=rest[-1].stopped if rest else None,
            author=next((each.author for each in reversed(rest) if each.texts), None),
            state={key: value for each in rest for key, value in each.state.items()},
        )
        for asked, rest in exchanges
    ]
