"""Keeps evaluation out of the agent's traces, and gives each production run a trace of its own."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import context, trace

# OpenTelemetry's default sampler records nothing under a parent that is not sampled.
_UNSAMPLED = trace.SpanContext(trace_id=1, span_id=1, is_remote=False, trace_flags=trace.TraceFlags(0))


@contextmanager
def tracing(enabled: bool) -> Iterator[None]:
    parent = trace.INVALID_SPAN if enabled else trace.NonRecordingSpan(_UNSAMPLED)
    token = context.attach(trace.set_span_in_context(parent))
    try:
        yield
    finally:
        context.detach(token)
