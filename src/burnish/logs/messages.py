"""Chat messages, in OpenAI's, OpenTelemetry's and Gemini's forms, and the turns that they make."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from burnish.core.reasoning import without_reasoning
from burnish.core.session import NO_RESULT, Attachment, ToolCall, Turn, stop_reason
from burnish.logs import adk_parts, pauses
from burnish.logs.values import structured

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "model", "ai"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_MEDIA = (
    *("image_url", "input_image", "image", "input_audio", "audio", "video_url", "file", "input_file", "document"),
    *("blob", "uri", "file_data", "binary", "image-url", "audio-url", "video-url", "document-url"),
)
_REASONING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content", "reasoning_text", "summary_text")
_DATA_URL = re.compile(r"data:([\w.+-]{1,50}/[\w.+-]{1,100})")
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
    resumes: bool = False
    """This result is for the call with its id, even if that has one already."""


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
    attachments: list[Attachment] = field(default_factory=list)
    built_in: list[ToolCall] = field(default_factory=list)

    def add_text(self, text: str) -> None:
        if file := adk_parts.described_file(text):
            self.attachments.append(file)
        else:
            self.texts.append(text)

    @property
    def text(self) -> str:
        return without_reasoning("".join(self.texts)) if self.role == "assistant" else "\n".join(self.texts)


def _role(name: Any) -> str:
    if (role := _ROLES.get(str(name).strip().lower())) is None:
        raise ValueError(f"a message has the unknown role {str(name)[:40]!r}")
    return role


def from_openai(raw: dict[str, Any]) -> Message:
    message = Message(_role(raw.get("role")), stopped=stop_reason(raw.get("finish_reason")))
    content = raw.get("content")
    if "parts" in raw and content is None:
        return from_otel(raw) if all("type" in part for part in raw["parts"]) else from_gemini(raw)
    if isinstance(content, list):
        message.attachments = [file for part in content if (file := _attachment(part))]
        content = [part for part in content if not _attachment(part)]
    if message.role == "tool":
        if isinstance(content, list) and content and all(isinstance(p, dict) and "text" in p for p in content):
            content = "".join(part["text"] for part in content)
        message.results.append(Part(raw.get("tool_call_id"), raw.get("name"), structured(content)))
        return message
    message.attachments += filter(None, map(_attachment, raw.get("images") or []))
    spoken = (raw.get("audio") or {}).get("transcript")
    if raw.get("audio") and not spoken:
        message.attachments.append(Attachment())
    parts: list[Any] = content if isinstance(content, list) else [content or raw.get("refusal") or spoken or ""]
    for part in [] if raw.get("channel") == "analysis" else parts:
        if isinstance(part, str):
            message.texts.append(part)
        elif part.get("type") in _REASONING or part.get("thought"):
            continue
        elif isinstance(text := part.get("text", part.get("refusal")), str):
            message.texts.append(text)
        else:
            raise ValueError(f"a message has a part of type {str(part.get('type'))[:40]!r}, which is not OpenAI's")
    for call in raw.get("tool_calls") or filter(None, [raw.get("function_call")]):
        function = call.get("function", call)
        message.calls.append(Part(call.get("id"), function["name"], function.get("arguments", function.get("args"))))
    return message


def _attachment(part: Any) -> Attachment | None:
    """Its type and name. Its bytes and its address cannot be redacted, and are left behind."""
    if not isinstance(part, dict) or (kind := part.get("type")) not in _MEDIA:
        return None
    inner = part.get(kind) or part.get("source")
    about = part | inner if isinstance(inner, dict) else part
    inline = (match[1] for value in about.values() if isinstance(value, str) and (match := _DATA_URL.match(value)))
    audio = f"audio/{about['format']}" if "audio" in kind and about.get("format") else None
    mime_type = about.get("mime_type") or about.get("media_type") or next(inline, audio)
    return Attachment(mime_type=mime_type, name=about.get("filename"))


def from_otel(raw: dict[str, Any]) -> Message:
    message = Message(_role(raw.get("role")), stopped=stop_reason(raw.get("finish_reason")))
    for part in raw.get("parts") or []:
        kind = part.get("type")
        if kind == "text" and "content" in part:
            message.add_text(str(part["content"]))
        elif kind in ("tool_call", "server_tool_call"):
            message.calls.append(Part(part.get("id"), part.get("name"), part.get("arguments", part.get(kind))))
        elif kind in ("tool_call_response", "server_tool_call_response"):
            result = structured(part.get("result", part.get("response", part.get(kind))))
            message.results.append(Part(part.get("id"), part.get("name"), result))
        elif file := _attachment(part):
            message.attachments.append(file)
    return message


def from_gemini(raw: dict[str, Any], grounding: Any = None) -> Message:
    message = Message(_role(raw.get("role") or "model"), built_in=adk_parts.built_in_calls(raw, grounding))
    for part in adk_parts.shown_parts(raw):
        if text := part.get("text") or part.get("audio_transcription", {}).get("text"):
            message.add_text(str(text))
        elif call := part.get("function_call"):
            message.calls.append(Part(call.get("id"), call.get("name"), call.get("args")))
        elif result := part.get("function_response"):
            message.results.append(Part(result.get("id"), result.get("name"), result.get("response")))
            message.attachments += adk_parts.attachments(result)
        else:
            message.attachments += adk_parts.attachments({"parts": [part]})
    # ADK sends its request for a login in the user's role.
    message.role = "assistant" if message.calls else message.role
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


def with_executed_code(messages: Iterable[Message]) -> list[Message]:
    said: list[Message] = []
    for message in messages:
        ran = said and said[-1].role == "assistant" and adk_parts.executed_code(said[-1].text, message.text)
        said.append(Message("assistant", built_in=[ran]) if ran else message)
    return said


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
    waiting: dict[object, deque[dict[str, Any]]] = defaultdict(deque)
    by_id: dict[str | None, dict[str, Any]] = {}
    for message in messages:
        calls += [dict(call) | {"author": message.author} for call in message.built_in]
        for position, call in enumerate(message.calls):
            calls.append({"name": call.name or "", "args": arguments(call.value), "error": NO_RESULT})
            # A reply that holds its calls' results is the answer, and is not said twice. The provider ran those.
            leads_up = not position and len(message.calls) > len(message.results)
            calls[-1].update(said=message.text.strip() or None if leads_up else None, author=message.author)
            calls[-1]["built_in"] = call.name == pauses.ASKS_THE_USER
            by_id[call.id] = calls[-1]
            for key in (("id", call.id), ("name", call.name), None):
                waiting[key].append(calls[-1])
        for result in message.results:
            # A call that was paused gets a second result.
            found = result.resumes and result.id and by_id.get(result.id)
            keys = [("id", result.id)] * bool(result.id) + [("name", result.name) if result.name else None]
            if not (found := found or next(filter(None, (_next_open(waiting[key]) for key in keys)), None)):
                calls.append(found := {"name": result.name or ""})
            found.update(pauses.late_outcome(found.get("result"), result.value))
            found["built_in"] = found.get("built_in") or (message.role == "assistant" and bool(message.calls))
    return adk_parts.with_results_joined(ToolCall(**call) for call in calls if call["name"] not in pauses.PLUMBING)


def _next_open(calls: deque[dict[str, Any]]) -> dict[str, Any] | None:
    while calls and "result" in calls[0]:
        calls.popleft()
    return calls[0] if calls else None


def turns(messages: Iterable[Message]) -> list[Turn]:
    """A turn opens when the user speaks. Messages in a row are one, and a greeting before the first is left out."""
    exchanges: list[tuple[list[Message], list[Message]]] = []
    for message in messages:
        if message.role == "user" and not message.results:
            if not exchanges or exchanges[-1][1]:
                exchanges.append(([], []))
            exchanges[-1][0].append(message)
        elif exchanges and message.role != "system":
            exchanges[-1][1].append(message)
    return [
        Turn(
            user="\n".join(each.text for each in asked if each.texts),
            answer=answer(rest) or "\n".join(filter(None, (each.text for each in rest if each.calls))) or None,
            tool_calls=tool_calls(rest),
            stopped=rest[-1].stopped if rest else None,
            author=next((each.author for each in reversed(rest) if each.texts), None),
            state={key: value for each in rest for key, value in each.state.items()},
            # The model saw a tool's image as it saw the user's, and a judge sees neither.
            attachments=[file for each in (*asked, *rest) if each.role != "assistant" for file in each.attachments],
            answer_attachments=[file for each in rest if each.role == "assistant" for file in each.attachments],
        )
        for asked, rest in exchanges
    ]
