"""Handles a step's errors. Each is recorded, and a message that cannot succeed ends its cycle with the cause."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from burnish.cloud.pubsub import TopicMessage
from burnish.cloud.unattended import troubles
from burnish.cloud.unattended.claims import BusyError
from burnish.cloud.unattended.deployment import Deployment
from burnish.cloud.unattended.executions import Refusal, refusal_name
from burnish.cloud.unattended.troubles import Trouble
from burnish.core.errors import QueryTooCostly

OnFailure = Literal["fail_workflow", "free_lease", "wait_for_tick"]
"""What a step does when it gives up on a message.

`fail_workflow`: it stores the cause and starts the workflow, which fails with that cause and raises the alert.
`free_lease`: it ends the attempt, so that the next tick can resume the cycle.
`wait_for_tick`: it gives up at the first error, because the tick asks again and each try can repeat a billed query.
"""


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
    deployment: Deployment,
    step: str,
    handler: Callable[[Deployment, TopicMessage], None],
    on_failure: OnFailure,
    message: TopicMessage,
) -> None:
    """Runs a message's handler. Raises only if Pub/Sub should bring the message again."""
    lease, journal = deployment.running_lease(message.cycle_id), deployment.journal(message.cycle_id)
    refusal = refusal_name(lease) if lease and on_failure == "fail_workflow" else None
    if refusal and journal.has(refusal):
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
        if not trouble.is_final and on_failure != "wait_for_tick":
            raise
        troubles.log_error(error, alerts=trouble.is_final and on_failure != "fail_workflow")
        if refusal:
            usd = error.usd if isinstance(error, QueryTooCostly) else 0
            journal.write(refusal, Refusal(reason=f"{step} gave up. {trouble.cause}", needs_usd=usd))
            _fail_the_workflow(deployment, message)
        elif on_failure == "free_lease":
            deployment.leases.end(message.cycle_id, None, "failed")
    else:
        troubles.clear(deployment.store, step, message.batch)


def _fail_the_workflow(deployment: Deployment, message: TopicMessage) -> None:
    """Starts the workflow, whose first step finds the refusal and fails, which raises the alert."""
    deployment.publish("failures-extracted", TopicMessage(cycle_id=message.cycle_id))
