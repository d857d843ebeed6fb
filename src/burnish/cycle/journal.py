"""A cycle's records. A stage whose record exists is not run again, which is all that resuming takes."""

import uuid
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

from burnish.core.errors import ConflictError, DamagedRecord
from burnish.core.files import write_atomically
from burnish.core.records import Stored, now
from burnish.core.spending import Ledger
from burnish.core.store import Store, create, load, load_if_whole
from burnish.release.history import CYCLE_AUTHOR
from burnish.telemetry.cycles import recorded

START = "start"
RESULT = "result"
RECONFIGURED = "reconfigured"
LIVE_MEASURE = "live_measure"
StageRecord = TypeVar("StageRecord", bound=Stored)


class Journal:
    def __init__(self, store: Store, cycle_id: str, report_dir: Path | None = None) -> None:
        """`report_dir` gets a copy of each record."""
        self._store = store
        self._report_dir = report_dir
        self._known: dict[str, Any] = {}
        self.cycle_id = cycle_id
        self.author = f"{CYCLE_AUTHOR}{cycle_id}"
        self.folder = f"cycles/{cycle_id}"
        self.ledger = Ledger(store, f"{self.folder}/progress", cycle_id)
        self.location = str(report_dir or f"{store.locate(self.folder)}/")

    def has(self, stage: str) -> bool:
        return f"{stage}.json" in self._store.names(self.folder)

    def read(self, stage: str, kind: type[StageRecord]) -> StageRecord | None:
        try:
            if stage not in self._known and (record := load(self._store, _key(self.cycle_id, stage), kind)):
                self._remember(stage, record)
        except DamagedRecord as error:
            raise DamagedRecord(error.fault, "This cycle cannot go on, but a new one does not need it.") from error
        return self._known.get(stage)

    def read_if_whole(self, stage: str, kind: type[StageRecord]) -> StageRecord | None:
        """Reads a past cycle's record. A damaged one gives a warning and None."""
        return load_if_whole(self._store, _key(self.cycle_id, stage), kind)

    def require(self, stage: str, kind: type[StageRecord]) -> StageRecord:
        if (record := self.read(stage, kind)) is None:
            raise ConflictError(f"Cycle {self.cycle_id} has not passed its {stage} stage.")
        return record

    def write(self, stage: str, record: StageRecord) -> StageRecord:
        """Writes the record unless the stage already has one. Returns whichever is stored."""
        if stage not in self._known and create(self._store, _key(self.cycle_id, stage), record):
            self._remember(stage, record)
            recorded(self.cycle_id, stage, record)
        return self.require(stage, type(record))

    def read_or_make(self, stage: str, kind: type[StageRecord], make: Callable[[], StageRecord]) -> StageRecord:
        """Like `once`, for work that is not async."""
        return self.read(stage, kind) or self.write(stage, make())

    async def once(self, stage: str, kind: type[StageRecord], run: Callable[[], Awaitable[StageRecord]]) -> StageRecord:
        return self.read(stage, kind) or self.write(stage, await run())

    def attach(self, name: str, text: str) -> None:
        """Writes a file for people to read, beside the cycle's report."""
        if self._report_dir:
            write_atomically(self._report_dir / name, text.encode())
        else:
            self._store.swap(f"{self.folder}/{name}", None, text.encode())

    def _remember(self, stage: str, record: Stored) -> None:
        self._known[stage] = record
        if self._report_dir:
            write_atomically(self._report_dir / f"{stage}.json", record.to_bytes())


def new_cycle_id() -> str:
    return f"{now():%Y%m%d_%H%M%S_%f}_{uuid.uuid4().hex[:4]}"


def cycle_ids(store: Store) -> list[str]:
    """Oldest first."""
    return store.names("cycles")


def unfinished_cycle(store: Store) -> str | None:
    latest = next(reversed(cycle_ids(store)), None)
    return latest if latest and not Journal(store, latest).has(RESULT) else None


def records_of(store: Store, stage: str, kind: type[StageRecord]) -> list[StageRecord]:
    """One stage's record from every cycle that reached its end."""
    journals = (Journal(store, cycle_id) for cycle_id in cycle_ids(store))
    return [record for journal in journals if (record := journal.read_if_whole(stage, kind)) and journal.has(RESULT)]


def _key(cycle_id: str, stage: str) -> str:
    return f"cycles/{cycle_id}/{stage}.json"
