"""Latency, tokens, turns and errors, against the configured limits."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from statistics import fmean

from burnish.core.config import Limits
from burnish.core.records import Record
from burnish.core.session import Session


class Metric(Record):
    mean: float | None
    value: float | None
    """What is held to the limit: the 95th percentile over sessions or, for errors, the rate. None if not logged."""
    limit: float
    within_limit: bool


Metrics = dict[str, Metric]
PER_TURN = ("latency_ms", "tokens")
ROOM_OVER_LIVE = 1.5
"""A default limit is a guess, so it is at least this many times what the live prompt takes."""


def had_error(session: Session, passed: bool | None = None) -> bool:
    """Whether a session had an error. A tool's error in a passing session is none, or never looking would win."""
    return not session.complete or bool(session.errors and not passed)


def per_turn(session: Session, given: int = 0) -> Session:
    """The session with its latency and tokens averaged over its turns, less the first `given`, which were not run."""
    if (turns := len(session.turns) - given) <= 1:
        return session
    return session.model_copy(update={name: total / turns for name in PER_TURN if (total := getattr(session, name))})


def operational_metrics(sessions: Sequence[Session], limits: Limits, passed: Sequence[bool | None] = ()) -> Metrics:
    errors = [float(had_error(session, verdict)) for session, verdict in zip_longest(sessions, passed)]
    rate = fmean(errors) if errors else None
    return {
        "latency_ms": _percentile([session.latency_ms for session in sessions], limits.latency_ms),
        "tokens": _percentile([session.tokens for session in sessions], limits.tokens),
        "turns": _percentile([len(session.turns) for session in sessions], limits.turns),
        "error_rate": _metric(rate, rate, limits.error_rate),
    }


def _percentile(measured: Sequence[float | None], limit: float) -> Metric:
    values = sorted(value for value in measured if value is not None)
    if not values:
        return _metric(None, None, limit)
    return _metric(fmean(values), values[math.ceil(0.95 * len(values)) - 1], limit)


def _metric(mean: float | None, value: float | None, limit: float) -> Metric:
    return Metric(mean=mean, value=value, limit=limit, within_limit=value is None or value <= limit)
