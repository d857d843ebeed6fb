"""Keeps evaluation out of the agent's traces, and gives each production run a trace of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry import context, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult

# The parent of evaluation runs. It is not sampled, so a tool's service that follows its parent records nothing either.
_EVALUATION = trace.SpanContext(trace_id=1, span_id=1, is_remote=False, trace_flags=trace.TraceFlags(0))


@contextmanager
def tracing(enabled: bool) -> Iterator[None]:
    # The agent's module may have set a provider of its own.
    if isinstance(provider := trace.get_tracer_provider(), TracerProvider):
        guard(provider)
    parent = trace.INVALID_SPAN if enabled else trace.NonRecordingSpan(_EVALUATION)
    token = context.attach(trace.set_span_in_context(parent))
    try:
        yield
    finally:
        context.detach(token)


def guard(provider: TracerProvider, record_all: bool = False) -> None:
    """With `record_all`, a span that is sampled away is still shown to processors, though never exported."""
    if not isinstance(provider.sampler, _Guarded):
        provider.sampler = _Guarded(provider.sampler, record_all)


class _Guarded(Sampler):
    """Drops evaluation spans, which samplers such as always_on and traceidratio would keep despite their parent."""

    def __init__(self, chosen: Sampler, record_all: bool) -> None:
        self._chosen, self._record_all = chosen, record_all

    def should_sample(
        self, parent_context: context.Context | None, trace_id: int, *args: Any, **kwargs: Any
    ) -> SamplingResult:
        if trace_id == _EVALUATION.trace_id:
            return SamplingResult(Decision.DROP)
        result = self._chosen.should_sample(parent_context, trace_id, *args, **kwargs)
        if self._record_all and result.decision is Decision.DROP:
            # The SDK passes name, kind and attributes by position, and keeps only the attributes that it gets back.
            return SamplingResult(Decision.RECORD_ONLY, args[2], result.trace_state)
        return result

    def get_description(self) -> str:
        return self._chosen.get_description()
