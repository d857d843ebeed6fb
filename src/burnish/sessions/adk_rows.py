"""Gathering the rows of ADK's BigQuery Agent Analytics plugin, in any order, by invocation.

`PluginLog.add` runs for every row of a log, so it keeps only what a Session needs.
"""

import sys
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct

from burnish.sessions.adk_text import early_content
from burnish.sessions.values import load, moment, structured

# The events that a Session is made from, in the order that settles equal timestamps.
_EVENTS = (
    *("USER_MESSAGE_RECEIVED", "INVOCATION_STARTING", "LLM_REQUEST", "LLM_RESPONSE", "LLM_ERROR"),
    *("TOOL_STARTING", "TOOL_COMPLETED", "TOOL_ERROR", "AGENT_RESPONSE"),
    *("AGENT_ERROR", "INVOCATION_ERROR", "INVOCATION_COMPLETED"),
)
_RANKS = {name: rank for rank, name in enumerate(_EVENTS)}
_OPENING = _EVENTS[:2]
_WITH_CONTENT = frozenset(_EVENTS[:9]) - {"INVOCATION_STARTING", "LLM_ERROR"}


class _Adk(Struct, gc=False):
    app_name: str | None = None
    parent_invocation_id: str | None = None


class _Metadata(Struct, gc=False):
    app_name: str | None = None
    state: Any = None


class _Attributes(Struct, gc=False):
    root_agent_name: str | None = None
    model: str | None = None
    finish_reason: str | None = None
    custom_tags: Any = None
    adk: _Adk | None = None
    session_metadata: _Metadata | None = None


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
    attributes: _Attributes | str | None = None
    latency_ms: Any = None
    status: str | None = None
    error_message: str | None = None
    is_truncated: bool | None = None


decode_row = msgspec.json.Decoder(Row, strict=False).decode
_decode_attributes = msgspec.json.Decoder(_Attributes | None).decode
_NO_ATTRIBUTES, _NO_METADATA, _NO_ADK = _Attributes(), _Metadata(), _Adk()


class Event(Struct, gc=False):
    at: datetime
    rank: int
    type: str
    span_id: str | None
    content: dict[str, Any]
    error: str | None


class Invocation(Struct, gc=False):
    session_id: str
    user_id: str | None
    id: str | None
    events: dict[object, Event] = {}
    first: Event | None = None
    agent: str | None = None
    app_name: str | None = None
    trace_id: str | None = None
    parent_id: str | None = None
    """The invocation that used this one's agent as a tool."""
    parent_span_id: str | None = None
    truncated: bool = False
    state: dict[str, Any] | None = None
    state_at: datetime | None = None
    agent_id: Any = None
    version: Any = None
    version_rank: tuple[bool, datetime] | None = None


class PluginLog:
    def __init__(self) -> None:
        self._invocations: dict[tuple[object, ...], Invocation] = {}

    def add(self, row: Row) -> None:
        rank = _RANKS.get(row.event_type.upper())
        if rank is None:
            return
        kind, at = _EVENTS[rank], moment(row.timestamp)
        attributes = row.attributes
        if isinstance(attributes, str):
            attributes = _decode_attributes(attributes or "null")
        attributes = attributes or _NO_ATTRIBUTES
        key = row.session_id, row.user_id, row.invocation_id
        if (run := self._invocations.get(key)) is None:
            user = None if row.user_id is None else str(row.user_id)
            run = self._invocations[key] = Invocation(str(row.session_id), user, row.invocation_id)

        content = _content(kind, row, attributes, run)
        error = row.error_message or ("error" if row.status == "ERROR" else None)
        event = Event(at, rank, kind, row.span_id, content, error)
        # Older plugins give no event_id, and the oldest no span_id either.
        run.events[row.event_id or (at, rank, row.span_id or repr(content))] = event

        metadata, adk, first = attributes.session_metadata or _NO_METADATA, attributes.adk or _NO_ADK, run.first
        if first is None or at < first.at or (at == first.at and rank < first.rank):
            run.first, run.agent = event, attributes.root_agent_name or row.agent
            run.trace_id, run.parent_span_id = row.trace_id, row.parent_span_id
        if not run.app_name:
            run.app_name = metadata.app_name or adk.app_name
        if adk.parent_invocation_id:
            run.parent_id = adk.parent_invocation_id
        state = metadata.state
        if state and isinstance(state, dict) and (run.state_at is None or at < run.state_at):
            run.state, run.state_at = state, at
        # The first version that was served. A turn opens with the state as it was, before its prompt is chosen.
        version_rank = kind in _OPENING, at
        if run.version_rank is None or version_rank < run.version_rank:
            for tags in (attributes.custom_tags, state):
                if isinstance(tags, dict):
                    run.agent_id = tags.get("agent_id") or run.agent_id
                    if (version := tags.get("prompt_version")) is not None:
                        run.version, run.version_rank = version, version_rank

    def drain(self) -> Iterator[tuple[Invocation, list[Invocation]]]:
        """Each of the user's invocations, with those of the agents that it used as tools. Frees each as it goes."""
        runs, self._invocations = list(self._invocations.values()), {}
        by_id = {run.id: run for run in runs}
        # Where the plugin names no parent, the run opens in the span of a call to a tool with its agent's name.
        agents = {run.agent for run in runs}
        callers: dict[object, Invocation] = {
            (event.span_id, tool): run
            for run in runs
            for event in run.events.values()
            if event.type == "TOOL_STARTING" and event.span_id and (tool := event.content.get("tool")) in agents
        }

        def parent(run: Invocation) -> Invocation | None:
            if run.parent_id:
                return by_id.get(run.parent_id)
            opened_in = run.first and run.first.span_id
            return callers.get((run.parent_span_id, run.agent)) or callers.get((opened_in, run.agent))

        used: dict[int, list[Invocation]] = {}
        tops = []
        for run in runs:
            if (caller := parent(run)) and caller is not run:
                used.setdefault(id(caller), []).append(run)
            elif run.events:
                tops.append(run)
        for run in tops:
            inner = used.pop(id(run), [])
            for each in inner:
                inner += used.pop(id(each), [])
            yield run, inner
            run.events = {}


def _content(kind: str, row: Row, attributes: _Attributes, run: Invocation) -> dict[str, Any]:
    if kind not in _WITH_CONTENT:
        latency = structured(row.latency_ms)
        return latency if isinstance(latency, dict) else {"total_ms": latency}
    raw, cut = bytes(row.content), False
    try:
        content = load(raw)
        if isinstance(content, str) and isinstance(content := structured(content), str):
            content, cut = early_content(kind, content) if content not in ("", "null") else ({}, False)
        content = content or {}
        if not isinstance(content, dict) or not isinstance(content.get("tool") or "", str):
            raise ValueError(f"the content of this {kind} row is not in a form that the plugin writes")
    except ValueError:
        run.truncated = True
        raise
    if kind == "LLM_REQUEST":
        # The rest repeats the whole conversation, and every request repeats the prompt.
        prompt = sys.intern(str(content.get("system_prompt") or ""))
        return {"system_prompt": prompt, "model": attributes.model or content.get("model")}
    if cut or row.is_truncated or b"...[TRUNCATED]" in raw:
        run.truncated = True
    if kind == "LLM_RESPONSE":
        tokens = (content.get("usage") or {}).get("total")
        return {"response": content.get("response"), "tokens": tokens, "finish_reason": attributes.finish_reason}
    return content
