"""Starts and ends telemetry for a command, a function's call, or an agent that runs by itself."""

import atexit
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from burnish.core.errors import InputError, describe
from burnish.core.progress import log
from burnish.telemetry.outputs import OUTPUTS

MAX_PORT = 65535
MAX_HOLD_SECONDS = 86400
_SERVICE = "burnish"
_PROTOCOL = "http/protobuf"


@contextmanager
def for_command(port: int | None, hold: int | None) -> Iterator[None]:
    hold = _serve_metrics(port, hold)
    _start(_SERVICE, count_spans=False)
    try:
        yield
    except KeyboardInterrupt:
        hold = 0
        raise
    finally:
        _finish(hold)


@contextmanager
def for_function() -> Iterator[None]:
    """Prints events as JSON and flushes before the reply. A function cannot be scraped, and gets no CPU afterwards."""
    _start(_SERVICE, count_spans=False)
    OUTPUTS.json_lines = True
    try:
        yield
    finally:
        OUTPUTS.json_lines = False
        _finish(hold=0)


def observe(service: str) -> None:
    """Turns on telemetry for an ADK or Pydantic AI agent in a process of its own, as far as the environment asks.

    A second call does nothing, and nor does a call while Burnish runs the agent.
    """
    if not OUTPUTS.started:
        hold = _serve_metrics(None, None)
        _start(service, count_spans=True)
        atexit.register(_finish, hold)


def _serve_metrics(port: int | None, hold: int | None) -> int:
    """Starts the metrics server if a port is set. Returns how many seconds to keep it up after the work ends."""
    port = port or _setting("BURNISH_METRICS_PORT", MAX_PORT)
    if not port:
        if hold:
            raise InputError("--metrics-hold needs --metrics-port.")
        return 0
    from burnish.telemetry.metrics import Metrics

    hold = _setting("BURNISH_METRICS_HOLD", MAX_HOLD_SECONDS) if hold is None else hold
    OUTPUTS.metrics = Metrics(os.environ.get("BURNISH_METRICS_HOST") or "127.0.0.1", port)
    return hold


def _setting(name: str, most: int) -> int:
    text = os.environ.get(name, "").strip() or "0"
    with suppress(ValueError):
        if 0 <= int(text) <= most:
            return int(text)
    raise InputError(f"{name} must be a whole number from 0 to {most}, not {text!r}.")


def _start(service: str, count_spans: bool) -> None:
    OUTPUTS.started = True
    if OUTPUTS.export:
        return
    if signals := [signal for signal in ("TRACES", "LOGS") if _is_wanted(signal)]:
        from burnish.telemetry.export import Export

        try:
            OUTPUTS.export = Export(signals, service)
        except Exception as error:
            log.warning("No telemetry is sent, because an OTEL_* variable is wrong. %s", describe(error))
    if "TRACES" in signals or (count_spans and (OUTPUTS.export or OUTPUTS.metrics)):
        from burnish.telemetry.agents import trace_agents

        trace_agents(OUTPUTS.export, count_spans)


def _is_wanted(signal: str) -> bool:
    def setting(name: str) -> str | None:
        return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")

    exporters = os.environ.get(f"OTEL_{signal}_EXPORTER") or "otlp"
    if not setting("ENDPOINT") or "otlp" not in exporters.lower():
        return False
    if (protocol := setting("PROTOCOL") or _PROTOCOL) != _PROTOCOL:
        log.warning("No %s are sent: Burnish speaks OTLP as %s, not %s.", signal.lower(), _PROTOCOL, protocol)
    return protocol == _PROTOCOL


def _finish(hold: int) -> None:
    if OUTPUTS.export:
        OUTPUTS.export.flush()
    if metrics := OUTPUTS.metrics:
        if hold:
            # The work is done, so Ctrl-C here must not change the exit code.
            with suppress(KeyboardInterrupt):
                log.info("Holding /metrics open for %d seconds. Ctrl-C ends the wait.", hold)
                time.sleep(hold)
        OUTPUTS.metrics = None
        metrics.close()
