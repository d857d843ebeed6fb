"""Handles a step's errors. Each is recorded, and a message that cannot succeed ends its cycle with the cause."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from burnish.cloud.pubsub import Message
from burnish.cloud.unattended import troubles
from burnish.cloud.unattended.claims import BusyError
from burnish.cloud.unattended.deployment import Deployment
from burnish.cloud.unattended.executions import Refusal, refusal_name
from burnish.cloud.unattended.troubles import Trouble
from burnish.core.errors import InputError, QueryTooCostly

_BEFORE_THE_WORKFLOW = ("evaluate-quality", "judge-batch", "extract-failures")


@contextmanager
def noting_errors(deployment: Deployment, step: str, cycle_id: str | None = None) -> Iterator[None]:
    """Records an error and raises it again. For the tick and the workflow's steps, whose callers decide on retries."""
    try:
        yield
    except Exception as error:
        troubles.note(deployment.store, Trouble.of(step, error, cycle_id))
        raise
    troubles.clear(deployment.store, step)


def deliver(
    deployment: Deployment, step: str, handler: Callable[[Deployment, Message], None], message: Message
) -> None:
    """Raises only if Pub/Sub should bring the message again."""
    if step == "judge-batch" and message.batch is None:
        raise InputError("Malformed message: it names no batch.")
    lease, journal = deployment.leases.running(message.cycle_id), deployment.journal(message.cycle_id)
    if lease and step in _BEFORE_THE_WORKFLOW and journal.has(refusal_name(lease)):
        # The instance that refused may have died before it published.
        _fail_the_workflow(deployment, message)
        return
    try:
        handler(deployment, message)
    except BusyError:
        raise
    except Exception as error:
        trouble = Trouble.of(step, error, message.cycle_id, lease.run if lease else 0)
        trouble = troubles.note(deployment.store, trouble, message.batch)
        # Each tick asks for a look or a measurement again, and each try can repeat a billed query.
        if not trouble.is_final and step != "measure":
            raise
        # A workflow that fails raises the alert itself.
        troubles.log_error(error, alerts=trouble.is_final and step not in _BEFORE_THE_WORKFLOW)
        if lease and step in _BEFORE_THE_WORKFLOW:
            usd = error.usd if isinstance(error, QueryTooCostly) else 0
            journal.write(refusal_name(lease), Refusal(reason=f"{step} gave up. {trouble.cause}", needs_usd=usd))
            _fail_the_workflow(deployment, message)
        elif step == "start-cycle":
            deployment.leases.end(message.cycle_id, None, "failed")
    else:
        troubles.clear(deployment.store, step, message.batch)


def _fail_the_workflow(deployment: Deployment, message: Message) -> None:
    """Starts the workflow, whose first step finds the refusal and fails, which raises the alert."""
    deployment.publish("failures-extracted", Message(cycle_id=message.cycle_id))
