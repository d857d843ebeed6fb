"""Traces, logs and metrics. Nothing is sent, and no port is opened, unless the environment asks."""

from burnish.telemetry.process import observe

__all__ = ["observe"]
