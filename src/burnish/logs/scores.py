"""The scores that Langfuse and Phoenix keep beside traces, as signals."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from burnish.logs.signals import Signals, signals_of


class LoggedScore(NamedTuple):
    of: tuple[str, str]
    """What is scored: "span", "trace" or "session", and its id."""
    name: str
    value: Any
    at: float = 0


class LoggedScores:
    def __init__(self) -> None:
        self._by_subject: dict[tuple[str, str], list[tuple[float, str, bool | float]]] = defaultdict(list)
        self.unread: set[str] = set()
        """The names of scores whose value is neither a number nor a known word."""

    def __bool__(self) -> bool:
        return bool(self._by_subject)

    def add(self, score: LoggedScore) -> None:
        if signal := signals_of({"signals": {score.name: score.value}}):
            self._by_subject[score.of].append((score.at, score.name, signal[score.name]))
        else:
            self.unread.add(score.name)

    def signals(self, span_ids: Iterable[str], trace_id: str, session_id: str) -> Signals:
        """A run's signals. For one name, a session's score beats a trace's, then a span's, and then an earlier one."""
        found: Signals = {}
        for subject in (*(("span", each) for each in span_ids), ("trace", trace_id), ("session", session_id)):
            if subject in self._by_subject:
                found |= {name: value for _, name, value in sorted(self._by_subject[subject])}
        return found
