"""The Scheduler's tick: decides whether there is work. It runs often, so it imports neither ADK nor Vertex AI."""

from collections.abc import Callable
from datetime import datetime, timedelta

from burnish.cloud.pubsub import TopicMessage
from burnish.cloud.unattended.awaited import awaited_measure, set_awaited, signal_wait, unrecorded_ending
from burnish.cloud.unattended.deployment import Deployment
from burnish.cloud.unattended.executions import Refusal, refusal_name
from burnish.cloud.unattended.lease import TERM, CycleRequest, Lease
from burnish.cloud.volume import Count, keep_volume
from burnish.core.errors import BudgetError
from burnish.core.records import Stored, now
from burnish.core.store import load_if_whole, update

VAIN_COUNTS_USD_PER_DAY = 1.0
_LEAST_WAIT, _LONGEST_WAIT = timedelta(minutes=5), timedelta(days=1)


class _TooFew(Stored):
    sessions: int
    count_again_at: datetime


def watch_volume(deployment: Deployment) -> str:
    """Starts any work that is due, and says what it did or why it did nothing. Free checks come before queries."""
    leases, state = deployment.leases, deployment.release_state()
    # A running canary is checked on every tick, even while cycles are paused or over budget.
    if state and state.canary:
        deployment.publish("measure-due", TopicMessage(cycle_id=state.canary.id, version=state.canary.version))
    elif unrecorded := unrecorded_ending(deployment):
        deployment.publish("measure-due", TopicMessage(cycle_id=unrecorded[0]))
    lease = leases.current()
    if lease and lease.is_held:
        # The tick that took the lease may have died before it published.
        if lease.started_by == "tick" and not _has_been_delivered(deployment, lease):
            _announce(deployment, lease)
        return f"Cycle {lease.cycle_id} is running."
    if state and state.paused:
        return f"Paused by {state.paused.author}. {state.pending or ''}".strip()
    if cap := deployment.daily_cap_reached(_usd_to_resume(deployment, lease)):
        leases.excuse(lease)
        return cap
    if lease and lease.can_resume:
        return _announce(deployment, leases.resume(lease))
    if state and state.pending:
        return state.pending
    try:
        return _start_due_work(deployment, lease)
    except BudgetError as error:
        return str(error)


def _usd_to_resume(deployment: Deployment, lease: Lease | None) -> float:
    if not lease or not lease.has_died:
        return 0
    refusal = deployment.journal(lease.cycle_id).read_if_whole(refusal_name(lease), Refusal)
    return refusal.needs_usd if refusal else 0


def _start_due_work(deployment: Deployment, lease: Lease | None) -> str:
    settings = deployment.settings
    if _start_measuring(deployment):
        return "The last release is being measured."
    cooldown = timedelta(minutes=settings.cooldown_minutes)
    if lease and lease.cooldown_from and now() < (until := lease.cooldown_from + cooldown):
        return f"Cooling down until {until:%Y-%m-%d %H:%M} UTC."
    if few := _too_few(deployment, "new", settings.min_sessions, deployment.warehouse.count_unprocessed):
        said = f"{few.sessions} new sessions; a cycle takes {settings.min_sessions}."
        if settings.signals_table and (signal := deployment.config.outcome_signal):
            said += f" It needs sessions with the signal {signal!r} in {settings.signals_table}."
        if few.count_again_at > now():
            said += f" The next count is at {few.count_again_at:%Y-%m-%d %H:%M} UTC."
        return said
    return _announce(deployment, deployment.leases.take(lease, "tick", CycleRequest()))


def _too_few(deployment: Deployment, kind: str, needed: int, count: Callable[[], Count]) -> _TooFew | None:
    """Counts sessions, and returns None if there are enough. The more a count costs, the longer "too few" is reused."""
    key = f"schedule/too_few_{kind}.json"
    last = load_if_whole(deployment.store, key, _TooFew)
    if last and last.sessions < needed and now() < last.count_again_at:
        return last
    found = count()
    if found.volume:
        keep_volume(deployment.store, found.volume)
    if found.sessions >= needed:
        return None
    wait = min(timedelta(days=found.usd / VAIN_COUNTS_USD_PER_DAY), _LONGEST_WAIT)
    if wait < _LEAST_WAIT:
        return _TooFew(sessions=found.sessions, count_again_at=now())
    few = _TooFew(sessions=found.sessions, count_again_at=now() + wait)
    return update(deployment.store, key, _TooFew, lambda _: few, mend=True)


def _has_been_delivered(deployment: Deployment, lease: Lease) -> bool:
    """Whether a function has claimed any of the cycle's work. From then on, Pub/Sub retries the message itself."""
    return bool(deployment.store.names(f"{deployment.journal(lease.cycle_id).folder}/claims"))


def _announce(deployment: Deployment, lease: Lease | None) -> str:
    if lease is None:
        return "Another cycle started just now."
    deployment.publish("sessions-logged", TopicMessage(cycle_id=lease.cycle_id))
    return f"Started cycle {lease.cycle_id}" + (f", attempt {lease.attempt}." if lease.attempt > 1 else ".")


def _start_measuring(deployment: Deployment) -> bool:
    """Asks for the last release to be measured, once that is due. Returns whether a new cycle should wait for it.

    A new cycle would replace the awaited measurement, so it waits, but for no longer than TERM past the due time.
    """
    if not (awaited := awaited_measure(deployment)):
        return False
    due_since = awaited.due_since or now()
    if not awaited.due_since:
        needed = deployment.config.measure_count
        if _too_few(deployment, "served", needed, lambda: deployment.warehouse.count_served_by(awaited.version)):
            return False
        set_awaited(deployment.store, awaited.model_copy(update={"due_since": due_since}))
    overdue = now() - due_since - signal_wait(deployment)
    if timedelta() <= overdue <= TERM:
        deployment.publish("measure-due", TopicMessage(cycle_id=awaited.cycle_id))
    return overdue <= TERM
