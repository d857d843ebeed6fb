"""What has been spent on models and queries, kept in the store."""

import re
import uuid
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from burnish.core.config import Budget
from burnish.core.progress import log
from burnish.core.records import Stored, now
from burnish.core.store import Store, create

_UNITS_PER_USD = 10**9
_ENTRY = re.compile(r"[^.]*\.(-?\d+)\.(-?\d+)\.(-?\d+)\.")


@dataclass(frozen=True)
class Spending:
    model_calls: int = 0
    agent_runs: int = 0
    usd: float = 0.0

    def __add__(self, other: "Spending") -> "Spending":
        return Spending(self.model_calls + other.model_calls, self.agent_runs + other.agent_runs, self.usd + other.usd)

    def __sub__(self, other: "Spending") -> "Spending":
        return self + Spending(-other.model_calls, -other.agent_runs, -other.usd)


@dataclass(frozen=True)
class Ledger:
    """Spending as a folder of files with the amounts in their names. One listing sums it, and writers never clash."""

    store: Store
    folder: str
    cycle_id: str | None = None
    spare: str | None = None
    """A second folder with a copy of each entry, so that a lost file does not lower the total."""

    @classmethod
    def of_today(cls, store: Store) -> "Ledger":
        folder = f"spending/{now():%Y-%m-%d}"
        return cls(store, folder, spare=f"{folder}.spare")

    @property
    def _folders(self) -> list[str]:
        return [self.folder, self.spare] if self.spare else [self.folder]

    def total(self, step: str | None = None) -> Spending:
        names = (name for folder in self._folders for name in self.store.names(folder))
        entries = {name: _ENTRY.match(name) for name in names if step in (None, name.partition(".")[0])}
        if strays := [name for name, entry in entries.items() if not entry]:
            log.warning("In %s, %s names no amount, and is not counted.", self.store.locate(self.folder), strays[0])
        amounts = (map(int, entry.groups()) for entry in entries.values() if entry)
        return sum((Spending(calls, runs, units / _UNITS_PER_USD) for calls, runs, units in amounts), Spending())

    def calls_by_step(self) -> dict[str, int]:
        calls: Counter[str] = Counter()
        for name in self.store.names(self.folder):
            if entry := _ENTRY.match(name):
                calls[name.partition(".")[0]] += int(entry[1])
        return dict(+calls)

    def keys(self, step: str) -> Iterable[str]:
        return (f"{self.folder}/{name}" for name in self.store.names(self.folder) if name.startswith(f"{step}."))

    def clear(self) -> None:
        for key in self.store.keys(self.folder):
            self.store.delete(key)

    def add(self, step: str, spent: Spending, record: Stored | None = None) -> None:
        amounts = f"{spent.model_calls}.{spent.agent_runs}.{round(spent.usd * _UNITS_PER_USD)}"
        name = f"{step}.{amounts}.{uuid.uuid4().hex}.json"
        for folder in self._folders:
            create(self.store, f"{folder}/{name}", record or Stored())


def daily_cap_reached(spent_today: Spending, budget: Budget) -> str | None:
    """Why nothing more may be spent today, if that is so."""
    if spent_today.model_calls >= budget.max_model_calls_per_day:
        cap, key = f"{budget.max_model_calls_per_day} model calls", "max_model_calls_per_day"
    elif budget.max_usd_per_day is not None and spent_today.usd >= budget.max_usd_per_day:
        cap, key = f"${budget.max_usd_per_day:g}", "max_usd_per_day"
    else:
        return None
    return f"Today's budget of {cap} ran out. Work goes on after midnight UTC, or raise budget.{key}."
