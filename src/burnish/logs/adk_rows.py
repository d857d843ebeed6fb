"""A row of ADK's BigQuery Agent Analytics plugin, and the little of it that a Session needs.

This runs for every row of a log, so the structs decode only the fields that are used.
"""

import sys
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct

from burnish.logs.adk_text import early_content
from burnish.logs.values import load, moment, structured

# The events that a Session is made from, and the field of the content that counts in each.
_FIELDS = {
    "USER_MESSAGE_RECEIVED": "text_summary",
    "INVOCATION_STARTING": None,
    "LLM_REQUEST": "system_prompt",
    "LLM_RESPONSE": "response",
    "LLM_ERROR": None,
    "TOOL_STARTING": "args",
    "TOOL_COMPLETED": "result",
    "TOOL_ERROR": "args",
    "AGENT_RESPONSE": "response",
    "AGENT_ERROR": None,
    "INVOCATION_ERROR": None,
    "INVOCATION_COMPLETED": None,
}
_BY_RANK = tuple(_FIELDS.items())
RANKS = {kind: rank for rank, kind in enumerate(_FIELDS)}
TOOL_EVENTS = frozenset(kind for kind in _FIELDS if kind.startswith("TOOL_"))


class Adk(Struct, gc=False):
    app_name: str | None = None
    parent_invocation_id: str | None = None


class Metadata(Struct, gc=False):
    app_name: str | None = None
    state: Any = None


class Attributes(Struct, gc=False):
    root_agent_name: str | None = None
    model: str | None = None
    finish_reason: str | None = None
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
    attributes: Attributes | str | None = None
    latency_ms: Any = None
    status: str | None = None
    error_message: str | None = None
    is_truncated: bool | None = None


class Event(Struct, gc=False):
    at: datetime
    rank: int
    """Its type's place in a run, which settles equal timestamps."""
    type: str
    error: str | None
    value: Any = None
    """The message, prompt, reply, arguments or result. Of a row with none, the latency."""
    span_id: str | None = None
    name: str | None = None
    """The tool's or the model's."""
    tokens: int | None = None
    finish_reason: str | None = None
    cut: bool = False
    agent: str | None = None


decode_row = msgspec.json.Decoder(Row, strict=False).decode
_decode = msgspec.json.Decoder().decode
_decode_attributes = msgspec.json.Decoder(Attributes | None).decode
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
    # Only a tool's values are kept whole, so only they need the slower parser's limit on nesting.
    content = load(raw) if kind in TOOL_EVENTS else _decode(raw)
    if isinstance(content, str) and isinstance(content := structured(content), str):
        content, cut = early_content(kind, content) if content not in ("", "null") else ({}, False)
    if not isinstance(content := content or {}, dict):
        raise ValueError(f"the content of this {kind} row is not in a form that the plugin writes")
    event.value = content.get(field)
    if kind == "LLM_REQUEST":
        # Every request repeats the prompt. What was cut from one is the conversation, which other rows hold.
        event.value = sys.intern(str(event.value or ""))
        event.name = sys.intern(str(attributes.model or content.get("model") or ""))
        return event
    event.cut = cut or row.is_truncated or raw.find(b"...[TRUNCATED]") >= 0
    if kind == "LLM_RESPONSE":
        tokens = (content.get("usage") or {}).get("total")
        event.span_id, event.tokens = row.span_id, None if tokens is None else int(tokens)
        event.finish_reason = attributes.finish_reason and sys.intern(attributes.finish_reason)
    elif kind in TOOL_EVENTS:
        event.span_id, event.name = row.span_id, str(content.get("tool") or "")
    event.agent = row.agent and sys.intern(row.agent)
    return event
