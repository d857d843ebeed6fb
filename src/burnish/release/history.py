"""The registry's append-only history, and the state that it adds up to. It is light enough for the tick to import."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Literal, get_args

from pydantic import Field

from burnish.core.config import CanarySettings
from burnish.core.records import Record, Stored, now
from burnish.core.store import Store, damaged, load

HISTORY = "prompts/history.json"
VERSIONS = "prompts/versions"
STARTING = "prompts/starting.json"
"""Exists while a new store has its first version and no history yet, which would otherwise look like a loss."""
CYCLE_AUTHOR = "burnish cycle "

Move = Literal["start", "release", "approve", "set", "rollback", "reset"]
"""What changes the live prompt."""
Action = Move | Literal["canary", "hold", "withdraw", "reject", "void", "pause", "resume"]
Fate = Literal["promoted", "rolled_back", "rejected", "void"]
FATES: dict[Action, Fate] = {
    "release": "promoted",
    "approve": "promoted",
    "withdraw": "rolled_back",
    "reject": "rejected",
    "void": "void",
}


class Entry(Record):
    action: Action
    version: int
    author: str
    reason: str
    at: datetime = Field(default_factory=now)
    proposal: str | None = None
    """A hash of the gate record and the author, so that a retry finds what its first try did."""
    canary: CanarySettings | None = None
    """A canary keeps the settings that it started with, because its test is valid only for fixed ones."""
    undone: list[int] = Field(default_factory=list)
    """The versions that a rollback went back over."""


@dataclass(frozen=True)
class Contender:
    """A version that has passed the gate, and is not live yet."""

    version: int
    since: datetime
    reason: str
    canary: CanarySettings | None
    """None while it awaits approval."""

    @classmethod
    def of(cls, entry: Entry) -> "Contender":
        return cls(entry.version, entry.at, entry.reason, entry.canary)

    @property
    def id(self) -> str:
        """Its id, which changes when the canary starts afresh."""
        return f"{self.version}_{self.since:%Y%m%d_%H%M%S_%f}"

    @property
    def ends_at(self) -> datetime:
        return self.since + timedelta(hours=self.canary.max_hours if self.canary else 0)


@dataclass(frozen=True)
class State:
    live: int
    candidate: Contender | None = None
    paused: Entry | None = None
    rejected: frozenset[int] = field(default_factory=frozenset)

    @property
    def canary(self) -> Contender | None:
        """The candidate, if it has traffic. A pause takes its traffic away."""
        return self.candidate if self.candidate and self.candidate.canary and not self.paused else None

    @property
    def pending(self) -> str | None:
        """Why there is no room for another candidate, if there is none."""
        if not self.candidate:
            return None
        name = f"Version {self.candidate.version}"
        if not self.candidate.canary:
            return f"{name} awaits `burnish prompt approve` or `burnish prompt reject`."
        return f"{name} is in a canary{', which is suspended until `burnish resume`' if self.paused else ''}."

    def after(self, entry: Entry) -> "State":
        match entry.action:
            case "canary" | "hold":
                return replace(self, candidate=Contender.of(entry))
            case "withdraw" | "reject":
                return replace(self, candidate=None, rejected=self.rejected | {entry.version})
            case "void":
                return replace(self, candidate=None)
            case "pause" | "resume":
                return replace(self, paused=entry if entry.action == "pause" else None)
        return State(entry.version, None, self.paused, self.rejected.union(entry.undone) - {entry.version})


class History(Stored):
    remedy = (
        "Without it nothing says which version is live or whether Burnish is paused, so nothing is released. "
        "Restore it from a backup, or see `burnish prompt versions` and choose with "
        "`burnish prompt rollback --version N`, `set FILE` or `reset`."
    )

    entries: list[Entry] = Field(min_length=1)

    @property
    def moves(self) -> list[Entry]:
        """The entries that changed the live prompt."""
        return [entry for entry in self.entries if entry.action in get_args(Move)]

    @property
    def state(self) -> State:
        state = State(self.entries[0].version)
        for entry in self.entries:
            state = state.after(entry)
        return state

    def origin(self, version: int) -> tuple[int | None, str]:
        """A version's parent and author, for when its own file cannot say."""
        position = next(n for n, entry in enumerate(self.entries) if entry.version == version)
        parent = History(entries=self.entries[:position]).state.live if position else None
        return parent, self.entries[position].author

    def decision_on(self, version: int) -> Entry | None:
        """The entry that settled a gated version's fate, once there is one."""
        return next((entry for entry in self.entries if entry.version == version and entry.action in FATES), None)


def stored_history(store: Store) -> History | None:
    """None for a store that has never had a prompt."""
    if (history := load(store, HISTORY, History)) or not _has_had_a_history(store):
        return history
    # Another process may have started the store meanwhile.
    if history := load(store, HISTORY, History):
        return history
    raise damaged(store, HISTORY, History)


def stored_numbers(store: Store) -> list[int]:
    """The numbers of the versions that have a file, whether or not the history names them."""
    return [int(found[1]) for name in store.names(VERSIONS) if (found := re.fullmatch(r"([0-9]+)\.json", name))]


def _has_had_a_history(store: Store) -> bool:
    versions = len(stored_numbers(store))
    if versions > 1 or (versions and store.read(STARTING) is None):
        return True
    return any(key.endswith("/start.json") for key in store.keys("cycles"))
