"""Each step's last error, kept in the store so that `burnish status` can say why nothing is happening."""

from contextlib import suppress
from datetime import datetime, timedelta

from burnish.cloud.unattended.lease import Lease
from burnish.core.errors import BudgetError, BurnishError, DeniedError, ServiceError, describe
from burnish.core.progress import log
from burnish.core.records import Stored, now
from burnish.core.store import Store, load_if_whole, update

_FOLDER = "troubles"
# With Pub/Sub's backoff, this many tries span several minutes.
_TRIES_OF_AN_OUTAGE = 5
_STEPS_BETWEEN_CYCLES = ("watch-volume", "measure")
_NEWS_FOR = timedelta(days=1)


class Trouble(Stored):
    step: str
    cause: str
    at: datetime
    cycle_id: str | None = None
    run: int = 0
    """The lease's `run` when it happened."""
    times: int = 1
    """How many times in a row the step has failed."""
    is_lasting: bool = True

    @classmethod
    def of(cls, step: str, error: Exception, cycle_id: str | None, run: int = 0) -> "Trouble":
        may_pass = isinstance(error, ServiceError) and not isinstance(error, DeniedError | BudgetError)
        return cls(step=step, cause=cause_of(error), at=now(), cycle_id=cycle_id, run=run, is_lasting=not may_pass)

    @property
    def is_final(self) -> bool:
        """Whether to stop retrying: the error is not an outage, or the outage has gone on too long."""
        return self.is_lasting or self.times >= _TRIES_OF_AN_OUTAGE


def cause_of(error: Exception) -> str:
    """An error's message if Burnish wrote it, or else only its type. Other messages could quote unredacted text."""
    unforeseen = f"It failed with {type(error).__name__}. The function's log has the rest."
    return str(error) if isinstance(error, BurnishError) else unforeseen


def log_error(error: Exception, alerts: bool) -> None:
    """Logs an error. An unforeseen one's message goes on a separate line, so that no alert quotes it."""
    if not isinstance(error, BurnishError):
        log.error("%s", describe(error), exc_info=error)
    log.error("%s", cause_of(error), extra={"event": "cycle_failed" if alerts else None})


def note(store: Store, trouble: Trouble, batch: int | None = None) -> Trouble:
    """Stores a trouble and returns it with its count. Ignores a failing store, which must not hide the first error."""

    def counted(last: Trouble | None) -> Trouble:
        is_repeat = last and (last.cycle_id, last.run) == (trouble.cycle_id, trouble.run)
        return trouble.model_copy(update={"times": last.times + 1}) if last and is_repeat else trouble

    with suppress(BurnishError):
        return update(store, _key(trouble.step, batch), Trouble, counted, mend=True) or trouble
    return trouble


def clear(store: Store, step: str, batch: int | None = None) -> None:
    with suppress(ServiceError):
        if store.read(key := _key(step, batch)) is not None:
            store.delete(key)


def clear_all(store: Store) -> None:
    for name in _names(store):
        store.delete(f"{_FOLDER}/{name}")


def current_troubles(store: Store, lease: Lease | None) -> list[Trouble]:
    """The newest trouble of an unfinished cycle, and any recent one of the tick or of a measurement."""
    found = filter(None, (load_if_whole(store, f"{_FOLDER}/{name}", Trouble) for name in _names(store)))
    troubles = sorted(found, key=lambda trouble: trouble.at)
    between = [each for each in troubles if each.step in _STEPS_BETWEEN_CYCLES]
    unfinished = lease.cycle_id if lease and lease.state != "finished" else None
    within = [each for each in troubles if unfinished and each.cycle_id == unfinished and each not in between]
    return [*within[-1:], *(each for each in between if now() - each.at < _NEWS_FOR)]


def _names(store: Store) -> list[str]:
    return [name for name in store.names(_FOLDER) if name.endswith(".json")]


def _key(step: str, batch: int | None) -> str:
    return f"{_FOLDER}/{step}{'' if batch is None else f'-{batch}'}.json"
