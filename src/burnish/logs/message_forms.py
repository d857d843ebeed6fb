"""One reader for the messages of OpenAI (chat and Responses), Anthropic, LangChain, Gemini and OpenTelemetry."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from burnish.core.reasoning import without_reasoning
from burnish.core.session import Attachment, ToolCall, stop_reason
from burnish.logs import adk_parts, pauses
from burnish.logs.values import in_snake_case, structured

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "model", "ai"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_MEDIA = {
    *("image_url", "input_image", "image", "input_audio", "audio", "video_url", "file", "input_file", "document"),
    *("blob", "uri", "file_data", "binary", "image-url", "audio-url", "video-url", "document-url"),
    *("video", "media", "text-plain", "container_upload", "computer_screenshot"),
}
# Reasoning, and the lists of tools that a provider loads as it goes.
_UNSAID = {
    *("thinking", "redacted_thinking", "reasoning", "reasoning_content", "reasoning_text", "summary_text"),
    *("mcp_list_tools", "mcp_tool_listing", "additional_tools", "tool_search_call", "tool_search_output"),
}
_TEXTS = {"text", "input_text", "output_text", "refusal"}
_OTEL_CALLS = ("tool_call", "server_tool_call")
_OTEL_RESULTS = ("tool_call_response", "server_tool_call_response")
_CALLS = ("_call", "tool_use", "mcp_approval_request")
_RESULTS = ("_call_output", "tool_result", "_call_response", "mcp_approval_response")
_ARGUMENTS = ("arguments", "args", "input", "action", "operation")
# An item that holds both a call that OpenAI ran and its result: the keys of each.
_HOSTED = {
    "web_search_call": ("action", "results"),
    "file_search_call": ("queries", "results"),
    "code_interpreter_call": ("code", "outputs"),
    "mcp_call": ("arguments", "output"),
}
_OTHER_ITEMS = ("compaction", "item_reference")
_BUILT_IN_PARTS = {"executable_code", "code_execution_result", "tool_call", "tool_response"}
_GEMINI_PARTS = {
    *("text", "thought", "thought_signature", "inline_data", "file_data", "function_call", "function_response"),
    *("audio_transcription", *_BUILT_IN_PARTS),
}
_CAMEL_CASE = {
    *("toolCalls", "invalidToolCalls", "functionCall", "toolCallId", "toolUseId", "callId", "isError"),
    *("finishReason", "stopReason", "additionalKwargs", "responseMetadata"),
}
# LangChain's SummarizationMiddleware writes this in the user's role, in place of the older messages.
_SUMMARY = "Here is a summary of the conversation to date:"
_DATA_URL = re.compile(r"data:([\w.+-]{1,50}/[\w.+-]{1,100})")
_LANGCHAIN_CLASS = re.compile(r"(?i)(human|ai|system|tool|function|chat)Message(?:Chunk)?")


@dataclass(slots=True)
class Part:
    """A tool's call or its result."""

    id: str | None
    name: str | None
    value: Any
    resumes: bool = False
    """This result replaces any earlier result of the call with its id."""
    error: str | None = None
    built_in: bool = False


@dataclass(slots=True)
class Message:
    role: str
    texts: list[str] = field(default_factory=list)
    calls: list[Part] = field(default_factory=list)
    results: list[Part] = field(default_factory=list)
    stopped: str | None = None
    author: str | None = None
    """The agent that wrote the message. None for the user and for the session's own agent."""
    state: dict[str, Any] = field(default_factory=dict)
    """What it set in the session's state."""
    attachments: list[Attachment] = field(default_factory=list)
    built_in: list[ToolCall] = field(default_factory=list)
    model: str | None = None
    tokens: int | None = None
    continues: bool = False
    """The provider ran a tool within one reply, and this is the rest of that reply."""
    is_gap: bool = False
    """This message marks missing ones, which only the provider has or which were summarized."""
    is_summary: bool = False

    def add_text(self, text: str) -> None:
        if file := adk_parts.described_file(text):
            self.attachments.append(file)
        else:
            self.texts.append(text)

    @property
    def is_from_user(self) -> bool:
        """Whether the user wrote it. Some providers also return a tool's result in the user's role."""
        return self.role == "user" and not self.results

    @property
    def text(self) -> str:
        return without_reasoning("".join(self.texts)) if self.role == "assistant" else "\n".join(self.texts)


def read(items: Any) -> list[Message]:
    """A list of messages in any mix of forms, or one message, or their JSON. Other text is the user's message.

    Raises one of `MALFORMED` for a role, part or item that is not known, since leaving it out could change the meaning.
    """
    if isinstance(items := structured(items), str):
        return [Message("user", [items])]
    reader = _Reader()
    for item in [items] if isinstance(items, dict) else items:
        reader.add(item)
    for place, opening in enumerate(reader.said):
        if opening.role != "system":
            if opening.role == "user" and opening.texts and opening.texts[0].startswith(_SUMMARY):
                reader.said[place] = Message("system", is_gap=True, is_summary=True)
            break
    return reader.said


def is_message(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    if "role" in item or "parts" in item:
        return True
    kind = item.get("type")
    if kind == "constructor":
        return isinstance(path := item.get("id"), list) and any(_LANGCHAIN_CLASS.fullmatch(str(each)) for each in path)
    if not isinstance(kind, str):
        return False
    return _is_item(kind) or (bool(kind in _ROLES or _LANGCHAIN_CLASS.fullmatch(kind)) and "content" in _fields(item))


@lru_cache(maxsize=100)
def _is_item(kind: str) -> bool:
    """Whether this is a call, a result or reasoning, which the Responses API lists beside its messages."""
    return kind.endswith(_CALLS + _RESULTS) or kind in _UNSAID or kind in _OTHER_ITEMS


class _Reader:
    def __init__(self) -> None:
        self.said: list[Message] = []
        self._ran_a_tool = False
        """The provider has just run a tool, so the next message continues the same reply."""

    def add(self, raw: Any) -> None:
        if not isinstance(raw, dict):
            if not (isinstance(raw, list) and len(raw) == 2 and isinstance(raw[0], str)):
                raise ValueError(f"a message is {str(raw)[:40]!r}, and not a JSON object. Save it with model_dump()")
            raw = {"role": raw[0], "content": raw[1]}
        if not _CAMEL_CASE.isdisjoint(raw):
            raw = in_snake_case(raw)
        if (name := raw.get("role")) is None and "parts" not in raw:
            if _is_item(str(raw.get("type"))):
                self._part(raw, "assistant")
                return
            raw = _fields(raw)
            name = raw.get("role") or raw.get("type")
        if raw.get("content") is None and "parts" in raw and (message := _from_parts(raw)):
            self._add_whole(message)
        elif (role := _role(name or "user" if "parts" in raw else name)) == "tool":
            self._tool_message(raw)
        elif raw.get("type") not in _UNSAID:
            self._message(raw, role)

    def _add_whole(self, message: Message) -> None:
        """Adds a message. One that has both a tool's result and the user's words is split in two."""
        self._ran_a_tool = False
        if message.role == "user" and message.results and message.texts:
            self.said.append(Message("tool", results=message.results))
            message.results = []
        self.said.append(message)

    def _tool_message(self, raw: dict[str, Any]) -> None:
        content = raw.get("content", raw.get("parts"))
        if isinstance(content, list) and content and all(_kind(part).endswith(_RESULTS) for part in content):
            for part in content:
                self._result(part, "tool")
        else:
            self._result(raw, "tool")

    def _message(self, raw: dict[str, Any], role: str) -> None:
        said = self.said
        # In the Responses API, one reply may have words after a call.
        if not (role == "assistant" and raw.get("type") == "message" and said and said[-1].calls):
            said.append(Message(role, continues=self._ran_a_tool and role == "assistant"))
        self._ran_a_tool = False
        message, content = said[-1], raw.get("content", raw.get("parts"))
        if len(raw) == 2 and isinstance(content, str):
            message.texts.append(content)
            return
        extra = raw.get("additional_kwargs") or raw
        calls = [*(raw.get("tool_calls") or ()), *(raw.get("invalid_tool_calls") or ())]
        calls = calls or extra.get("tool_calls") or ([extra["function_call"]] if extra.get("function_call") else [])
        spoken = (audio := extra.get("audio")) and audio.get("transcript")
        if audio and not spoken:
            message.attachments.append(Attachment())
        if "images" in raw:
            message.attachments += filter(None, map(_attachment, raw["images"] or ()))
        if raw.get("channel") == "analysis":
            pass
        elif not content or isinstance(content, str):
            message.texts.append(content or extra.get("refusal") or spoken or "")
        else:
            # LangChain lists a call both in the content and beside it.
            listed = {call.get("id") for call in calls}
            for part in content if isinstance(content, list) else [content]:
                if not (listed and _kind(part).endswith(_CALLS) and (part.get("call_id") or part.get("id")) in listed):
                    self._part(part, role)
        for call in calls:
            function = call.get("function", call)
            value = function.get("arguments", function.get("args", function.get("input")))
            self._open(role).calls.append(Part(call.get("id"), function["name"], value, error=_invalid(call)))
        if role == "assistant":
            _note_how_it_ended(said[-1], raw)
        self._ran_a_tool = False

    def _open(self, role: str) -> Message:
        if not self.said or self.said[-1].role != role:
            self.said.append(Message(role, continues=self._ran_a_tool))
            self._ran_a_tool = False
        return self.said[-1]

    def _part(self, part: Any, role: str) -> None:
        if isinstance(part, str):
            self._open(role).texts.append(part)
            return
        kind = part.get("type") or ""
        if kind in _UNSAID or part.get("thought"):
            return
        if kind in _TEXTS and isinstance(text := part.get("text", part.get("refusal", part.get("content"))), str):
            self._open(role).texts.append(text)
        elif kind in _MEDIA or kind in ("search_result", "image_generation_call"):
            self._open(role).attachments.append(_attachment(part) or Attachment())
        elif kind in _HOSTED:
            self._hosted(part, kind)
        elif kind.endswith(_RESULTS):
            self._result(part, role)
        elif kind.endswith(_CALLS) and (name := part.get("name") or _own_name(part)):
            value = next((part[key] for key in _ARGUMENTS if part.get(key) is not None), None)
            call = Part(part.get("call_id") or part.get("id"), name, value, error=_invalid(part))
            call.built_in = kind.startswith("server_")
            self._open("assistant").calls.append(call)
        elif kind in _OTHER_ITEMS:
            # A summary loses nothing if the replies that it sums up are still there.
            if kind == "item_reference" or not any(each.role == "assistant" and each.texts for each in self.said):
                self.said.append(Message("system", is_gap=True))
        elif kind == "non_standard":
            self._part(part["value"], role)
        elif isinstance(part.get("text"), str):
            self._open(role).texts.append(part["text"])
        else:
            raise ValueError(f"a message has a part that Burnish cannot read: {_named(part)}")

    def _hosted(self, item: dict[str, Any], kind: str) -> None:
        asked, found = _HOSTED[kind]
        value = structured(item.get(asked))
        approval = item.get("approval_request_id")
        if not approval or not any(call.id == approval for each in reversed(self.said) for call in each.calls):
            # An MCP server's tool may write, which a built-in one never does.
            name, value = item.get("name") or _own_name(item), value if isinstance(value, dict) else {asked: value}
            self._open("assistant").calls.append(Part(item.get("id"), name, value, built_in=kind != "mcp_call"))
            approval = None
        result = {"call_id": approval or item.get("id"), "output": item.get("error") or item.get(found)}
        self._result(result | {"is_error": bool(item.get("error")), "status": item.get("status")}, "assistant")
        self._ran_a_tool = True

    def _result(self, part: dict[str, Any], role: str) -> None:
        kind = part.get("type")
        value = part.get("content", part.get("output", part.get("result", part.get("response"))))
        failed = part.get("is_error") or part.get("status") in ("error", "failed")
        if kind == "mcp_approval_response":
            if part.get("approve"):
                return
            value = pauses.DECLINED
        elif kind and isinstance(value, dict) and _kind(value).endswith("_tool_result_error"):
            failed, value = True, value.get("error_code")
        elif isinstance(value, list) and value and _kind(value[0]) == "web_search_result":
            # The pages' text is encrypted, and their titles alone would make a right answer look ungrounded.
            value = None
        message = Message("tool")
        if isinstance(value, list) or _kind(value) == "computer_screenshot":
            value = value if isinstance(value, list) else [value]
            message.attachments = [file for each in value if (file := _attachment(each))]
            value = [each for each in value if not _attachment(each)]
            if value and all(_is_text(each) for each in value):
                value = "".join(each["text"] for each in value)
        call_id = part.get("tool_call_id") or part.get("call_id") or part.get("tool_use_id")
        call_id = call_id or part.get("approval_request_id") or (part.get("id") if kind in _OTEL_RESULTS else None)
        error = str(value or "error") if failed else None
        message.results.append(Part(call_id, part.get("name"), structured(value), error=error))
        said = self.said
        if (
            role != "tool"
            and said
            and not (said[-1].texts or said[-1].calls or said[-1].results)
            and said[-1] == Message(role)
        ):
            said.pop()
        said.append(message)
        self._ran_a_tool = role == "assistant" and str(kind).endswith("tool_result")


def _is_text(part: Any) -> bool:
    """Whether this is a block of text, as opposed to a row of a tool's data with a column named text."""
    is_block = isinstance(part, dict) and (part.get("type") in _TEXTS or part.keys() == {"text"})
    return is_block and isinstance(part.get("text"), str)


def _kind(part: Any) -> str:
    return kind if isinstance(part, dict) and isinstance(kind := part.get("type"), str) else ""


def _named(part: dict[str, Any]) -> str:
    return repr(str(part.get("type") or ", ".join(part))[:40])


def _own_name(item: dict[str, Any]) -> str | None:
    """`shell` for a `shell_call`. Any other call must name its tool."""
    kind: str = item["type"]
    return None if kind == "function_call" or "tool" in kind else kind.removesuffix("_call")


def _invalid(call: dict[str, Any]) -> str | None:
    if call.get("type") == "invalid_tool_call" or "error" in call:
        return call.get("error") or (None if "function" in call else "the call's arguments are not valid JSON")
    return None


def _fields(raw: dict[str, Any]) -> dict[str, Any]:
    """The fields of a LangChain message, unwrapped from the output of `dumpd` or `messages_to_dict`."""
    kind = raw.get("type")
    if kind == "constructor":
        kind, raw = raw["id"][-1], raw["kwargs"]
    elif isinstance(raw.get("data"), dict):
        raw = raw["data"]
    if kind not in _ROLES and (named := _LANGCHAIN_CLASS.fullmatch(str(kind))):
        kind = named[1].lower()
    return raw if raw.get("type") == kind else raw | {"type": kind}


def _note_how_it_ended(message: Message, raw: dict[str, Any]) -> None:
    about = raw.get("response_metadata") or raw
    reason = about.get("finish_reason") or about.get("stop_reason")
    if not reason and about.get("status") == "incomplete":
        reason = (about.get("incomplete_details") or {}).get("reason") or "incomplete"
    message.stopped = stop_reason(reason)
    message.model = model if isinstance(model := about.get("model_name") or about.get("model"), str) else None
    message.tokens = tokens_in(raw)


def tokens_in(reply: dict[str, Any]) -> int | None:
    """A reply's total tokens. Anthropic gives no total, so its counts, cached input included, are summed."""
    usage = reply.get("usage") or reply.get("usage_metadata")
    if not usage or not isinstance(usage := structured(usage), dict):
        return None
    if (total := usage.get("total_tokens") or usage.get("total_token_count") or usage.get("totalTokenCount")) is None:
        kinds = ("input", "output", "cache_creation_input", "cache_read_input", "prompt", "completion")
        total = sum(usage.get(f"{kind}_tokens") or 0 for kind in kinds) or None
    return total and int(total)


def _role(name: Any) -> str:
    if (role := _ROLES.get(name) or _ROLES.get(str(name).strip().lower())) is None:
        raise ValueError(f"a message has the unknown role or type {str(name)[:40]!r}")
    return role


def _attachment(part: Any) -> Attachment | None:
    """A media part's type and name. Its bytes and its address are dropped, because they cannot be redacted."""
    if (kind := _kind(part)) not in _MEDIA:
        return None
    inner = part.get(kind) or part.get("source")
    about = part | inner if isinstance(inner, dict) else part
    inline = (match[1] for value in about.values() if isinstance(value, str) and (match := _DATA_URL.match(value)))
    audio = f"audio/{about['format']}" if "audio" in kind and about.get("format") else None
    mime_type = about.get("mime_type") or about.get("media_type") or next(inline, audio)
    return Attachment(mime_type=mime_type, name=about.get("filename"))


def _from_parts(raw: dict[str, Any]) -> Message | None:
    """Reads a message that has `parts`. None if they are neither Gemini's nor all OpenTelemetry's."""
    parts: list[Any] = raw["parts"] if isinstance(raw["parts"], list) else [raw["parts"] or ""]
    if parts and all(map(_kind, parts)):
        known = (*_OTEL_CALLS, *_OTEL_RESULTS, *_MEDIA, *_UNSAID)
        is_otel = all(part["type"] in known or (part["type"] == "text" and "content" in part) for part in parts)
        return from_otel(raw) if is_otel else None
    parts = [{"text": part} if isinstance(part, str) else adk_parts.fields_of(part) for part in parts]
    for part in parts:
        if part and _GEMINI_PARTS.isdisjoint(part):
            raise ValueError(f"a message has a part that Burnish cannot read: {_named(part)}")
    # Gemini takes a message with no role for the user's.
    message = _from_gemini(raw.get("role") or "user", parts, raw.get("grounding_metadata"))
    message.stopped = stop_reason(raw.get("finish_reason"))
    return message


def from_otel(raw: dict[str, Any]) -> Message:
    message = Message(_role(raw.get("role")), stopped=stop_reason(raw.get("finish_reason")))
    for part in raw.get("parts") or []:
        kind = part.get("type")
        if kind == "text" and "content" in part:
            message.add_text(str(part["content"]))
        elif kind in _OTEL_CALLS:
            message.calls.append(Part(part.get("id"), part.get("name"), part.get("arguments", part.get(kind))))
        elif kind in _OTEL_RESULTS:
            result = structured(part.get("result", part.get("response", part.get(kind))))
            message.results.append(Part(part.get("id"), part.get("name"), result))
        elif file := _attachment(part):
            message.attachments.append(file)
    return message


def from_gemini(raw: dict[str, Any], grounding: Any = None) -> Message:
    return _from_gemini(raw.get("role") or "model", adk_parts.shown_parts(raw), grounding)


def _from_gemini(role: str, parts: list[dict[str, Any]], grounding: Any) -> Message:
    message = Message(_role(role))
    if grounding or not all(map(_BUILT_IN_PARTS.isdisjoint, parts)):
        message.built_in = adk_parts.built_in_calls({"parts": parts}, grounding)
    for part in parts:
        if part.get("thought") and "function_call" not in part:
            continue
        if text := part.get("text") or part.get("audio_transcription", {}).get("text"):
            message.add_text(str(text))
        elif call := part.get("function_call"):
            message.calls.append(Part(call.get("id"), call.get("name"), call.get("args")))
        elif result := part.get("function_response"):
            message.results.append(Part(result.get("id"), result.get("name"), result.get("response")))
            message.attachments += adk_parts.attachments(result) if result.get("parts") else []
        else:
            message.attachments += adk_parts.attachments({"parts": [part]})
    # ADK sends its request for a login in the user's role.
    message.role = "assistant" if message.calls else message.role
    return message
