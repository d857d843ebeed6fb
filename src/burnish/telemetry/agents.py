"""Gives ADK and Pydantic AI a tracer. In an agent's own process there is no Meter, so their spans are counted too."""

import os

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

from burnish.telemetry import events
from burnish.telemetry.export import Export
from burnish.telemetry.sampling import guard

_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
# Only these scopes are counted, because an MCP client or a model's SDK adds a second span for the same call.
_FRAMEWORKS = ("gcp.vertex.agent", "pydantic-ai")


def trace_agents(export: Export | None, count_spans: bool) -> None:
    """Sets a tracer provider if there is none. One that is already set keeps its own exporters."""
    provider = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider):
        provider = TracerProvider(resource=export.resource if export else None, shutdown_on_exit=False)
        if export:
            provider.add_span_processor(export.spans)
        trace.set_tracer_provider(provider)
    if isinstance(provider, TracerProvider):
        guard(provider, record_all=count_spans)
    if count_spans and hasattr(provider, "add_span_processor"):
        provider.add_span_processor(_Counting())
    # Without this setting ADK's spans hold no question or answer, so no contract could be checked on them.
    if export and "ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS" not in os.environ:
        os.environ.setdefault(_CONTENT, "SPAN_ONLY")


class _Counting(SpanProcessor):
    def __init__(self) -> None:
        self._real_tools: set[str] = set()

    def on_end(self, span: ReadableSpan) -> None:
        if not (span.instrumentation_scope and span.instrumentation_scope.name in _FRAMEWORKS):
            return
        attributes, failed = span.attributes or {}, not span.status.is_ok
        operation = attributes.get("gen_ai.operation.name")
        with trace.use_span(trace.NonRecordingSpan(span.context)):
            if operation in ("chat", "generate_content"):
                counts = (attributes.get(f"gen_ai.usage.{side}_tokens") for side in ("input", "output"))
                read, written = (count if isinstance(count, int) else 0 for count in counts)
                events.model_request(str(attributes.get("gen_ai.request.model")), read, written, failed)
            elif operation == "execute_tool" and span.name != "execute_tool (merged)":
                name = str(attributes.get("gen_ai.tool.name"))
                # A span does not say whether the agent has the tool, but a call to an invented one always fails.
                if not (failed or "error.type" in attributes):
                    self._real_tools.add(name)
                events.tool_call(name if name in self._real_tools else None)
