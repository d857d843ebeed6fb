"""The scores that Langfuse and Phoenix keep beside traces, as signals."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from burnish.logs.signals import Signals, signals_of


class Score(NamedTuple):
    of: tuple[str, str]
    """span, trace or session, and its id."""
    name: str
    value: Any
    at: float = 0


class Scores:
    def __init__(self) -> None:
        self._by_subject: dict[tuple[str, str], list[tuple[float, str, bool | float]]] = defaultdict(list)
        self.unread: set[str] = set()
        """The names of those with a value that is neither a number nor a known word."""

    def __bool__(self) -> bool:
        return bool(self._by_subject)

    def add(self, score: Score) -> None:
        if signal := signals_of({"signals": {score.name: score.value}}):
            self._by_subject[score.of].append((score.at, score.name, signal[score.name]))
        else:
            self.unread.add(score.name)

    def signals(self, span_ids: Iterable[str], trace_id: str, session_id: str) -> Signals:
        """Of scores with one name, the widest counts, and then the latest."""
        found: Signals = {}
        for subject in (*(("span", each) for each in span_ids), ("trace", trace_id), ("session", session_id)):
            if subject in self._by_subject:
                found |= {name: value for _, name, value in sorted(self._by_subject[subject])}
        return found
