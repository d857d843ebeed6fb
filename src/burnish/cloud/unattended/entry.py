"""Routes an HTTP request to its step's handler, and turns the result or error into the status that decides a retry."""

import json
import logging
import pkgutil
import sys
from pathlib import Path
from typing import Literal, NamedTuple

from flask import Request, Response

from burnish.cloud.pubsub import decode_push
from burnish.cloud.unattended.claims import BusyError
from burnish.cloud.unattended.delivery import OnFailure, deliver, noting_errors
from burnish.cloud.unattended.deployment import Deployment
from burnish.cloud.unattended.executions import StepCall
from burnish.cloud.unattended.troubles import cause_of, log_error
from burnish.core.errors import BudgetError, BurnishError, ConflictError, DeniedError, InputError
from burnish.core.progress import log
from burnish.core.records import parse
from burnish.telemetry.process import for_function

MAX_REQUEST_BYTES = 64 * 2**10


class Route(NamedTuple):
    trigger: Literal["schedule", "topic", "workflow"]
    handler: str
    """`module:function`, in this package."""
    on_failure: OnFailure = "fail_workflow"
    """Only for a step that a topic triggers."""
    needs_batch: bool = False


STEPS = {
    "control": {
        "watch-volume": Route("schedule", "tick:watch_volume"),
        "start-cycle": Route("topic", "executions:start_cycle", on_failure="free_lease"),
        "open-cycle": Route("workflow", "executions:open_cycle"),
        "abandon-cycle": Route("workflow", "executions:abandon_cycle"),
    },
    "judge": {
        "evaluate-quality": Route("topic", "judging:evaluate_quality"),
        "judge-batch": Route("topic", "judging:judge_batch", needs_batch=True),
        "extract-failures": Route("topic", "judging:extract_failures"),
    },
    "improve": {"teacher": Route("workflow", "steps:teacher"), "optimizer": Route("workflow", "steps:optimizer")},
    "gate": {"gate": Route("workflow", "steps:gate")},
    "release": {
        "release": Route("workflow", "steps:release"),
        "measure": Route("topic", "measuring:measure", on_failure="wait_for_tick"),
    },
}
"""Each function's steps, as in terraform/wiring.json, with their handlers."""
# Pub/Sub retries all of these until it dead-letters the message. The workflow retries 429 and 5xx.
_STATUSES = (
    (BusyError, 429),
    (InputError, 400),
    (ConflictError, 409),
    (BudgetError, 409),
    (DeniedError, 424),
    (BurnishError, 503),
)


class Dispatcher:
    def __init__(self, config_path: Path) -> None:
        self._config_path = config_path

    def serve(self, function: str, request: Request) -> Response:
        step = request.path.strip("/")
        _log_as_json()
        try:
            with for_function():
                if step not in STEPS[function]:
                    raise InputError(f"No such step. The path is one of: {', '.join(STEPS[function])}.")
                return self._run(step, STEPS[function][step], request)
        except Exception as error:
            status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 500)
            if isinstance(error, BusyError):
                log.info("%s", error)
            else:
                # A failed tick alerts here, because it leaves no dead letter or failed execution to alert on.
                log_error(error, alerts=step == "watch-volume")
            return _json({"error": cause_of(error)}, status)

    def _run(self, step: str, route: Route, request: Request) -> Response:
        # The handler is imported only now, so that a light step starts fast.
        handler = pkgutil.resolve_name(f"{__package__}.{route.handler}")
        if route.trigger == "topic":
            message = decode_push(_body(request))
            if route.needs_batch and message.batch is None:
                raise InputError("Malformed message: it names no batch.")
            deliver(Deployment(self._config_path), step, handler, route.on_failure, message)
            return Response(status=204)
        deployment = Deployment(self._config_path)
        if route.trigger == "schedule":
            with noting_errors(deployment, step):
                log.info("%s", outcome := handler(deployment))
            return _json({"message": outcome})
        call = parse(StepCall, _body(request), "Malformed request")
        with noting_errors(deployment, step, call.cycle_id):
            return _json(handler(deployment, call).model_dump(mode="json"))


def _body(request: Request) -> bytes:
    if (request.content_length or 0) > MAX_REQUEST_BYTES or len(request.get_data()) > MAX_REQUEST_BYTES:
        raise InputError(f"Oversized message: the limit is {MAX_REQUEST_BYTES // 2**10} KB.")
    return request.get_data()


def _json(body: object, status: int = 200) -> Response:
    return Response(json.dumps(body), status, mimetype="application/json")


class _CloudLoggingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        event = {"event": name} if (name := getattr(record, "event", None)) else {}
        return json.dumps({"severity": record.levelname, "message": super().format(record), **event})


def _log_as_json() -> None:
    if not log.handlers:
        handler = logging.StreamHandler(sys.stdout)
        handler.setFormatter(_CloudLoggingFormatter())
        log.handlers, log.propagate = [handler], False
        log.setLevel(logging.INFO)
