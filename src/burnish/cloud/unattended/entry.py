"""From an HTTP request to a handler, and from its result or error to the status that decides a retry."""

import json
import logging
import sys
from collections.abc import Callable
from pathlib import Path

from flask import Request, Response

from burnish.cloud.pubsub import Message, decode_push
from burnish.cloud.unattended.claims import BusyError
from burnish.cloud.unattended.deployment import Deployment
from burnish.cloud.unattended.executions import Reply, StepCall
from burnish.core.errors import BudgetError, BurnishError, ConflictError, InputError, describe
from burnish.core.progress import log
from burnish.core.records import parse
from burnish.telemetry.process import for_function

MAX_REQUEST_BYTES = 64 * 2**10
# Pub/Sub retries all of these until it dead-letters the message. The workflow retries 429 and 5xx.
_STATUSES = ((BusyError, 429), (InputError, 400), (ConflictError, 409), (BudgetError, 409), (BurnishError, 503))


class Entry:
    def __init__(self, config_path: Path) -> None:
        self._config_path = config_path

    def tick(self, handler: Callable[[Deployment], str]) -> Response:
        def handle() -> Response:
            log.info("%s", outcome := handler(Deployment(self._config_path)))
            return _json({"message": outcome})

        # No dead letter and no failed execution would show that the loop has stopped.
        return _respond(handle, failure_event="cycle_failed")

    def push(self, request: Request, handler: Callable[[Deployment, Message], None]) -> Response:
        def handle() -> Response:
            message = decode_push(_body(request))
            handler(Deployment(self._config_path), message)
            return Response(status=204)

        return _respond(handle)

    def step(self, request: Request, handler: Callable[[Deployment, StepCall], Reply]) -> Response:
        def handle() -> Response:
            call = parse(StepCall, _body(request), "Malformed request")
            return _json(handler(Deployment(self._config_path), call).model_dump(mode="json"))

        return _respond(handle)


def _body(request: Request) -> bytes:
    if (request.content_length or 0) > MAX_REQUEST_BYTES or len(request.get_data()) > MAX_REQUEST_BYTES:
        raise InputError(f"Oversized message: the limit is {MAX_REQUEST_BYTES // 2**10} KB.")
    return request.get_data()


def _respond(handle: Callable[[], Response], failure_event: str | None = None) -> Response:
    _log_as_json()
    try:
        with for_function():
            return handle()
    except Exception as error:
        status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 500)
        level = logging.INFO if status == 429 else logging.ERROR
        log.log(level, "%s", describe(error), exc_info=status == 500, extra={"event": failure_event})
        return _json({"error": describe(error)}, status)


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
