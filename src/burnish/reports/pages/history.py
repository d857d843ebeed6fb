"""What the history page says: quality and cost, version by version. It holds no text from a session."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from burnish.core.commands import Commands
from burnish.cycle.journal import LIVE_MEASURE, RESULT, Journal, cycle_ids
from burnish.cycle.records import CycleResult, LiveMeasure
from burnish.release.history import CYCLE_AUTHOR, Entry, History
from burnish.release.registry import PromptVersion
from burnish.reports.pages.content import Basis
from burnish.scoring.metrics import Metrics
from burnish.wiring.project import Project

MAX_CYCLES = 200
_PLOTTED_VERSIONS = 12
_WORDS = {
    "hold": "Held for approval",
    "canary": "Put in a canary",
    "release": "Released",
    "approve": "Approved",
    "reject": "Rejected",
    "withdraw": "Rolled back from its canary",
    "void": "Voided",
    "set": "Set",
    "rollback": "Restored",
    "reset": "Restored",
}
_STATES = {"hold": "Awaits approval", "canary": "In a canary"}


@dataclass(frozen=True)
class HistoryEvent:
    """Something that was decided about one version."""

    words: str
    tone: str
    entry: Entry

    @property
    def who(self) -> str:
        return "its cycle" if self.entry.author.startswith(CYCLE_AUTHOR) else self.entry.author

    @property
    def state(self) -> str:
        """Of the version, until the next event."""
        return _STATES.get(self.entry.action, self.words)


@dataclass(frozen=True)
class Measured:
    quality: float | None
    interval: tuple[float, float] | None
    basis: Basis
    metrics: Metrics


@dataclass(frozen=True)
class VersionRow:
    version: PromptVersion
    status: str
    reading: Measured | None
    """The latest."""
    cycles: Sequence[CycleResult]
    """Those that ran since the version before it was made, up to the one that made it."""

    def mean(self, metric: str) -> float | None:
        return self.reading.metrics[metric].mean if self.reading and metric in self.reading.metrics else None

    @property
    def model_calls(self) -> int | None:
        return sum(cycle.model_calls for cycle in self.cycles) if self.cycles else None

    @property
    def usd(self) -> float | None:
        return sum(cycle.usd for cycle in self.cycles) or None


@dataclass(frozen=True)
class Bars:
    title: str
    unit: str
    values: Sequence[float | None]

    @property
    def top(self) -> float:
        """A round number at or above every value."""
        most = max(filter(None, self.values), default=1)
        power = 10.0 ** math.floor(math.log10(most))
        return next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= most)


@dataclass(frozen=True)
class HistoryContent:
    app_name: str
    history: History
    versions: Sequence[VersionRow]
    cycles: Sequence[CycleResult]
    commands: Commands

    def events(self, version: int | None) -> list[HistoryEvent]:
        return [] if version is None else events_of(version, self.history)

    @property
    def plotted(self) -> Sequence[VersionRow]:
        return self.versions[-_PLOTTED_VERSIONS:]

    @property
    def costs(self) -> list[Bars]:
        rows = self.plotted
        charts = [
            Bars("Tokens per session", "tokens", [row.mean("tokens") for row in rows]),
            Bars("Latency per session", "latency_ms", [row.mean("latency_ms") for row in rows]),
            Bars("Model calls in the cycles before it", "calls", [row.model_calls for row in rows]),
            Bars("Cost of the cycles before it", "usd", [row.usd for row in rows]),
            Bars("Characters in the prompt", "characters", [len(row.version.text) for row in rows]),
        ]
        return [chart for chart in charts if any(chart.values)]


def of_project(project: Project) -> HistoryContent:
    history, versions = project.registry.history(), project.registry.versions()
    dated = [
        (version.created_at, number, Measured(rate.value, rate.interval, "held_out", {}))
        for version in versions
        if version.gate and version.parent is not None
        for number, rate in ((version.parent, version.gate.before), (version.version, version.gate.after))
        if rate.scored
    ]
    cycles = []
    for cycle_id in cycle_ids(project.store)[-MAX_CYCLES:]:
        journal = Journal(project.store, cycle_id)
        if result := journal.read_if_whole(RESULT, CycleResult):
            cycles.append(result)
            found = _readings(result, journal.read_if_whole(LIVE_MEASURE, LiveMeasure))
            dated += [(result.finished_at, number, each) for number, each in found.items() if each.quality is not None]
    readings: dict[int, Measured] = {}
    for _, number, each in sorted(dated, key=lambda reading: reading[0]):
        # A gate's summary has no tokens or latency, so the earlier ones stay.
        readings[number] = replace(each, metrics=each.metrics or readings.get(number, each).metrics)

    def reached(cycle: CycleResult) -> int | None:
        later = (each.version for each in versions if each.created_at > cycle.finished_at)
        return cycle.candidate_version or next(later, None)

    def row(version: PromptVersion) -> VersionRow:
        own = [cycle for cycle in cycles if reached(cycle) == version.version]
        return VersionRow(version, _status(version.version, history), readings.get(version.version), own)

    return HistoryContent(project.config.app_name, history, list(map(row, versions)), cycles, project.commands)


def _readings(result: CycleResult, live: LiveMeasure | None) -> dict[int, Measured]:
    basis = result.quality_basis
    found = {
        result.version_before: Measured(result.quality_before, result.interval_before, basis, result.metrics_before)
    }
    if result.candidate_version is not None:
        metrics = result.metrics_after or {}
        found[result.candidate_version] = Measured(result.quality_after, result.interval_after, basis, metrics)
    if live and live.after.scored:
        found[live.version] = Measured(live.after.quality, live.after.interval, "traffic", live.after.metrics)
    return found


def _status(number: int, history: History) -> str:
    state = history.state
    if number == state.live:
        return "live"
    if state.candidate and state.candidate.version == number:
        return "in a canary" if state.candidate.canary else "awaits approval"
    was_live = any(move.version == number for move in history.moves)
    if number in state.rejected:
        decision = history.decision_on(number)
        return "rolled back" if was_live or (decision and decision.action == "withdraw") else "rejected"
    return "replaced" if was_live else "void"


def events_of(version: int, history: History) -> list[HistoryEvent]:
    events: list[HistoryEvent] = []
    for entry in history.entries:
        if version in entry.undone:
            events.append(HistoryEvent("Rolled back", "bad", entry))
        elif entry.version == version and (action := entry.action) in _WORDS:
            words = "Promoted from its canary" if action == "release" and events else _WORDS[action]
            tone = "open" if action in _STATES else {"reject": "bad", "withdraw": "bad", "void": "plain"}.get(action)
            events.append(HistoryEvent(words, tone or "good", entry))
    return events
