"""The Scheduler's tick: decides whether there is work. It runs often, so it imports neither ADK nor Vertex AI."""

from datetime import timedelta

from burnish.cloud.pubsub import Message
from burnish.cloud.unattended.awaited import awaited_measure, set_awaited, unrecorded_ending
from burnish.cloud.unattended.deployment import Deployment
from burnish.cloud.unattended.lease import TERM, Lease, Request
from burnish.core.records import now


def watch_volume(deployment: Deployment) -> str:
    """Returns what it did, or why it did nothing. The cheap reasons come before any query."""
    settings, leases, state = deployment.settings, deployment.leases, deployment.release_state()
    # Whatever else waits, a candidate that has traffic is watched.
    if state and state.canary:
        deployment.publish("measure-due", Message(cycle_id=state.canary.id, version=state.canary.version))
    elif unrecorded := unrecorded_ending(deployment):
        deployment.publish("measure-due", Message(cycle_id=unrecorded[0]))
    lease = leases.current()
    if lease and lease.is_held:
        # The tick that took the lease may have died before it published.
        if lease.started_by == "tick" and not deployment.journal(lease.cycle_id).has("sessions"):
            _announce(deployment, lease)
        return f"Cycle {lease.cycle_id} is running."
    if state and state.paused:
        return f"Paused by {state.paused.author}. {state.pending or ''}".strip()
    if cap := deployment.daily_cap_reached():
        leases.excuse(lease)
        return cap
    if lease and lease.can_resume:
        return _announce(deployment, leases.resume(lease))
    if state and state.pending:
        return state.pending
    if _start_measuring(deployment):
        return "The last release is being measured."
    cooldown = timedelta(minutes=settings.cooldown_minutes)
    if lease and lease.cooldown_from and now() < (until := lease.cooldown_from + cooldown):
        return f"Cooling down until {until:%Y-%m-%d %H:%M} UTC."
    if (count := deployment.warehouse.count_unprocessed()) < settings.min_sessions:
        return f"{count} new sessions; a cycle takes {settings.min_sessions}."
    return _announce(deployment, leases.take(lease, "tick", Request()))


def _announce(deployment: Deployment, lease: Lease | None) -> str:
    if lease is None:
        return "Another cycle started just now."
    deployment.publish("sessions-logged", Message(cycle_id=lease.cycle_id))
    return f"Started cycle {lease.cycle_id}" + (f", attempt {lease.attempt}." if lease.attempt > 1 else ".")


def _start_measuring(deployment: Deployment) -> bool:
    """Whether a new cycle should wait, since it would judge the same sessions. It does not wait for ever."""
    if not (awaited := awaited_measure(deployment)):
        return False
    due_since = awaited.due_since or now()
    if not awaited.due_since:
        if deployment.warehouse.count_served_by(awaited.version) < deployment.config.measure_count:
            return False
        set_awaited(deployment.store, awaited.model_copy(update={"due_since": due_since}))
    if now() > due_since + TERM:
        return False
    deployment.publish("measure-due", Message(cycle_id=awaited.cycle_id))
    return True
