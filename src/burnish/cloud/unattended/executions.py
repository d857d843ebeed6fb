"""How a workflow execution starts, joins a cycle, and gives one up."""

from typing import Any, Literal

from pydantic import Field

from burnish.cloud.pubsub import CycleId, TopicMessage
from burnish.cloud.unattended.deployment import Deployment
from burnish.cloud.unattended.lease import CycleRequest, Lease
from burnish.cloud.unattended.troubles import Trouble, note
from burnish.core.errors import DeniedError, InputError
from burnish.core.progress import log
from burnish.core.records import Record, Stored, now, parse
from burnish.cycle.journal import START

_REASON_CHARACTERS = 1000
_WAITS_FOR_A_FIRST_DELIVERY = 40


class StepCall(Record):
    execution: str = Field(min_length=1)
    cycle_id: CycleId | None = None
    arguments: Any = None
    error: str | None = None
    waits: int = 0
    """The pauses of 15 seconds that the workflow has made in this step."""


class Summary(Record):
    """The workflow's result."""

    outcome: str
    reasons: list[str]
    cycle_id: str | None = None
    version_before: int | None = None
    version_after: int | None = None
    candidate_version: int | None = None
    report: str | None = None


class StepReply(Record):
    state: Literal["working", "waiting", "done", "finished"]
    """`working`: call again now. `waiting`: call again after a pause. `done`: go on. `finished`: return `result`."""
    cycle_id: str | None = None
    result: Summary | None = None


class Refusal(Stored):
    """Why an attempt cannot reach the teacher. It fails the workflow, which raises the alert."""

    reason: str
    needs_usd: float = 0
    """The cost of the query that the day's budget refused, if that was the reason."""


def refusal_name(lease: Lease) -> str:
    return f"refusal_{lease.run}"


class _Arguments(CycleRequest):
    cycle_id: CycleId | None = None


def start_cycle(deployment: Deployment, message: TopicMessage) -> None:
    """Starts the workflow. A repeated message may start a second execution, which finds the lease taken and ends."""
    from burnish.cloud.workflows import start_workflow

    lease = deployment.running_lease(message.cycle_id)
    journal = deployment.journal(message.cycle_id)
    if lease and lease.execution is None and (journal.has("golden") or journal.has(refusal_name(lease))):
        log.info("Started %s.", start_workflow(deployment.settings, lease.cycle_id))


def open_cycle(deployment: Deployment, call: StepCall) -> StepReply:
    arguments = parse(_Arguments, {} if call.arguments is None else call.arguments, "The workflow's --data")
    if cycle_id := call.cycle_id or arguments.cycle_id:
        lease = deployment.leases.hold(cycle_id, call.execution)
    elif (state := deployment.release_state()) and state.pending and not arguments.eval_only:
        return StepReply(state="finished", result=Summary(outcome="skipped", reasons=[state.pending]))
    elif lease := _begin_by_hand(
        deployment, call.execution, CycleRequest(**arguments.model_dump(exclude={"cycle_id"}))
    ):
        deployment.publish("sessions-logged", TopicMessage(cycle_id=lease.cycle_id))
    if lease is None:
        return skipped(deployment, cycle_id)
    journal = deployment.journal(lease.cycle_id)
    if refusal := journal.read(refusal_name(lease), Refusal):
        raise InputError(refusal.reason)
    if call.waits >= _WAITS_FOR_A_FIRST_DELIVERY and not journal.has(START):
        raise DeniedError(
            "evaluate-quality has stored nothing in ten minutes. Its message cannot reach the judge function, or that "
            "cannot write to the store. Read its log, and run: burnish doctor"
        )
    return StepReply(state="done" if journal.has("golden") else "waiting", cycle_id=lease.cycle_id)


def abandon_cycle(deployment: Deployment, call: StepCall) -> StepReply:
    """Frees the lease. The next tick resumes the cycle from its records, if it has attempts left."""
    from burnish.cloud.bigquery import CycleRow

    reason, lease = (call.error or "no reason given")[:_REASON_CHARACTERS], deployment.leases.current()
    log.error("The workflow failed: %s", reason, extra={"event": "cycle_failed"})
    if lease and lease.execution == call.execution and lease.state != "finished":
        note(deployment.store, Trouble(step="workflow", cause=reason, at=now(), cycle_id=lease.cycle_id))
        deployment.leases.end(lease.cycle_id, call.execution, "failed")
        row = CycleRow(
            cycle_id=lease.cycle_id,
            app_name=deployment.config.app_name,
            finished_at=now(),
            outcome="failed",
            reason=reason,
            report=deployment.journal(lease.cycle_id).location,
        )
        try:
            deployment.warehouse.record_cycle(row)
        except (DeniedError, InputError) as error:
            # This is often the same fault that stopped the cycle. The lease has been freed already.
            log.error("%s", error)
    return StepReply(state="done", cycle_id=call.cycle_id)


def skipped(deployment: Deployment, cycle_id: str | None) -> StepReply:
    """The reply to an execution that does not hold the lease."""
    lease = deployment.leases.current()
    if lease and lease.is_held:
        cycle_id, reason = lease.cycle_id, f"Another execution or command is running cycle {lease.cycle_id}."
    else:
        reason = f"Cycle {cycle_id} is not running." if cycle_id else "Another cycle ran just now."
    report = deployment.journal(cycle_id).location if cycle_id else None
    result = Summary(outcome="skipped", reasons=[reason], cycle_id=cycle_id, report=report)
    return StepReply(state="finished", cycle_id=cycle_id, result=result)


def _begin_by_hand(deployment: Deployment, execution: str, request: CycleRequest) -> Lease | None:
    lease = deployment.leases.current()
    if lease and lease.execution == execution:
        # The workflow did not get our reply, and asks again.
        return deployment.leases.hold(lease.cycle_id, execution)
    if lease and lease.can_resume and lease.request == request:
        return deployment.leases.resume(lease, execution)
    return deployment.leases.take(lease, "hand", request, execution)
