"""One trace for each cycle. Its ids come from the cycle's id, so any process can add to it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from burnish.core.errors import OutOfTime
from burnish.telemetry import events
from burnish.telemetry.outputs import OUTPUTS

_RESULT_FIELDS = {"outcome", "version_before", "version_after", "quality_before", "quality_after", "model_calls", "usd"}


def trace_ids(cycle_id: str) -> tuple[int, int]:
    """The ids of a cycle's trace and of its root span."""
    hashed = hashlib.sha256(cycle_id.encode()).digest()
    return int.from_bytes(hashed[:16]), int.from_bytes(hashed[16:24])


@contextmanager
def stage(cycle_id: str | None, name: str, **attributes: events.Value) -> Iterator[None]:
    """Traces a stage. The span is never made current, so no library can put a prompt in the cycle's trace."""
    if not (cycle_id and OUTPUTS.export):
        yield
        return
    span = OUTPUTS.export.stage_span(*trace_ids(cycle_id), name, _prefixed({"cycle_id": cycle_id, **attributes}))
    token, status = events.current_stage.set(span), "done"
    try:
        yield
    except OutOfTime:
        status = "paused"
        raise
    except BaseException as error:
        # Only the type is reported, because the message may quote a session.
        status = type(error).__name__
        raise
    finally:
        failed = status not in ("done", "paused")
        events.emit("stage", failed, cycle_id=cycle_id, stage=name, status=status)
        events.current_stage.reset(token)
        OUTPUTS.export.end(span, status if failed else None)


def recorded(cycle_id: str, name: str, record: Any) -> None:
    """Reports a record that the journal has just created. That happens once, however often a stage is retried."""
    match name:
        case "start" if OUTPUTS.export:
            # A span is sent only when it ends. The root ends at once, so that a cycle that crashes still has one.
            attributes = _prefixed({"cycle_id": cycle_id, "version_before": record.version})
            OUTPUTS.export.root_span(*trace_ids(cycle_id), "cycle", attributes).end()
        case "quality":
            events.sessions_judged(record)
        case "gate":
            events.gate_decided(record.outcome, record.before.value, record.after.value)
        case "result":
            with stage(cycle_id, name, **record.model_dump(include=_RESULT_FIELDS, exclude_none=True)):
                events.cycle_ended(record.outcome)


def _prefixed(attributes: dict[str, events.Value]) -> dict[str, events.Value]:
    return {f"burnish.{key}": value for key, value in attributes.items()}
