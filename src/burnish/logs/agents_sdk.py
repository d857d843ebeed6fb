"""What the OpenAI Agents SDK exports for a trace or a span, as a span with OpenInference's attributes."""

import re
from typing import Any

from burnish.logs.scores import LoggedScore
from burnish.logs.signals import signals_of
from burnish.logs.spans import INPUT, KIND, OUTPUT, WHOLE_TRACE, Span, nanoseconds
from burnish.logs.values import packed, structured

OBJECTS = ("trace", "trace.span")
ONLY_AN_ID = "agents_sdk.only_an_id"
HAND_OFF = "agents_sdk.hand_off"
_KINDS = {
    **dict.fromkeys(("generation", "response"), "LLM"),
    **dict.fromkeys(("function", "handoff"), "TOOL"),
    "agent": "AGENT",
    "guardrail": "GUARDRAIL",
}


def read(record: dict[str, Any]) -> list[Span | LoggedScore]:
    if record["object"] != "trace":
        return [_span(record)]
    metadata = structured(record.get("metadata")) or {}
    about = {KIND: "UNKNOWN", "session.id": record.get("group_id"), "metadata": metadata}
    scores = [LoggedScore(("trace", record["id"]), *signal) for signal in signals_of(metadata).items()]
    return [
        Span(record["id"], WHOLE_TRACE, None, record.get("workflow_name") or "", 0, 0, about, {}, "", None),
        *scores,
    ]


def _span(record: dict[str, Any]) -> Span:
    data = structured(record["span_data"])
    kind, name = _KINDS.get(data["type"], "UNKNOWN"), data.get("name") or ""
    attributes = {
        KIND: kind,
        INPUT: packed(data.get("input")),
        OUTPUT: packed(data.get("response") or data.get("output")),
    }
    if kind == "LLM":
        response = data.get("response") or {}
        usage = data.get("usage") or response.get("usage") or {}
        attributes |= {
            "llm.model_name": data.get("model") or response.get("model"),
            "gen_ai.tool.definitions": packed(data.get("tools")),
            "gen_ai.usage.input_tokens": usage.get("input_tokens", usage.get("prompt_tokens")),
            "gen_ai.usage.output_tokens": usage.get("output_tokens", usage.get("completion_tokens")),
            ONLY_AN_ID: data["type"] == "response" and not response,
        }
    elif data["type"] == "handoff":
        name = "transfer_to_" + re.sub(r"\W", "_", str(data.get("to_agent")), flags=re.ASCII).lower()
        attributes |= {HAND_OFF: True, OUTPUT: {"assistant": data.get("to_agent")}}
    if error := structured(record.get("error")):
        error = str((error.get("data") or {}).get("error") or error.get("message") or "error")
    start = nanoseconds(record["started_at"])
    end = nanoseconds(record["ended_at"]) if record.get("ended_at") else start
    return Span(record["trace_id"], record["id"], record.get("parent_id"), name, start, end, attributes, {}, "", error)
