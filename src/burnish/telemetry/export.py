"""Sends spans and logs over OTLP/HTTP. The SDK reads the OTEL_* variables."""

import logging
import os
import threading
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from opentelemetry import trace
from opentelemetry._logs import SeverityNumber
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from burnish.core.progress import log

FLUSH_SECONDS = 2
_SCOPE = "burnish"

Attributes = Mapping[str, str | int | float]


class Export:
    def __init__(self, signals: Collection[str], service: str) -> None:
        self.resource = Resource.create({SERVICE_NAME: service}).merge(OTELResourceDetector().detect())
        self.spans = BatchSpanProcessor(OTLPSpanExporter()) if "TRACES" in signals else SpanProcessor()
        # This is not made the global provider, because ADK would then log evaluation runs to it.
        self._logs = LoggerProvider(self.resource, shutdown_on_exit=False)
        if "LOGS" in signals:
            self._logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
        self._logger = self._logs.get_logger(_SCOPE)
        self._tracer = self._own_tracer()
        self._patience = float(os.environ.get("OTEL_EXPORTER_OTLP_TIMEOUT") or FLUSH_SECONDS)
        self._losses = _Losses(logging.ERROR)
        logging.getLogger("opentelemetry.exporter").addHandler(self._losses)

    def root_span(self, trace_id: int, root_id: int, name: str, attributes: Attributes) -> trace.Span:
        nowhere = trace.set_span_in_context(trace.INVALID_SPAN)
        return self._own_tracer(_FixedIds(trace_id, root_id)).start_span(name, nowhere, attributes=attributes)

    def stage_span(self, trace_id: int, root_id: int, name: str, attributes: Attributes) -> trace.Span:
        root = trace.NonRecordingSpan(trace.SpanContext(trace_id, root_id, is_remote=True))
        return self._tracer.start_span(name, trace.set_span_in_context(root), attributes=attributes)

    def end(self, span: trace.Span, error: str | None) -> None:
        if error:
            span.set_status(trace.StatusCode.ERROR, error)
        span.end()

    def log(self, event: str, fields: Attributes, is_error: bool, stage: trace.Span | None) -> None:
        current = trace.get_current_span()
        span = stage or (current if current.get_span_context().trace_flags.sampled else trace.INVALID_SPAN)
        severity = SeverityNumber.ERROR if is_error else SeverityNumber.INFO
        self._logger.emit(
            timestamp=time.time_ns(),
            context=trace.set_span_in_context(span),
            severity_number=severity,
            severity_text=severity.name,
            event_name=f"burnish.{event}",
            body=" ".join([event, *(f"{key}={value}" for key, value in fields.items())]),
            attributes={"event": event, **fields},
        )

    def flush(self) -> None:
        """Flushes in threads with a deadline, because the SDK ignores its timeout when a collector is down."""
        threads = [threading.Thread(target=each.force_flush, daemon=True) for each in (self.spans, self._logs)]
        deadline = time.monotonic() + self._patience
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
        if self._losses.seen or any(thread.is_alive() for thread in threads):
            log.warning("Some telemetry was not delivered. Check the collector and the OTEL_EXPORTER_OTLP_* variables.")
        self._losses.seen = False

    def _own_tracer(self, ids: IdGenerator | None = None) -> trace.Tracer:
        """A tracer that samples every span, since cycles are few."""
        provider = TracerProvider(ALWAYS_ON, self.resource, shutdown_on_exit=False, id_generator=ids)
        provider.add_span_processor(self.spans)
        return provider.get_tracer(_SCOPE)


class _Losses(logging.Handler):
    """Notices dropped batches, which an exporter reports only in its log."""

    seen = False

    def emit(self, record: logging.LogRecord) -> None:
        self.seen = True


@dataclass
class _FixedIds(IdGenerator):
    trace_id: int
    span_id: int

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id
