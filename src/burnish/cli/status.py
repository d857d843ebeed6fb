"""`burnish status`."""

from typing import TYPE_CHECKING, Any

from burnish.cli.common import Call

if TYPE_CHECKING:
    from burnish.cycle.journal import Journal
    from burnish.release.history import History

_CYCLES_SHOWN = 5


def status(call: Call) -> None:
    """Show what is live, in a canary, waiting or paused, how the last cycles ended, and what is failing."""
    from burnish.cloud.unattended.lease import Leases
    from burnish.cloud.unattended.troubles import current_troubles
    from burnish.cycle.journal import Journal, cycle_ids
    from burnish.release.watch import canary_progress
    from burnish.reports.layout import table

    store, history = call.project.store, call.project.registry.history()
    state = history.state
    live = call.project.registry.readable(state.live)
    lease = Leases(store).current()
    cycles = [_summary(Journal(store, cycle_id), history) for cycle_id in cycle_ids(store)[-_CYCLES_SHOWN:]]
    about = f"{live.author}, {live.created_at:%Y-%m-%d %H:%M} UTC" if live else "its file cannot be read"
    lines = [f"Version {state.live} is live ({about})."]
    if paused := state.paused:
        lines.append(f"Paused by {paused.author} since {paused.at:%Y-%m-%d %H:%M} UTC. {paused.reason}".strip())
    if state.candidate:
        lines += [state.pending or "", f"  {state.candidate.reason}"]
    if state.canary:
        lines += [f"  {line}" for line in canary_progress(state.canary, store)]
        lines.append(f"  It has traffic until {state.canary.ends_at:%Y-%m-%d %H:%M} UTC at most.")
    if lease and lease.is_held:
        lines.append(f"A cycle started by {lease.started_by} holds the lease until {lease.expires_at:%H:%M} UTC.")
    elif lease and lease.can_resume:
        lines.append(f"Cycle {lease.cycle_id} stopped on attempt {lease.attempt}. The next tick resumes it.")
    elif lease and lease.has_died:
        lines.append(f"Cycle {lease.cycle_id} stopped on its last attempt. Its sessions go to the next cycle.")
    troubles = current_troubles(store, lease)
    lines += [f"{each.step} failed at {each.at:%Y-%m-%d %H:%M} UTC. {each.cause}" for each in troubles]
    columns = ["cycle_id", "outcome", "version_after", "quality_before", "quality_after", "quality_live"]
    rows = [[_cell(cycle.get(column)) for column in columns] for cycle in cycles]
    lines += table([columns, *rows]) if rows else ["No cycle has run."]
    role = "canary" if state.candidate and state.candidate.canary else "awaiting_approval"
    data = {"version": state.live, "canary": None, "awaiting_approval": None} | {role: state.candidate}
    errors = [each.model_dump(include={"step", "cause", "at", "cycle_id"}, mode="json") for each in troubles]
    call.show(data | {"paused": state.paused, "lease": lease, "errors": errors, "cycles": cycles}, "\n".join(lines))


def _summary(journal: "Journal", history: "History") -> dict[str, Any]:
    from burnish.cycle.journal import LIVE_MEASURE, RESULT
    from burnish.cycle.records import CycleResult, LiveMeasure
    from burnish.release.history import FATES

    summary: dict[str, Any] = {"cycle_id": journal.cycle_id, "outcome": "unfinished", "records": journal.location}
    if result := journal.read_if_whole(RESULT, CycleResult):
        summary |= result.model_dump(include={"outcome", "reasons", "version_after", "quality_before", "quality_after"})
        # A canary or a person may have decided since the cycle ended.
        if result.candidate_version is not None and (decision := history.decision_on(result.candidate_version)):
            summary["outcome"] = FATES[decision.action]
            if summary["outcome"] == "promoted":
                summary["version_after"] = decision.version
    elif journal.has(RESULT):
        summary["outcome"] = "damaged"
    if measured := journal.read_if_whole(LIVE_MEASURE, LiveMeasure):
        summary["quality_live"] = measured.after.quality
    return summary


def _cell(value: object) -> str:
    return f"{value:.0%}" if isinstance(value, float) else str(value or "")
