"""Routes an HTTP request to its step's handler, and turns the result or error into the status that decides a retry."""

import json
import logging
import pkgutil
import sys
from pathlib import Path

from flask import Request, Response

from burnish.cloud.pubsub import decode_push
from burnish.cloud.unattended.claims import BusyError
from burnish.cloud.unattended.delivery import deliver, noting_errors
from burnish.cloud.unattended.deployment import Deployment
from burnish.cloud.unattended.executions import StepCall
from burnish.cloud.unattended.troubles import cause_of, log_error
from burnish.core.errors import BudgetError, BurnishError, ConflictError, DeniedError, InputError
from burnish.core.progress import log
from burnish.core.records import parse
from burnish.telemetry.process import for_function

MAX_REQUEST_BYTES = 64 * 2**10
STEPS = {
    "control": {
        "watch-volume": ("schedule", "tick:watch_volume"),
        "start-cycle": ("topic", "executions:start_cycle"),
        "open-cycle": ("workflow", "executions:open_cycle"),
        "abandon-cycle": ("workflow", "executions:abandon_cycle"),
    },
    "judge": {
        "evaluate-quality": ("topic", "judging:evaluate_quality"),
        "judge-batch": ("topic", "judging:judge_batch"),
        "extract-failures": ("topic", "judging:extract_failures"),
    },
    "improve": {"teacher": ("workflow", "steps:teacher"), "optimizer": ("workflow", "steps:optimizer")},
    "gate": {"gate": ("workflow", "steps:gate")},
    "release": {"release": ("workflow", "steps:release"), "measure": ("topic", "measuring:measure")},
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


class Entry:
    def __init__(self, config_path: Path) -> None:
        self._config_path = config_path

    def serve(self, function: str, request: Request) -> Response:
        step = request.path.strip("/")
        _log_as_json()
        try:
            with for_function():
                if step not in STEPS[function]:
                    raise InputError(f"No such step. The path is one of: {', '.join(STEPS[function])}.")
                return self._run(step, *STEPS[function][step], request)
        except Exception as error:
            status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 500)
            if isinstance(error, BusyError):
                log.info("%s", error)
            else:
                # A failed tick alerts here, because it leaves no dead letter or failed execution to alert on.
                log_error(error, alerts=step == "watch-volume")
            return _json({"error": cause_of(error)}, status)

    def _run(self, step: str, trigger: str, handler_name: str, request: Request) -> Response:
        # The handler is imported only now, so that a light step starts fast.
        handler = pkgutil.resolve_name(f"{__package__}.{handler_name}")
        if trigger == "topic":
            message = decode_push(_body(request))
            deliver(Deployment(self._config_path), step, handler, message)
            return Response(status=204)
        deployment = Deployment(self._config_path)
        if trigger == "schedule":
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
