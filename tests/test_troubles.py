"""An error on Google Cloud ends its cycle soon, and leaves its cause where an operator looks."""

# ruff: noqa: F811

import json
from datetime import timedelta

import pytest
from flask import Request as HttpRequest
from google.api_core.exceptions import Forbidden
from test_unattended import SUBSCRIBERS, cloud  # noqa: F401

from burnish.cloud.calls import calling
from burnish.cloud.unattended import delivery, executions, judging, tick
from burnish.cloud.unattended.entry import STEPS, Dispatcher
from burnish.cloud.unattended.executions import StepCall
from burnish.cloud.volume import Count
from burnish.core.errors import BudgetError, DeniedError, InputError, QueryTooCostly, ServiceError
from burnish.core.files import shipped
from burnish.core.progress import log
from conftest import as_json


def failing(error, calls):
    def fail(*_, **__):
        calls.append(error)
        raise error

    return fail


def causes():
    return [error["cause"] for error in as_json("status")["errors"]]


def fail_the_workflow(cloud, execution="e1"):
    with pytest.raises(InputError) as failure:
        cloud.run_started(execution)
    cloud.call(executions.abandon_cycle, StepCall(execution=execution, error=str(failure.value)))
    return str(failure.value)


@pytest.mark.parametrize("where", ["redacted_sessions", "score_once", "Stages"])
@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (DeniedError("403 Forbidden"), "403 Forbidden"),
        (InputError("no such table"), "no such table"),
        (KeyError("ann@example.com"), "It failed with KeyError"),
    ],
)
def test_an_error_that_cannot_pass_fails_the_workflow_at_once(cloud, monkeypatch, where, error, cause):
    cloud.log(40)
    with monkeypatch.context() as fault:
        fault.setattr(judging, where, failing(error, calls := []))
        cloud.tick()
        assert cause in causes()[0]
        assert cause in fail_the_workflow(cloud)

    assert len(calls) == 1
    assert cause in causes()[0]
    assert not any(b"ann@example.com" in data for data in cloud.files().values())
    assert cloud.tick().endswith("attempt 2.")
    assert cloud.run_started("e2").outcome == "promoted"
    assert causes() == []


def test_an_outage_is_shown_while_it_is_tried_again_and_then_fails_the_workflow(cloud, monkeypatch):
    cloud.log(40)
    monkeypatch.setattr(judging, "redacted_sessions", failing(ServiceError("503 Unavailable"), []))
    cloud.call(tick.watch_volume)
    for _ in range(4):
        with pytest.raises(ServiceError):
            cloud.deliver()
        assert (causes(), cloud.started) == (["503 Unavailable"], [])
        cloud.queue = cloud.sent[:1]
    cloud.deliver()
    assert "503 Unavailable" in fail_the_workflow(cloud)


def test_a_refusal_on_a_day_with_no_budget_does_not_hold_the_next_day(cloud, desk, monkeypatch):
    cloud.log(40)
    with monkeypatch.context() as today:
        today.setattr(judging, "score_once", failing(BudgetError("Today's budget ran out."), []))
        cloud.tick()
        fail_the_workflow(cloud)
        today.setattr("burnish.cloud.unattended.deployment.daily_cap_reached", lambda *_: "Today's budget ran out.")
        assert cloud.tick().startswith("Today's budget")

    assert "attempt" not in cloud.tick()
    assert cloud.run_started("e2").outcome == "promoted"


def test_a_query_that_the_day_cannot_pay_for_waits_without_using_up_attempts(cloud, desk, monkeypatch):
    desk.configure(budget={"max_usd_per_day": 2})
    cloud.log(40)
    with monkeypatch.context() as today:
        today.setattr(cloud, "fetch", failing(QueryTooCostly("It would cost $3.", 3), calls := []))
        cloud.tick()
        fail_the_workflow(cloud)
        assert [cloud.tick()[:14] for _ in range(3)] == ["Today's budget"] * 3
    desk.configure(budget={"max_usd_per_day": 4})

    assert (len(calls), "attempt" in cloud.tick()) == (1, False)
    assert cloud.run_started("e2").outcome == "promoted"


@pytest.mark.parametrize("where", ["redacted_sessions", "score_once", "Stages"])
def test_work_that_keeps_killing_its_function_fails_the_workflow(cloud, monkeypatch, where):
    class Killed(BaseException):
        pass

    def killed(*_, **__):
        deaths.append(cloud.files())
        raise Killed

    deaths = []
    cloud.log(40)
    with monkeypatch.context() as fault:
        fault.setattr(judging, where, killed)
        cloud.call(tick.watch_volume)
        while cloud.queue and len(deaths) < 5:
            topic, message = cloud.queue[0]
            try:
                cloud.call(delivery.deliver, *SUBSCRIBERS[topic], message)
                del cloud.queue[0]
            except Killed:
                # A real kill runs no `finally`.
                for path, data in deaths[-1].items():
                    path.write_bytes(data)
                cloud.later += timedelta(minutes=10)
        assert "killed 2 times" in fail_the_workflow(cloud)

    assert len(deaths) == 2
    cloud.tick()
    assert cloud.run_started("e2").outcome == "promoted"


@pytest.mark.parametrize(("reason", "kind"), [("accessDenied", DeniedError), ("rateLimitExceeded", ServiceError)])
def test_a_403_lasts_unless_it_is_for_a_burst(reason, kind):
    with pytest.raises(ServiceError) as raised, calling("Counting"):
        raise Forbidden("No.", errors=[{"reason": reason}])
    assert raised.type is kind


def test_a_workflow_that_cannot_be_started_frees_the_lease_and_raises_the_alert(cloud, monkeypatch, caplog):
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    monkeypatch.setattr("burnish.cloud.workflows.start_workflow", failing(DeniedError("403 on the workflow"), []))
    cloud.log(40)
    cloud.tick()

    assert "cycle_failed" in [getattr(record, "event", None) for record in caplog.records]
    assert causes() == ["403 on the workflow"]
    assert cloud.tick().endswith("attempt 2.")


def test_a_measurement_that_fails_waits_for_the_next_tick(cloud, monkeypatch):
    cloud.log(40)
    cloud.tick()
    cloud.run_started()
    cloud.log(10, "2")
    with monkeypatch.context() as fault:
        fault.setattr(cloud, "pick_served_by", failing(ServiceError("503 Unavailable"), calls := []))
        fault.setattr(cloud, "count_served_by", lambda _: Count(10))
        cloud.tick()
    assert (len(calls), causes()) == (1, ["503 Unavailable"])

    cloud.tick()
    assert (as_json("status")["cycles"][0]["quality_live"], causes()) == (1, [])


def test_the_workflow_does_not_wait_long_for_a_message_that_never_arrives(cloud):
    assert cloud.call(executions.open_cycle, StepCall(execution="e1", waits=39)).state == "waiting"
    with pytest.raises(DeniedError, match="stored nothing in ten minutes"):
        cloud.call(executions.open_cycle, StepCall(execution="e1", waits=40))


def test_a_tick_that_fails_is_shown_until_one_succeeds(cloud, monkeypatch):
    def ticked():
        return Dispatcher(cloud.config).serve("control", HttpRequest.from_values("/watch-volume")).status_code

    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(tick, "watch_volume", failing(DeniedError("403 on the table"), []))
    assert (ticked(), causes()) == (424, ["403 on the table"])
    monkeypatch.setattr(tick, "watch_volume", lambda _: "Nothing to do.")
    assert (ticked(), causes()) == (200, [])


def test_a_function_serves_the_steps_that_terraform_sends_it_and_no_other(cloud, monkeypatch):
    wired = json.loads(shipped("terraform/wiring.json").read_text())["functions"]
    assert {name: {step: each["trigger"] for step, each in wired[name]["steps"].items()} for name in wired} == {
        name: {step: route.trigger for step, route in steps.items()} for name, steps in STEPS.items()
    }
    monkeypatch.setattr(log, "handlers", [])
    refusal = Dispatcher(cloud.config).serve("improve", HttpRequest.from_values("/release"))
    assert (refusal.status_code, refusal.json["error"]) == (
        400,
        "No such step. The path is one of: teacher, optimizer.",
    )


def test_the_workflow_is_not_given_the_words_of_an_unforeseen_error(cloud, monkeypatch):
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr("burnish.cloud.unattended.steps.gate", failing(KeyError("my son has asthma"), []))
    reply = Dispatcher(cloud.config).serve("gate", HttpRequest.from_values("/gate", json={"execution": "e1"}))
    assert (reply.status_code, reply.json["error"]) == (
        500,
        "It failed with KeyError. The function's log has the rest.",
    )
