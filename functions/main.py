"""The Cloud Functions. They share one bundle, and each imports only the stage that it runs."""

from pathlib import Path

import functions_framework
from flask import Request, Response

from burnish.cloud.unattended.entry import Entry

entry = Entry(Path(__file__).with_name("project") / "config.json")


@functions_framework.http
def watch_volume(request: Request) -> Response:
    from burnish.cloud.unattended import tick

    return entry.tick(tick.watch_volume)


@functions_framework.http
def evaluate_quality(request: Request) -> Response:
    from burnish.cloud.unattended import judging

    return entry.push(request, judging.evaluate_quality)


@functions_framework.http
def judge_batch(request: Request) -> Response:
    from burnish.cloud.unattended import judging

    return entry.push(request, judging.judge_batch)


@functions_framework.http
def extract_failures(request: Request) -> Response:
    from burnish.cloud.unattended import judging

    return entry.push(request, judging.extract_failures)


@functions_framework.http
def start_cycle(request: Request) -> Response:
    from burnish.cloud.unattended import executions

    return entry.push(request, executions.start_cycle)


@functions_framework.http
def open_cycle(request: Request) -> Response:
    from burnish.cloud.unattended import executions

    return entry.step(request, executions.open_cycle)


@functions_framework.http
def teacher(request: Request) -> Response:
    from burnish.cloud.unattended import steps

    return entry.step(request, steps.teacher)


@functions_framework.http
def optimizer(request: Request) -> Response:
    from burnish.cloud.unattended import steps

    return entry.step(request, steps.optimizer)


@functions_framework.http
def gate(request: Request) -> Response:
    from burnish.cloud.unattended import steps

    return entry.step(request, steps.gate)


@functions_framework.http
def release(request: Request) -> Response:
    from burnish.cloud.unattended import steps

    return entry.step(request, steps.release)


@functions_framework.http
def abandon_cycle(request: Request) -> Response:
    from burnish.cloud.unattended import executions

    return entry.step(request, executions.abandon_cycle)


@functions_framework.http
def measure(request: Request) -> Response:
    from burnish.cloud.unattended import measuring

    return entry.push(request, measuring.measure)
