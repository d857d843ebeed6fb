"""One cycle at a time. A lease expires, so a cycle that dies does not stop the next."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Literal

from pydantic import Field

from burnish.core.defaults import MAX_TRAFFIC
from burnish.core.errors import ConflictError, ServiceError
from burnish.core.records import Authored, Stored, now
from burnish.core.store import Store, load_if_whole, update
from burnish.cycle.journal import new_cycle_id

MAX_ATTEMPTS = 3
TERM = timedelta(hours=3)
"""How long a lease lasts. It is renewed only when a step starts, so it must outlast a step and its retries."""
_COMMAND_TERM = timedelta(minutes=15)
_KEY = "schedule/lease.json"

Starter = Literal["tick", "hand", "command"]


class CycleRequest(Authored):
    """What a person may ask of a cycle with `--data`."""

    traffic_count: int | None = Field(default=None, gt=0, le=MAX_TRAFFIC)
    lookback_hours: float | None = Field(default=None, gt=0, le=24 * 366)
    eval_only: bool = False


class Lease(Stored):
    cycle_id: str
    started_by: Starter
    request: CycleRequest
    cooldown_from: datetime | None
    """When the tick last started a cycle."""
    expires_at: datetime
    state: Literal["running", "failed", "finished"] = "running"
    attempt: int = 1
    execution: str | None = None
    """The workflow execution that drives the cycle. None until one has joined."""
    excused: bool = False
    """Whether the cycle stopped on a day whose budget ran out. Resuming it then uses up no attempt."""
    excuses: int = 0

    @property
    def run(self) -> int:
        """How many times the cycle has been started."""
        return self.attempt + self.excuses

    def runs(self, cycle_id: str) -> bool:
        return self.cycle_id == cycle_id and self.state == "running"

    @property
    def is_held(self) -> bool:
        return self.state == "running" and now() < self.expires_at

    @property
    def has_died(self) -> bool:
        return self.state != "finished" and not self.is_held and self.started_by != "command"

    @property
    def can_resume(self) -> bool:
        return self.has_died and (self.excused or self.attempt < MAX_ATTEMPTS)

    @property
    def term(self) -> timedelta:
        return _COMMAND_TERM if self.started_by == "command" else TERM


class Leases:
    def __init__(self, store: Store) -> None:
        self._store = store

    def current(self) -> Lease | None:
        return load_if_whole(self._store, _KEY, Lease)

    def running(self, cycle_id: str) -> Lease | None:
        lease = self.current()
        return lease if lease and lease.runs(cycle_id) else None

    def take(
        self, seen: Lease | None, by: Starter, request: CycleRequest, execution: str | None = None
    ) -> Lease | None:
        """A lease for a new cycle. None if `seen` is held, or is no longer the current one."""
        lease = Lease(
            cycle_id=new_cycle_id(),
            started_by=by,
            request=request,
            cooldown_from=now() if by == "tick" else seen.cooldown_from if seen else None,
            expires_at=now(),
            execution=execution,
        )
        return self._change(lambda found: _extended(lease) if found == seen and not (seen and seen.is_held) else None)

    def resume(self, seen: Lease, execution: str | None = None) -> Lease | None:
        counted = {"excuses": seen.excuses + 1} if seen.excused else {"attempt": seen.attempt + 1}
        again = seen.model_copy(update={"state": "running", "execution": execution, "excused": False, **counted})
        return self._change(lambda found: _extended(again) if found == seen and seen.can_resume else None)

    def excuse(self, seen: Lease | None) -> None:
        if seen and seen.has_died:
            self._change(lambda found: seen.model_copy(update={"excused": True}) if found == seen else None)

    def hold(self, cycle_id: str, execution: str | None) -> Lease | None:
        """Joins a cycle that no execution drives yet, or renews the lease. None if another execution holds it."""

        def held(lease: Lease | None) -> Lease | None:
            if not lease or not lease.runs(cycle_id):
                return None
            if lease.execution not in (None, execution) or (execution and lease.started_by == "command"):
                return None
            # GCS allows one write a second to an object, so a lease that was just renewed is not written again.
            if lease.execution == execution and lease.expires_at - now() > lease.term * 0.9:
                return lease
            return _extended(lease.model_copy(update={"execution": execution}))

        return self._change(held)

    def end(self, cycle_id: str, execution: str | None, state: Literal["failed", "finished"]) -> None:
        def ended(lease: Lease | None) -> Lease | None:
            if lease and lease.runs(cycle_id) and lease.execution == execution:
                return lease.model_copy(update={"state": state})
            return None

        self._change(ended)

    @contextmanager
    def for_command(self) -> Iterator[None]:
        """Keeps the functions from starting a cycle while the command line runs one on the same store."""
        lease = self.take(self.current(), "command", CycleRequest())
        if lease is None:
            raise ConflictError(f"Another cycle holds {self._store.locate(_KEY)}. See: burnish status")
        stop = threading.Event()

        def renew() -> None:
            while not stop.wait(lease.term.total_seconds() / 5):
                with suppress(ServiceError):
                    self.hold(lease.cycle_id, None)

        threading.Thread(target=renew, daemon=True).start()
        try:
            yield
        finally:
            stop.set()
            with suppress(ServiceError):  # It expires by itself.
                self.end(lease.cycle_id, None, "finished")

    def _change(self, decide: Callable[[Lease | None], Lease | None]) -> Lease | None:
        return update(self._store, _KEY, Lease, decide, mend=True)


def _extended(lease: Lease) -> Lease:
    return lease.model_copy(update={"expires_at": now() + lease.term})
