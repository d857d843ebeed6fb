"""What Burnish counts and logs. An event holds only names and numbers, never text from a session.

The progress log can quote a session, so it is not exported. terraform/dashboard.tf reads these events by name.
"""

import json
import re
import sys
from collections import defaultdict
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

from burnish.telemetry.outputs import OUTPUTS

if TYPE_CHECKING:
    from opentelemetry.trace import Span

MAX_LABEL_VALUES = 100
OTHER = "other"
_NAME = re.compile(r"[\w./:@~-]{1,200}")
_admitted: dict[str, set[str]] = defaultdict(set)

Value = str | int | float
current_stage: ContextVar["Span | None"] = ContextVar("burnish_stage", default=None)


class Quality(Protocol):
    @property
    def scored(self) -> int: ...
    @property
    def unscored(self) -> int: ...
    @property
    def quality(self) -> float | None: ...


def model_request(model: str, input_tokens: int = 0, output_tokens: int = 0, failed: bool = False) -> None:
    model, status = _bounded("model", model), "error" if failed else "ok"
    if metrics := OUTPUTS.metrics:
        metrics.model_requests.labels(model, status).inc()
        metrics.input_tokens.labels(model).inc(max(input_tokens, 0))
        metrics.output_tokens.labels(model).inc(max(output_tokens, 0))
    emit("model_request", failed, model=model, status=status, input_tokens=input_tokens, output_tokens=output_tokens)


def tool_call(name: str | None) -> None:
    """Counts a tool call. Pass None for a tool that the agent lacks, because an invented name can hold any text."""
    tool = _bounded("tool", name or OTHER)
    if metrics := OUTPUTS.metrics:
        metrics.tool_calls.labels(tool).inc()
    emit("tool_call", tool=tool)


def sessions_judged(report: Quality) -> None:
    passed = round((report.quality or 0) * report.scored)
    counts = {"passed": passed, "failed": report.scored - passed, "unscored": report.unscored}
    for verdict, count in counts.items():
        if metrics := OUTPUTS.metrics:
            metrics.sessions_judged.labels(verdict).inc(count)
        emit("sessions_judged", verdict=verdict, sessions=count)
    quality_measured("traffic", report.quality)


def quality_measured(of: str, quality: float | None) -> None:
    if quality is None:
        return
    if metrics := OUTPUTS.metrics:
        metrics.quality.labels(of).set(quality)
    emit("quality", of=of, quality=quality)


def gate_decided(outcome: str, incumbent: float | None, candidate: float | None) -> None:
    if metrics := OUTPUTS.metrics:
        metrics.gate_decisions.labels(outcome).inc()
    emit("gate_decision", outcome=outcome)
    quality_measured("incumbent", incumbent)
    quality_measured("candidate", candidate)


def cycle_ended(outcome: str) -> None:
    if metrics := OUTPUTS.metrics:
        metrics.cycles.labels(outcome).inc()
    emit("cycle_outcome", outcome=outcome)


def emit(event: str, is_error: bool = False, /, **fields: Value) -> None:
    if OUTPUTS.export:
        OUTPUTS.export.log(event, fields, is_error, current_stage.get())
    if OUTPUTS.json_lines:
        line = {"severity": "ERROR" if is_error else "INFO", "message": event, "event": event, **fields}
        sys.stdout.write(json.dumps(line) + "\n")
        sys.stdout.flush()


def _bounded(label: str, value: str) -> str:
    admitted = _admitted[label]
    if len(admitted) < MAX_LABEL_VALUES and _NAME.fullmatch(value):
        admitted.add(value)
    return value if value in admitted else OTHER
