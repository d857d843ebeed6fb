"""A canary goes on being watched, and ends, whatever is amiss with its signals, its queries or its budget."""

# ruff: noqa: F811
import math
import random

import pytest
from test_canary_volume import MANY, clock, counted, rate, warehouse  # noqa: F401
from test_releases import actions, project, propose, record, session  # noqa: F401
from test_unattended import SUBSCRIBERS

from burnish.api.erasure import erase_user
from burnish.cloud.pubsub import TopicMessage
from burnish.cloud.unattended import awaited, delivery, tick, troubles
from burnish.cloud.volume import Count
from burnish.core.config import Budget, CanarySettings
from burnish.core.errors import DeniedError
from burnish.core.progress import log
from burnish.core.records import now
from burnish.core.session import ToolCall, Turn
from burnish.cycle.journal import new_cycle_id
from burnish.release.canary import Observation, decide
from burnish.release.choosing import Listed, sample
from burnish.release.plan import Flow, Plan
from burnish.release.watch import HOUR, observations
from conftest import as_json, error_of
from judging import grade
from scripted import GOOD

USD_PER_VERDICT = 0.0088


@pytest.fixture
def alerts(monkeypatch):
    said = []

    def error(text, *values, extra=None, **_):
        said.extend([text % values] if extra and extra["event"] else [])

    monkeypatch.setattr(log, "error", error)
    return said


def ticked(warehouse):
    """The causes that `status` shows after one look."""
    deployment = warehouse.deployment()
    canary = deployment.release_state().canary
    delivery.deliver(deployment, *SUBSCRIBERS["measure-due"], TopicMessage(cycle_id=canary.id, version=canary.version))
    return [each.cause for each in troubles.current_troubles(deployment.store, None)]


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        ("Order not found.", "promoted"),
        ("503 Service Unavailable", "rolled_back"),
        ("Unknown error", "rolled_back"),
        ("No route to host", "rolled_back"),
    ],
)
def test_signals_alone_tell_a_tool_that_finds_nothing_from_one_that_is_down(rate, clock, error, outcome):
    turns = [Turn(user="Order 7?", answer="I cannot see it.", tool_calls=[ToolCall(name="order", error=error)])]
    clock.hours = 13
    assert rate([1] * 30, [1] * 30, turns=turns, errors=1)["outcome"] == outcome


def log_ratings(desk, warehouse, value, **canary):
    desk.configure(judge_model_id="none", outcome_signal="rating")
    start = now()
    for number in range(40):
        for version, changes in ((1, {}), (2, canary)):
            values = {"session_id": f"ann{number}.{version}@example.com", "signals": {"rating": value}} | changes
            each = session(number, version, started_at=start + number / 40 * HOUR, **values)
            warehouse.logged[each.session_id] = each


@pytest.mark.parametrize("per_day", [1000, MANY])
@pytest.mark.parametrize("value", [1, 5])
def test_limits_are_watched_while_the_signal_cannot_be_read(desk, propose, warehouse, clock, per_day, value):
    warehouse.per_day = per_day
    counted(desk, per_day)
    propose("canary")
    log_ratings(desk, warehouse, value, tokens=50_001)
    clock.hours = 13
    assert (ticked(warehouse), actions()[-1]) == ([], "withdraw")


@pytest.mark.parametrize(("value", "times"), [(1, 0), (5, 1)])
def test_a_signal_that_cannot_be_read_promotes_nothing_and_its_fault_names_no_user(
    desk, propose, warehouse, clock, alerts, value, times
):
    warehouse.per_day = 1000
    propose("canary")
    log_ratings(desk, warehouse, value)
    clock.hours = 15
    causes = ticked(warehouse)
    assert (causes, len(causes), actions()[-1]) == (alerts, times, "canary")
    assert all("Set outcome_threshold" in cause and "@" not in cause for cause in causes)

    erase_user(project(desk), "ann@example.com")
    assert not list(desk.folder.glob(".burnish/troubles/*"))


@pytest.mark.parametrize("in_cloud", [True, False])
@pytest.mark.parametrize(
    ("name", "canary", "stray", "action", "cause"),
    [("solved", 0, 1, "withdraw", "a bad one"), ("solved", 0, 2, "hold", "is 2"), ("rating", 1, 1, "hold", "always 1")],
)
def test_a_judge_promotes_nothing_while_the_signal_cannot_be_read(
    desk, propose, warehouse, clock, in_cloud, name, canary, stray, action, cause
):
    desk.configure(outcome_signal=name)
    propose("canary")
    values = {(n, version): value for n in range(40) for version, value in ((1, 1), (2, canary))} | {(7, 1): stray}
    logged = [session(*which, signals={name: float(value)}) for which, value in values.items()]
    clock.hours = 3
    if in_cloud:
        warehouse.per_day, warehouse.logged = 1000, {each.session_id: each for each in logged}
        warehouse.look()
    else:
        desk.write_lines("log.jsonl", [each.model_dump(mode="json") for each in logged])
        as_json("canary", "--from", "log.jsonl")
    ending = as_json("prompt", "history")["history"][-1]
    assert (ending["action"], cause in ending["reason"]) == (action, True)


def test_one_machine_asks_for_the_threshold_only_after_it_has_looked(desk, rate):
    assert rate()["outcome"] == "canary"
    desk.write("stars.csv", "session_id,solved\n1-0,5")
    assert "Set outcome_threshold" in error_of("canary", "--from", "log.jsonl", "--signals", "stars.csv")


def test_one_machine_rolls_back_while_the_signal_cannot_be_read(rate):
    assert rate([5], tokens=50_001)["outcome"] == "rolled_back"


@pytest.mark.parametrize("error", [DeniedError("403"), KeyError("ann@example.com")])
def test_a_canary_whose_sessions_cannot_be_read_ends_at_a_person(desk, propose, warehouse, clock, alerts, error):
    def fail(_):
        raise error

    warehouse.per_day, warehouse.read = 1000, fail
    propose("canary")
    log_ratings(desk, warehouse, True)
    for clock.hours, action in ((72.1, "canary"), (73.1, "hold")):
        assert (len(ticked(warehouse)), actions()[-1]) == (1, action)
    assert ["@" in each for each in alerts] == [False, False]


def test_a_look_that_waits_after_three_failures_keeps_their_cause_and_alerts(desk, propose, warehouse, clock, alerts):
    counted(desk)
    propose("canary")
    warehouse.is_down, clock.hours = True, 2
    assert all(ticked(warehouse)[0].endswith("BigQuery is down.") for _ in range(5))
    assert (warehouse.queries["list"], len(alerts)) == (3, 1)
    warehouse.is_down, clock.hours = False, 8.1
    assert ticked(warehouse) == []


@pytest.mark.parametrize("served_per_day", [667, 5000])
@pytest.mark.parametrize("start", [0, 6, 12, 18])
def test_the_default_budget_pays_for_every_look_at_high_volume(served_per_day, start):
    chance, plan = random.Random(start), Plan.of(CanarySettings(), Flow(MANY))
    hours = [quarter / 4 for quarter in range(4 * 72)]
    traffic = [1 + 0.5 * math.sin((start + hour) * math.tau / 24) for hour in hours]
    arms = [True] * 3 * served_per_day + [False] * 10_000
    times = chance.choices(hours, traffic, k=len(arms))
    listed = [Listed(hour, str(n), str(n), arm, None) for n, (hour, arm) in enumerate(zip(times, arms, strict=True))]
    chance.shuffle(listed)
    judged = set()
    for until in (*plan.looks(by_signals=False), 72):
        judged.update(sample([each for each in listed if each.hour < until], plan, until, judged=True))
        assert min(len(judged), 6000) * USD_PER_VERDICT < plan.budget(Budget(), until + 0.5).max_usd
    assert (sum(each.in_canary for each in judged) >= 3 * 667, plan.budget(Budget(), 73).max_usd) == (True, 75)


@pytest.mark.parametrize(("hours", "verdicts"), [(13, 10), (25, 20), (73, 30)])
def test_a_canary_has_a_budget_for_each_day_that_it_has_begun(desk, propose, warehouse, clock, hours, verdicts):
    counted(desk)
    propose("canary")
    canary = project(desk).registry.state().canary
    desk.configure(scorers=[], budget={"max_model_calls": 10})
    judge = desk.use_judge(lambda _: grade())
    warehouse.log(per_hour=1)
    for each in warehouse.logged.values():
        each.turns[0] = each.turns[0].model_copy(update={"user": f"The vpn, {each.session_id}?"})
    clock.hours = hours
    warehouse.look()
    assert len(judge.requests) == verdicts < len(observations(project(desk).store, canary).observed)


def test_a_judge_promotes_most_equal_canaries_of_an_agent_that_often_fails():
    chance, plan, outcomes = random.Random(1), Plan.of(CanarySettings(), Flow(MANY)), []
    for _ in range(10):
        observed = [
            Observation(n, n, chance.random() < 1 / 3, chance.random() < 0.3, False, False) for n in range(6000)
        ]
        outcomes.append(decide(observed, plan.asked, margin_block=plan.margin_block(judged=True)).outcome)
    assert outcomes.count("promoted") >= 8


def test_no_cycle_starts_while_a_measurement_waits_for_signals(desk, propose, warehouse, clock):
    propose("auto")
    desk.configure(judge_model_id="none", outcome_signal="solved")
    deployment, topics = warehouse.deployment(), []
    awaited.set_awaited(deployment.store, awaited.Awaited(cycle_id="c1", version=2, was_candidate=False))
    deployment.publish = lambda topic, _: topics.append(topic)
    warehouse.count_served_by = warehouse.count_unprocessed = lambda *_: Count(10_000)
    for clock.hours in (0, 11, 12.1, 15.1):
        tick.watch_volume(deployment)
    assert topics == ["measure-due", "sessions-logged"]


def test_erasure_reaches_the_page_of_a_waiting_candidate(desk, record, warehouse):
    desk.configure(promotion="approve")
    desk.state()
    hers = {"user": project(desk).redactor.user("ann"), "question": "Why is my quokka offline?"}
    theirs = {
        name: [each.model_copy(update={"case": each.case.model_copy(update=hers)}) for each in getattr(record, name)]
        for name in ("incumbent_trials", "candidate_trials")
    }
    deployment = warehouse.deployment()
    journal = deployment.journal(new_cycle_id())
    journal.write("gate", record.model_copy(update=theirs))
    with deployment.project(journal.ledger, "release") as deployed:
        deployed.promoter.promote(GOOD, record, record.binding, journal.author)

    def quoting():
        return ["quokka" in path.read_text() for path in desk.folder.glob(".burnish/canaries/waiting_2/*")]

    assert quoting() == [True, True]
    erase_user(project(desk), "ann")
    assert quoting() == [False, False]
