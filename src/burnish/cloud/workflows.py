"""Starting the workflow."""

import json

from google.cloud.workflows.executions_v1 import Execution, ExecutionsClient

from burnish.cloud.calls import calling
from burnish.cloud.settings import Settings

_WORKFLOW = "improve-cycle"
_TIMEOUT_SECONDS = 60


def start_workflow(settings: Settings, cycle_id: str) -> str:
    """Starts an execution and returns its name. The API has no idempotency key, so each call starts another."""
    workflow = f"{settings.location}/workflows/{settings.name(_WORKFLOW)}"
    execution = Execution(argument=json.dumps({"cycle_id": cycle_id}))
    with calling(f"Starting {workflow}"), ExecutionsClient() as client:
        return str(client.create_execution(parent=workflow, execution=execution, timeout=_TIMEOUT_SECONDS).name)
