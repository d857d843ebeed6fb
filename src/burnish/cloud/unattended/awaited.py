"""What is still to be recorded about the last cycle's new version: how its candidacy ended, and its live quality."""

from datetime import datetime, timedelta

from burnish.cloud.unattended.deployment import Deployment
from burnish.core.records import Stored, now
from burnish.core.store import Store, load_if_whole, update
from burnish.cycle.journal import LIVE_MEASURE
from burnish.release.history import FATES, Entry, Fate, stored_history

ENDING = "ending"
_KEY = "schedule/awaited_measure.json"


class Awaited(Stored):
    cycle_id: str
    version: int
    was_candidate: bool
    """Whether the cycle ended with the version still in a canary, or waiting for approval."""
    due_since: datetime | None = None


class CandidateEnding(Stored):
    outcome: Fate
    version: int
    reason: str


def set_awaited(store: Store, awaited: Awaited) -> None:
    update(store, _KEY, Awaited, lambda _: awaited, mend=True)


def awaited_measure(deployment: Deployment) -> Awaited | None:
    """The last release, until it is measured or a whole lookback window has brought it too few sessions."""
    awaited, decision = _read(deployment.store)
    if not awaited or not decision or FATES[decision.action] != "promoted":
        return None
    if now() > decision.at + timedelta(hours=deployment.settings.lookback_hours):
        return None
    return None if deployment.journal(awaited.cycle_id).has(LIVE_MEASURE) else awaited


def signal_wait(deployment: Deployment) -> timedelta:
    """How long to wait before measuring a version by signals alone, because bad signals tend to arrive first."""
    config = deployment.config
    return timedelta(hours=config.canary.signal_wait_hours if config.scores_by_signals else 0)


def unrecorded_ending(deployment: Deployment) -> tuple[str, CandidateEnding] | None:
    """The last cycle's id and its candidate's outcome, if that has been decided and is not yet recorded."""
    awaited, decision = _read(deployment.store)
    if not awaited or not decision or not awaited.was_candidate or deployment.journal(awaited.cycle_id).has(ENDING):
        return None
    # A person's reason may quote a conversation, and user text stays in the bucket.
    reason = decision.reason if decision.action in ("release", "withdraw") else f"{decision.author} decided."
    return awaited.cycle_id, CandidateEnding(outcome=FATES[decision.action], version=awaited.version, reason=reason)


def _read(store: Store) -> tuple[Awaited | None, Entry | None]:
    if not (awaited := load_if_whole(store, _KEY, Awaited)) or not (history := stored_history(store)):
        return None, None
    return awaited, history.decision_on(awaited.version)
