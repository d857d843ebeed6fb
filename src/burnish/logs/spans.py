"""Spans, from OTLP JSON, Tempo's and Jaeger's exports, and flat lists."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from burnish.logs.values import hex_id, moment

# OpenInference's attributes. Langfuse's observations and the Agents SDK's spans are given them too.
KIND, INPUT, OUTPUT = "openinference.span.kind", "input.value", "output.value"
OTLP_KEYS = ("resourceSpans", "resource_spans", "batches")
WHOLE_TRACE = "trace"
"""The id of a span that stands for the record of a trace as a whole."""

_OPERATIONS = {
    **dict.fromkeys(("invoke_agent", "invoke_workflow"), "agent"),
    **dict.fromkeys(("chat", "generate_content", "text_completion"), "model"),
    "execute_tool": "tool",
}
# Older releases name no operation.
_NAMES = {"invocation": "agent", "agent run": "agent", "call_llm": "model", "running tool": "tool"}
_OTLP_IDS = (("traceId", "trace_id"), ("spanId", "span_id"), ("parentSpanId", "parent_span_id"))
_ERROR_CODES = ("2", "ERROR", "STATUS_CODE_ERROR")


@dataclass(slots=True)
class Span:
    trace_id: str
    id: str
    parent_id: str | None
    name: str
    start_ns: int
    end_ns: int
    attributes: dict[str, Any]
    resource: dict[str, Any]
    scope: str
    error: str | None
    role: str | None = field(init=False)
    """agent, model or tool, if it is one of those by the GenAI conventions."""

    def __post_init__(self) -> None:
        self.role = self._role()

    def _role(self) -> str | None:
        if self.name.startswith("agent_run ["):
            return "agent"
        # An MCP client and its server each add a span to the agent's own for the same call.
        if "mcp.method.name" in self.attributes and not self.name.startswith(("execute_tool", "running tool")):
            return None
        if self.scope == "pydantic-ai" and self.name.endswith(" run") and "agent_name" in self.attributes:
            return "agent"
        name = self.name.partition(" [")[0].partition(": ")[0]
        return _OPERATIONS.get(str(self.attributes.get("gen_ai.operation.name"))) or _NAMES.get(name)


def from_otlp(document: dict[str, Any]) -> Iterator[Span]:
    """Reads OTLP JSON, including the older keys that Tempo uses: `batches` and `instrumentationLibrarySpans`."""
    for batch in _first(document, *OTLP_KEYS) or []:
        resource = _pairs((batch.get("resource") or {}).get("attributes"))
        for group in _first(batch, "scopeSpans", "scope_spans", "instrumentationLibrarySpans") or []:
            scope = (_first(group, "scope", "instrumentationLibrary") or {}).get("name", "")
            for span in group.get("spans") or []:
                events = (_pairs(event.get("attributes")) for event in span.get("events") or [])
                yield Span(
                    *_ids(*[span.get(name) or span.get(other) for name, other in _OTLP_IDS]),
                    name=span.get("name") or "",
                    start_ns=int(_first(span, "startTimeUnixNano", "start_time_unix_nano") or 0),
                    end_ns=int(_first(span, "endTimeUnixNano", "end_time_unix_nano") or 0),
                    attributes=_pairs(span.get("attributes")),
                    resource=resource,
                    scope=scope,
                    error=_error(span.get("status") or {}, events),
                )


def from_jaeger(trace: dict[str, Any]) -> Iterator[Span]:
    resources = {
        key: _tags(process.get("tags")) | {"service.name": process.get("serviceName")}
        for key, process in (trace.get("processes") or {}).items()
    }
    for span in trace["spans"]:
        tags = _tags(span.get("tags"))
        parents = (each["spanID"] for each in span.get("references") or [] if each.get("refType") == "CHILD_OF")
        code = "ERROR" if tags.get("error") in (True, "true") else tags.get("otel.status_code")
        events = (_tags(entry.get("fields")) for entry in span.get("logs") or [])
        yield Span(
            *_ids(span["traceID"], span["spanID"], next(parents, span.get("parentSpanID"))),
            name=span["operationName"],
            start_ns=int(span["startTime"]) * 1000,
            end_ns=(int(span["startTime"]) + int(span["duration"])) * 1000,
            attributes=tags,
            resource=resources.get(span.get("processID"), {}),
            scope=_first(tags, "otel.scope.name", "otel.library.name") or "",
            error=_error({"code": code, "message": tags.get("otel.status_description")}, events),
        )


def from_flat(span: dict[str, Any]) -> Span:
    """One span as an object of its own, as OpenTelemetry's Python SDK prints it."""
    ids = span.get("context") or span
    events = (event.get("attributes") or {} for event in _first(span, "span_events", "events") or [])
    start, end = nanoseconds(span["start_time"]), nanoseconds(span["end_time"])
    return Span(
        *_ids(ids["trace_id"], ids["span_id"], _first(span, "parent_span_id", "parent_id")),
        name=span["name"],
        start_ns=start,
        end_ns=end,
        attributes=dict(span.get("attributes") or {}),
        resource=dict((span.get("resource") or {}).get("attributes") or {}),
        scope=(span.get("scope") or {}).get("name", ""),
        error=_error(span.get("status") or {}, events),
    )


def nanoseconds(time: str | float) -> int:
    return round(moment(time).timestamp() * 1e6) * 1000


def _first(record: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if value := record.get(key):
            return value
    return None


def _ids(trace: str | None, span: str | None, parent: str | None) -> tuple[str, str, str | None]:
    parent = hex_id(parent, 16) if parent else ""
    return hex_id(trace or ""), hex_id(span or "", 16), parent if parent.strip("0") else None


def _error(status: dict[str, Any], events: Iterable[dict[str, Any]]) -> str | None:
    """The span's error, if any. An exception that ended the span counts even under status OK."""
    raised = [event for event in events if "exception.type" in event or "exception.message" in event]
    failed = str(_first(status, "code", "status_code")).upper() in _ERROR_CODES
    if not failed and not any(str(event.get("exception.escaped")).lower() == "true" for event in raised):
        return None
    logged = _first(raised[-1], "exception.message", "exception.type") if raised else None
    return str(logged or _first(status, "message", "description") or "error")


def _tags(tags: list[dict[str, Any]] | None) -> dict[str, Any]:
    return {tag["key"]: tag.get("value") for tag in tags or []}


def _pairs(attributes: list[dict[str, Any]] | None) -> dict[str, Any]:
    return {
        pair["key"]: typed["stringValue"] if "stringValue" in (typed := pair.get("value") or {}) else _value(typed)
        for pair in attributes or []
    }


def _value(typed: dict[str, Any]) -> Any:
    for kind, value in typed.items():
        if kind.startswith("array"):
            return [_value(item) for item in value.get("values") or []]
        if kind.startswith("kvlist"):
            return _pairs(value.get("values"))
        return int(value) if kind.startswith("int") else value
    return None
