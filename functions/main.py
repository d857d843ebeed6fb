"""The Cloud Functions. They share one bundle, and a request's path names the step that it is for."""

import gc
from pathlib import Path

import functions_framework
from flask import Request, Response

from burnish.cloud.unattended.entry import Dispatcher

# At the default, collecting takes a fifth of the time that a cold instance spends on its imports.
gc.set_threshold(50_000)
entry = Dispatcher(Path(__file__).with_name("project") / "config.json")


@functions_framework.http
def control(request: Request) -> Response:
    return entry.serve("control", request)


@functions_framework.http
def judge(request: Request) -> Response:
    return entry.serve("judge", request)


@functions_framework.http
def improve(request: Request) -> Response:
    return entry.serve("improve", request)


@functions_framework.http
def gate(request: Request) -> Response:
    return entry.serve("gate", request)


@functions_framework.http
def release(request: Request) -> Response:
    return entry.serve("release", request)
