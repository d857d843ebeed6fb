"""A row of ADK's BigQuery Agent Analytics plugin, and the little of it that a Session needs.

This runs for every row of a log, so the structs decode only the fields that are used.
"""

import re
import sys
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct

from burnish.core.session import Attachment
from burnish.logs.adk_parts import CODE_OUTPUT, described_file, executed_code
from burnish.logs.adk_text import early_content
from burnish.logs.messages import moved_instruction
from burnish.logs.values import load, moment, structured

# The events that a Session is made from, and the field of the content that counts in each.
_FIELDS = {
    "USER_MESSAGE_RECEIVED": "text_summary",
    "INVOCATION_STARTING": None,
    "LLM_REQUEST": "system_prompt",
    "LLM_RESPONSE": "response",
    "LLM_ERROR": None,
    "HITL_INPUT_REQUEST": "args",
    "TOOL_PAUSED": None,
    "TOOL_STARTING": "args",
    "TOOL_COMPLETED": "result",
    "HITL_INPUT_REQUEST_COMPLETED": "result",
    "TOOL_ERROR": "args",
    "NODE_OUTPUT": "",
    "NODE_ERROR": "error_code",
    "AGENT_RESPONSE": "response",
    "AGENT_ERROR": None,
    "INVOCATION_ERROR": None,
    "INVOCATION_COMPLETED": None,
}
_SAME_AS = {"HITL_INPUT_REQUEST": "TOOL_STARTING", "HITL_INPUT_REQUEST_COMPLETED": "TOOL_COMPLETED"}
_BY_RANK = tuple((_SAME_AS.get(kind, kind), field) for kind, field in _FIELDS.items())
RANKS = {kind: rank for rank, kind in enumerate(_FIELDS)}
TOOL_EVENTS = frozenset({"TOOL_STARTING", "TOOL_COMPLETED", "TOOL_ERROR"})
RESUMED = "RESUMED"
"""The type given to a message from the user that only answers paused calls."""
_FILE_MARKS = ("[BINARY DATA]", "[MEDIA OFFLOADED]", "[UPLOAD FAILED]")
_RESPONSES = re.compile(r"Function response: \S+(?: \| Function response: \S+)*")


class Adk(Struct, gc=False):
    app_name: str | None = None
    parent_invocation_id: str | None = None


class Metadata(Struct, gc=False):
    app_name: str | None = None
    state: Any = None


class Usage(Struct, gc=False):
    candidates_token_count: int | None = None
    thoughts_token_count: int | None = None
    tool_use_prompt_token_count: int | None = None
    """What the provider's own tools gave the model. It is the only sign that a built-in search ran."""


class Attributes(Struct, gc=False):
    root_agent_name: str | None = None
    model: str | None = None
    finish_reason: str | None = None
    usage_metadata: Usage | str | None = None
    custom_tags: Any = None
    adk: Adk | None = None
    session_metadata: Metadata | None = None


class Row(Struct, gc=False):
    timestamp: str | float
    event_type: str
    session_id: str | int
    event_id: str | None = None
    agent: str | None = None
    user_id: str | int | None = None
    invocation_id: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    # BigQuery exports a JSON column either as JSON or as a string that holds JSON.
    content: Raw = Raw(b"null")
    content_parts: Raw = Raw(b"null")
    attributes: Attributes | str | None = None
    latency_ms: Any = None
    status: str | None = None
    error_message: str | None = None
    is_truncated: bool | None = None


class Event(Struct, gc=False):
    at: datetime
    rank: int
    """The usual place of this event type in a run. It orders events that have equal timestamps."""
    type: str
    error: str | None
    value: Any = None
    """The message, prompt, reply, arguments or result. A row with none of those has its latency here."""
    span_id: str | None = None
    name: str | None = None
    """The name of the tool or the model."""
    tokens: int | None = None
    finish_reason: str | None = None
    cut: bool = False
    agent: str | None = None
    more: Any = None
    """A message's attachments, the code that ran before a request, or a reply's `Usage`."""


decode_row = msgspec.json.Decoder(Row, strict=False).decode
_decode = msgspec.json.Decoder().decode
_decode_attributes = msgspec.json.Decoder(Attributes | None, strict=False).decode
_NO_ATTRIBUTES = Attributes()


def attributes_of(row: Row) -> Attributes:
    attributes = row.attributes
    return (_decode_attributes(attributes or "null") if isinstance(attributes, str) else attributes) or _NO_ATTRIBUTES


def event_of(row: Row, rank: int, attributes: Attributes) -> Event:
    kind, field = _BY_RANK[rank]
    event = Event(moment(row.timestamp), rank, kind, row.error_message or ("error" if row.status == "ERROR" else None))
    if field is None:
        latency = row.latency_ms and structured(row.latency_ms)
        event.value = latency.get("total_ms") if isinstance(latency, dict) else latency
        return event
    raw, cut = bytes(row.content), False
    if kind == "NODE_OUTPUT":
        event.value, event.cut = structured(load(raw)), bool(row.is_truncated)
        return event
    # Only a tool's values are kept whole, so only they need the slower parser's limit on nesting.
    content = load(raw) if kind in TOOL_EVENTS else _decode(raw)
    if isinstance(content, str) and isinstance(content := structured(content), str):
        content, cut = early_content(kind, content) if content not in ("", "null") else ({}, False)
    if not isinstance(content := content or {}, dict):
        raise ValueError(f"the content of this {kind} row is not in a form that the plugin writes")
    event.value = content.get(field)
    if kind == "LLM_REQUEST":
        # Prompts are interned, because every request repeats one. A cut request is no loss, since other rows hold the
        # conversation.
        *earlier, last = [str(each.get("content")) for each in content.get("prompt") or [{}]]
        moved = next(filter(None, map(moved_instruction, reversed(earlier))), None)
        event.value = sys.intern("\n\n".join(filter(None, [moved, str(event.value or "")])))
        if earlier and last.startswith(CODE_OUTPUT):
            event.more = executed_code(earlier[-1], last)
        event.name = sys.intern(str(attributes.model or content.get("model") or ""))
        return event
    event.cut = cut or row.is_truncated or raw.find(b"...[TRUNCATED]") >= 0
    if kind == "LLM_RESPONSE":
        tokens = (content.get("usage") or {}).get("total")
        event.span_id, event.tokens = row.span_id, None if tokens is None else int(tokens)
        event.finish_reason = attributes.finish_reason and sys.intern(attributes.finish_reason)
        event.more = attributes.usage_metadata if isinstance(attributes.usage_metadata, Usage) else None
    elif kind == "USER_MESSAGE_RECEIVED":
        _read_parts(event, structured(_decode(bytes(row.content_parts))) or [])
    elif kind in TOOL_EVENTS:
        event.span_id, event.name = row.span_id, str(content.get("tool") or "")
    event.agent = row.agent and sys.intern(row.agent)
    return event


def _read_parts(message: Event, parts: list[dict[str, Any]]) -> None:
    """Reads from a user message's parts what its summary leaves out: files, and text that was moved to a bucket."""
    is_typed = bool(parts) and all(part.get("mime_type") == "text/plain" for part in parts)
    if isinstance(message.value, str) and _RESPONSES.fullmatch(message.value) and not is_typed:
        message.type = RESUMED
    files = []
    for part in parts:
        text, mode = part.get("text") or "", part.get("storage_mode")
        if mode == "EXTERNAL_URI" or text in _FILE_MARKS:
            files.append(Attachment(mime_type=part.get("mime_type")))
        elif mode == "GCS_REFERENCE":
            message.cut = True
        elif file := described_file(text):
            files.append(file)
    message.more = files or None
