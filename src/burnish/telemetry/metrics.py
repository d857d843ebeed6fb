"""Prometheus metrics, and the server that shows them."""

from prometheus_client import CollectorRegistry, Counter, Gauge, start_http_server

from burnish.core.errors import InputError


class Metrics:
    def __init__(self, host: str, port: int) -> None:
        registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"burnish_{name}", meaning, labels, registry=registry)

        self.model_requests = counter("model_requests", "Requests to a model.", "model", "status")
        self.input_tokens = counter("input_tokens", "Tokens sent to a model.", "model")
        self.output_tokens = counter("output_tokens", "Tokens that a model wrote, thinking included.", "model")
        self.tool_calls = counter("tool_calls", "Tool calls that an agent asked for.", "tool")
        self.sessions_judged = counter("sessions_judged", "Sessions in quality reports.", "verdict")
        self.gate_decisions = counter("gate_decisions", "Decisions of the release gate.", "outcome")
        self.cycles = counter("cycles", "Cycles that reached an outcome.", "outcome")
        # The label also keeps the gauge from reading 0 before anything is measured.
        self.quality = Gauge("burnish_quality", "The share of scored sessions that pass.", ["of"], registry=registry)
        try:
            self._server, _ = start_http_server(port, host, registry)
        except (OSError, UnicodeError) as error:
            raise InputError(f"Cannot serve metrics on {host}:{port}: {error}.") from error

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
