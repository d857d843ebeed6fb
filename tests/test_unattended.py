"""The cloud driver's own logic, in process: a folder for the bucket, and lists for Pub/Sub and BigQuery."""

import base64
import json
import random
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from cycles import live_prompt
from flask import Request as HttpRequest
from hotel import GERMAN, Clerk, conversations, use_hotel
from large import fails_refusals, use_large_model

from burnish.api.erasure import erase_user
from burnish.cloud.bigquery_sessions import Picked, SessionPick
from burnish.cloud.pubsub import TopicMessage
from burnish.cloud.unattended import (
    awaited,
    claims,
    delivery,
    entry,
    executions,
    judging,
    lease,
    measuring,
    steps,
    tick,
)
from burnish.cloud.unattended.deployment import Deployment
from burnish.cloud.unattended.entry import Dispatcher
from burnish.cloud.unattended.executions import StepCall
from burnish.cloud.volume import Count, Served
from burnish.core import records
from burnish.core.errors import BudgetError, ConflictError, InputError, ServiceError
from burnish.core.progress import log
from burnish.core.session import Session, ToolCall, Turn
from burnish.release.registry import Registry
from burnish.scoring.panel import Panel
from burnish.wiring.project import Project
from conftest import as_json
from scripted import ARTICLES, FLAW, FLAWED, GOOD, REFUSAL, Scripted, questions

ON_FAILURE = {step: route.on_failure for routes in entry.STEPS.values() for step, route in routes.items()}
SUBSCRIBERS = {
    topic: (step, handler, ON_FAILURE.get(step))
    for topic, step, handler in [
        ("sessions-logged", "evaluate-quality", judging.evaluate_quality),
        ("judge-batch", "judge-batch", judging.judge_batch),
        ("quality-report-ready", "extract-failures", judging.extract_failures),
        ("failures-extracted", "start-cycle", executions.start_cycle),
        ("measure-due", "measure", measuring.measure),
        ("prompt-released", "yours", lambda *_: None),
    ]
}
STEPS = (executions.open_cycle, steps.teacher, steps.optimizer, steps.gate, steps.release)


class Cloud:
    def __init__(self, folder):
        self.config = folder / "config.json"
        self.logged, self.queue, self.sent, self.started, self.judged = [], [], [], [], []
        self.verdicts, self.cycles = {}, {}
        self.later = timedelta()
        self.continued = 0

    def log(self, count, version="1", good=None, **changes):
        for question in questions(len(self.logged) + count)[len(self.logged) :]:
            article = next(text for topic, text in ARTICLES.items() if topic in question)
            looked_up = Turn(user=question, answer=article, tool_calls=[ToolCall(name="search_kb", result=article)])
            turn = looked_up if (version != "1" if good is None else good) else Turn(user=question, answer=REFUSAL)
            ids = {"session_id": str(len(self.logged)), "user_id": f"user{len(self.logged)}@example.com"}
            self.logged.append(
                Session(**ids, prompt_version=version, turns=[turn], started_at=records.now(), **changes)
            )

    def log_both_arms(self, count, **canary):
        for _ in range(count):
            self.log(1, "1", good=True)
            self.log(1, "2", **canary)

    def _unprocessed(self):
        return [session for session in self.logged if session.session_id not in self.verdicts]

    def _served_by(self, version):
        return [session for session in self.logged if session.prompt_version == str(version)]

    def _pick(self, sessions):
        times = dict.fromkeys(("started_at", "read_until"), records.now())
        return SessionPick(sessions=[Picked(session_key=each.session_id, ids_key="", **times) for each in sessions])

    def count_unprocessed(self):
        return Count(len(self._unprocessed()))

    def pick(self, limit, live_version, lookback_hours, by_hand):
        return self._pick((self.logged if by_hand else self._unprocessed())[:limit])

    def fetch(self, pick):
        return [self.logged[int(each.session_key)] for each in pick.sessions]

    def pick_served_by(self, version, limit, until):
        return self._pick(self._served_by(version)[:limit])

    def count_served_by(self, version):
        return Count(len(self._served_by(version)))

    def list_served(self, versions, since, until, most_each, needs_signal=False):
        return [session.model_copy(update={"turns": []}) for session in self.logged]

    def count_listed(self, version):
        return Served(len(self._served_by(version)), 0)

    def read(self, listed):
        return [self.logged[int(session.session_id)] for session in listed]

    def record_verdicts(self, cycle_id, judged):
        self.verdicts = dict.fromkeys(judged, cycle_id) | self.verdicts

    def record_cycle(self, row):
        self.cycles[row.cycle_id] = row

    def publish(self, topic, *messages):
        self.queue += [(topic, message) for message in messages]
        self.sent += [(topic, message) for message in messages]

    def call(self, handler, *arguments):
        deployment = Deployment(self.config)
        deployment.warehouse, deployment.publish = self, self.publish
        return handler(deployment, *arguments)

    def deliver(self):
        while self.queue:
            topic, message = self.queue.pop(0)
            self.call(delivery.deliver, *SUBSCRIBERS[topic], message)

    def tick(self):
        said = self.call(tick.watch_volume)
        self.deliver()
        return said

    def workflow(self, execution="e1", arguments=None, until=None):
        cycle_id = None
        for step in STEPS[: STEPS.index(until) if until else None]:
            while True:
                reply = self.call(step, StepCall(execution=execution, cycle_id=cycle_id, arguments=arguments))
                cycle_id = reply.cycle_id
                self.continued += reply.state == "working"
                self.deliver()
                if reply.state == "finished":
                    return reply.result
                if reply.state == "done":
                    break
        return cycle_id

    def run_started(self, execution="e1", until=None):
        return self.workflow(execution, {"cycle_id": self.started[-1]}, until)

    def files(self):
        return {path: path.read_bytes() for path in self.config.parent.glob(".burnish/**/*.json")}


@pytest.fixture
def cloud(desk, monkeypatch):
    cloud = Cloud(desk.folder)
    monkeypatch.setenv("PROJECT_ID", "test")
    monkeypatch.setenv("BURNISH_MIN_SESSIONS", "40")
    monkeypatch.setattr("burnish.cloud.workflows.start_workflow", lambda _, cycle_id: cloud.started.append(cycle_id))
    for module in (lease, tick, claims, awaited):
        monkeypatch.setattr(module, "now", lambda: records.now() + cloud.later)
    score_logged = Panel.score_logged

    def counted(self, sessions, **options):
        # The estimate scores them too, with no model.
        if options.get("to_learn_from"):
            cloud.judged += [session.session_id for session in sessions]
        return score_logged(self, sessions, **options)

    monkeypatch.setattr(Panel, "score_logged", counted)
    desk.configure(measure_count=10)
    desk.state()
    return cloud


@pytest.fixture
def judge(desk):
    """A model as the judge. Only its verdicts cost anything, so only they are kept."""
    large = use_large_model(desk, Scripted(), findings={FLAW: "blanket_fallback"})
    desk.configure(teacher_model_id=None)
    return large


def test_the_threshold_and_the_cooldown_decide_when_a_cycle_starts(cloud, judge):
    cloud.log(39)
    assert cloud.tick() == "39 new sessions; a cycle takes 40."
    cloud.log(9)
    assert cloud.tick().startswith("Started")
    assert "is running" in cloud.tick()
    result = cloud.run_started()
    assert (result.outcome, result.version_after) == ("promoted", 2)
    assert "Outcome: promoted" in (Path(result.report) / "report.txt").read_text()
    for name in ("report.txt", "report.html"):
        assert "burnish status --env cloud.env" in (Path(result.report) / name).read_text()
    assert "Version 2 passed the gate and went live" in (Path(result.report) / "report.html").read_text()
    assert "Version 2 is live" in (Path(result.report).parents[1] / "prompts" / "history.html").read_text()
    assert ("prompt-released", TopicMessage(cycle_id=result.cycle_id, version=2)) in cloud.sent

    cloud.log(50, "2")
    assert "being measured" in cloud.tick()
    assert cloud.cycles[result.cycle_id].quality_live == as_json("status")["cycles"][0]["quality_live"] == 1
    assert cloud.tick().startswith("Cooling down")
    cloud.later = timedelta(hours=25)
    assert cloud.tick().startswith("Started")
    assert cloud.run_started("e2").outcome == "good_enough"
    assert sorted(cloud.judged) == sorted(cloud.verdicts) == sorted(session.session_id for session in cloud.logged)


@pytest.mark.parametrize("has_code", [True, False])
def test_an_agent_that_converses_and_writes_is_repaired_with_no_write_run(cloud, desk, world, monkeypatch, has_code):
    shutil.rmtree(desk.folder / ".burnish")
    use_hotel(desk, GERMAN)
    if not has_code:
        desk.configure(agent_module=None, model_id="clerk", embedding_model_id="words")
        desk.use_model(Clerk())
    assert live_prompt() == GERMAN.prompt
    cloud.logged = [Session(session_id=str(n), turns=turns) for n, turns in enumerate(conversations(GERMAN, 16))]
    monkeypatch.setenv("BURNISH_STEP_SECONDS", "0")
    result = cloud.workflow()

    assert (result.outcome, live_prompt(), world.writes) == ("promoted", GERMAN.repaired, [])
    assert (Path(result.report) / "diagnosis.json").exists()
    assert cloud.continued > 5


def test_a_change_that_nothing_calls_for_gets_no_canary_until_a_person_has_seen_it(cloud, desk):
    desk.configure(scorers=[])
    result = start_candidate(cloud, desk)
    assert (result.outcome, releases(cloud)) == ("awaiting_approval", [])
    assert FLAW in cloud.cycles[result.cycle_id].reason


def test_a_signal_that_no_session_has_fails_the_cycle_before_anything_is_judged(cloud, desk):
    desk.configure(outcome_signal="reward")
    cloud.log(40)
    with pytest.raises(InputError, match="none of the 40 sessions has it"):
        cloud.workflow()
    assert cloud.judged == []


def test_sessions_past_the_sample_wait_for_the_next_cycle(cloud, desk):
    desk.configure(traffic_count=45)
    cloud.log(90)
    cloud.tick()
    cloud.run_started()
    cloud.later = timedelta(hours=25)
    cloud.tick()

    assert cloud.run_started("e2").outcome == "no_candidate"
    assert len(cloud.judged) == len(cloud.verdicts) == 90


@pytest.mark.parametrize(("own", "outcome"), [(20, "good_enough"), (1, "no_candidate")])
def test_quality_is_the_live_versions_own_and_takes_more_than_a_few_sessions(cloud, desk, own, outcome):
    as_json("prompt", "set", desk.write("better.txt", GOOD))
    cloud.log(40 - own, "1")
    cloud.log(own, "2")
    cloud.tick()
    assert cloud.run_started().outcome == outcome


def test_a_session_that_the_judges_model_fails_on_stops_nothing_and_is_drawn_again(cloud, desk, judge):
    def fails_on_one(document, policy):
        if document["conversation"][-1]["answer"] != REFUSAL:
            raise ConnectionError("the model is down")
        return fails_refusals(document, policy)

    judge.judge = fails_on_one
    desk.configure(quality_threshold=0)
    cloud.log(39)
    cloud.log(1, "2")
    cloud.tick()

    assert cloud.run_started().outcome == "good_enough"
    assert cloud.count_unprocessed().sessions == 1


def test_a_release_whose_copy_stays_behind_is_concluded_by_its_retry(cloud, monkeypatch, caplog):
    def down(registry):
        raise ServiceError("Version 2 is live, but a copy of it is not up to date.")

    monkeypatch.setattr(Registry, "sync_copies", down)
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    cloud.log(40)
    cloud.tick()
    with pytest.raises(ServiceError):
        cloud.run_started()
    result = cloud.run_started()

    assert (result.outcome, result.version_after) == ("promoted", 2)
    assert "not up to date" in result.reasons[-1]
    assert "cycle_failed" in [getattr(record, "event", None) for record in caplog.records]


def test_a_tick_that_fails_logs_the_event_that_raises_an_alert(cloud, monkeypatch, capsys):
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.delenv("PROJECT_ID")
    assert Dispatcher(cloud.config).serve("control", HttpRequest.from_values("/watch-volume")).status_code == 400
    assert json.loads(capsys.readouterr().out)["event"] == "cycle_failed"


def test_steps_that_continue_cost_no_more_than_steps_that_do_not(cloud, desk, world, monkeypatch):
    # On the agent's own model, a teacher that continues may also reuse a run of the experiment.
    desk.use_model(Scripted(model="teacher"))
    desk.configure(gate_repeats=2, teacher_model_id="teacher")
    cloud.log(40)
    whole = cloud.workflow("e1")
    spent = len(world.requests)
    as_json("prompt", "reset")
    as_json("golden", "reset")
    shutil.rmtree(desk.folder / ".burnish/gates")
    monkeypatch.setenv("BURNISH_STEP_SECONDS", "0")
    continued = cloud.workflow("e2")

    assert cloud.continued > 10
    assert (continued.outcome, continued.reasons) == ("promoted", whole.reasons)
    assert len(world.requests) - spent == spent == cloud.cycles[continued.cycle_id].model_calls


@pytest.mark.parametrize("until", [steps.teacher, steps.release, None])
def test_old_messages_in_any_order_change_nothing(cloud, until):
    cloud.log(40)
    cloud.tick()
    cloud.run_started(until=until)
    before = cloud.files()
    strays = [
        (topic, TopicMessage(cycle_id=name, batch=7)) for topic in SUBSCRIBERS for name in ("none", cloud.started[0])
    ]
    cloud.queue = cloud.sent + strays
    random.Random(1).shuffle(cloud.queue)
    cloud.deliver()

    assert cloud.files() == before
    assert (len(cloud.started), len(cloud.judged)) == (1, 40)


def test_a_message_that_comes_too_early_changes_nothing(cloud):
    cloud.log(40)
    cloud.call(tick.watch_volume)
    ((_, message),) = cloud.queue
    before = cloud.files()
    cloud.queue = [
        (topic, message.model_copy(update={"batch": 0})) for topic in SUBSCRIBERS if topic != "sessions-logged"
    ]
    cloud.deliver()
    assert (cloud.files(), cloud.started) == (before, [])


def test_only_one_execution_drives_a_cycle(cloud):
    cloud.log(40)
    cloud.tick()
    cloud.run_started("first", until=steps.gate)

    assert cloud.run_started("second").outcome == cloud.workflow("by hand").outcome == "skipped"
    cloud.call(executions.abandon_cycle, StepCall(execution="second", cycle_id=cloud.started[0], error="failed"))
    assert cloud.run_started("first").outcome == "promoted"
    again = cloud.call(steps.release, StepCall(execution="first", cycle_id=cloud.started[0]))
    assert again.result.outcome == "promoted"
    assert len(as_json("prompt", "versions")["versions"]) == 2


def test_a_cycle_whose_lease_expires_is_resumed_and_its_old_execution_is_shut_out(cloud):
    cloud.log(40)
    cloud.tick()
    cycle_id = cloud.run_started("lost", until=steps.gate)
    cloud.later = lease.TERM + timedelta(minutes=1)

    assert cloud.tick() == f"Started cycle {cycle_id}, attempt 2."
    cloud.run_started("new", until=steps.release)
    assert cloud.call(steps.release, StepCall(execution="lost", cycle_id=cycle_id)).result.outcome == "skipped"
    assert cloud.run_started("new").outcome == "promoted"
    assert len(cloud.judged) == 40


def test_an_outage_fails_the_cycle_three_times_at_most_and_changes_nothing(cloud, desk, world, judge):
    before = desk.state()
    cloud.log(40)
    world.down_when = ""
    for execution in ("e1", "e2", "e3"):
        assert cloud.tick().startswith("Started")
        with pytest.raises(ServiceError, match="the model is down"):
            cloud.run_started(execution)
        cloud.call(executions.abandon_cycle, StepCall(execution=execution, error="teacher failed"))

    assert cloud.tick().startswith("Cooling down")
    assert [row.outcome for row in cloud.cycles.values()] == ["failed"]
    assert desk.state() == before

    world.down_when, cloud.later = None, timedelta(hours=25)
    cloud.tick()
    assert cloud.run_started("e4").outcome == "promoted"
    assert len(cloud.judged) == len(cloud.verdicts) == 40, "its sessions are neither lost nor judged again"


def test_runs_lost_to_an_outage_are_run_again(cloud, world):
    cloud.log(40)
    cloud.tick()
    world.down_when = ""
    with pytest.raises(ServiceError):
        cloud.run_started()
    world.down_when = None
    assert cloud.run_started().outcome == "promoted"


def test_the_budget_is_the_cycles_and_not_each_steps(cloud, desk, world):
    desk.configure(budget={"max_model_calls": 120})
    cloud.log(40)
    with pytest.raises(BudgetError):
        cloud.workflow()
    assert len(world.requests) == 120


def test_a_persons_edit_during_the_cycle_stands(cloud, desk):
    cloud.log(40)
    cloud.tick()
    cloud.run_started(until=steps.release)
    as_json("prompt", "set", desk.write("edit.txt", f"{FLAWED}Be kind.\n"))
    result = cloud.run_started()

    assert result.outcome == "blocked"
    assert "Version 2 went live" in result.reasons[0]
    assert as_json("prompt", "show")["text"].endswith("Be kind.\n")


def test_a_retried_release_does_not_undo_the_rollback_that_followed_it(cloud, monkeypatch):
    cloud.log(40)
    cloud.tick()
    with monkeypatch.context() as crash, pytest.raises(ZeroDivisionError):
        crash.setattr("burnish.release.promotion.Promotion", lambda **_: 1 / 0)
        cloud.run_started()
    as_json("prompt", "rollback")
    result = cloud.run_started()

    assert (result.outcome, result.version_after, len(result.reasons)) == ("promoted", 2, 2)
    assert as_json("prompt", "show")["version"] == 1


def test_nothing_in_the_store_holds_a_personal_detail(cloud):
    cloud.log(40, state={"contact": "ann@example.com"})
    cloud.tick()
    cloud.run_started()
    cloud.log(10, "2", state={"contact": "ann@example.com"})
    assert "being measured" in cloud.tick()

    assert cloud.count_unprocessed().sessions == 10
    assert [path for path, data in cloud.files().items() if b"@example.com" in data] == []


def test_a_budget_too_small_for_a_decision_fails_the_cycle_before_anything_is_judged(cloud, desk, world):
    desk.configure(budget={"max_model_calls": 5})
    cloud.log(40)
    for execution in ("e1", "e2", "e3"):
        assert cloud.tick().startswith("Started")
        with pytest.raises(InputError, match="Nothing was spent"):
            cloud.run_started(execution)
        cloud.call(executions.abandon_cycle, StepCall(execution=execution, error="open-cycle failed"))

    assert cloud.tick().startswith("Cooling down")
    assert (cloud.judged, world.requests) == ([], [])


def test_the_daily_cap_stops_a_cycle_without_using_up_its_attempts(cloud, desk):
    cloud.log(40)
    for day, cap in enumerate((10, 20, 30, 40)):
        desk.configure(budget={"max_model_calls_per_day": cap})
        assert cloud.tick().startswith("Started")
        with pytest.raises(BudgetError):
            cloud.run_started(f"e{day}")
        cloud.call(executions.abandon_cycle, StepCall(execution=f"e{day}", error="out of budget"))
        assert cloud.tick().startswith("Today's budget")
    desk.configure(budget={})
    cloud.tick()

    assert cloud.run_started("last").outcome == "promoted"
    assert len(set(cloud.started)) == 1


def start_candidate(cloud, desk, promotion="canary"):
    desk.configure(promotion=promotion, canary={"sessions": 40, "margin": 0.3})
    cloud.log(40)
    cloud.tick()
    result = cloud.run_started()
    assert (result.version_after, result.candidate_version) == (1, 2)
    assert cloud.cycles[result.cycle_id].outcome == result.outcome
    return result


def releases(cloud):
    return [message.version for topic, message in cloud.sent if topic == "prompt-released"]


def test_the_scheduler_promotes_a_canary_and_starts_no_cycle_meanwhile(cloud, desk, judge, monkeypatch):
    cycle_id = start_candidate(cloud, desk).cycle_id
    cloud.later = timedelta(hours=25)
    cloud.log_both_arms(39)
    monkeypatch.setenv("BURNISH_STEP_SECONDS", "0")
    assert cloud.tick() == "Version 2 is in a canary."
    assert [topic for topic, _ in cloud.sent].count("measure-due") == 2, "the look went on in a second call"
    assert cloud.workflow("by hand").reasons == ["Version 2 is in a canary."]
    assert (releases(cloud), len(cloud.started)) == ([], 1)

    cloud.log_both_arms(1)
    cloud.tick()
    assert "being measured" in cloud.tick()
    row = cloud.cycles[cycle_id]
    assert (row.outcome, row.version_after, row.quality_live, releases(cloud)) == ("promoted", 2, 1, [2])
    assert as_json("status")["cycles"][0]["outcome"] == "promoted"
    assert sorted(cloud.judged) == sorted(session.session_id for session in cloud.logged)


def test_the_scheduler_rolls_a_canary_back_and_the_next_cycle_does_not_propose_it(cloud, desk, judge):
    cycle_id = start_candidate(cloud, desk).cycle_id
    cloud.log_both_arms(20, good=False)
    cloud.tick()
    assert (cloud.cycles[cycle_id].outcome, cloud.cycles[cycle_id].version_after) == ("rolled_back", 1)
    assert releases(cloud) == []
    in_canary = cloud.logged[-1].user_id
    assert erase_user(Project.open(cloud.config), in_canary).sessions == 1, "erasure finds its verdict"

    cloud.log(40)
    cloud.later = timedelta(hours=25)
    cloud.tick()
    cloud.run_started("e2")
    texts = [version["text"] for version in as_json("prompt", "versions")["versions"]]
    assert len(texts) == len(set(texts))


@pytest.mark.parametrize("cause", ["outage", "daily cap"])
def test_with_no_judge_a_canary_is_rolled_back_on_errors_and_never_promoted(cloud, desk, world, cause):
    cycle_id = start_candidate(cloud, desk).cycle_id
    desk.configure(judge_model_id=None, budget={"max_model_calls_per_day": 1} if cause == "daily cap" else {})
    world.down_when = "" if cause == "outage" else None
    cloud.log_both_arms(45)
    for _ in range(2):
        cloud.tick()
    assert as_json("status")["canary"]["version"] == 2

    cloud.log_both_arms(20, errors=1)
    cloud.tick()
    assert "had errors" in cloud.cycles[cycle_id].reason


@pytest.mark.parametrize(("verb", "outcome"), [("approve", "promoted"), ("reject", "rejected")])
def test_a_persons_decision_reaches_the_cycles_row_and_the_subscribers(cloud, desk, verb, outcome):
    cycle_id = start_candidate(cloud, desk, "approve").cycle_id
    cloud.log(40)
    cloud.later = timedelta(days=30)
    assert "awaits" in cloud.tick()
    cloud.later = timedelta()
    as_json("prompt", verb, "--reason", "Ann said so.")
    for _ in range(2):
        cloud.tick()

    assert (cloud.cycles[cycle_id].outcome, releases(cloud)) == (outcome, [2] if verb == "approve" else [])
    assert "Ann" not in cloud.cycles[cycle_id].reason


def test_a_pause_starts_nothing_and_holds_the_candidate_of_a_cycle_under_way(cloud):
    cloud.log(40)
    as_json("pause")
    assert cloud.tick().startswith("Paused")
    as_json("resume")
    cloud.tick()
    as_json("pause")
    assert cloud.run_started().outcome == "awaiting_approval"
    assert (as_json("prompt", "show")["version"], releases(cloud)) == (1, [])


def test_a_step_out_of_turn_is_refused(cloud):
    cloud.log(40)
    cloud.tick()
    cycle_id = cloud.run_started(until=steps.gate)
    with pytest.raises(ConflictError, match="gate"):
        cloud.call(steps.release, StepCall(execution="e1", cycle_id=cycle_id))
    assert as_json("prompt", "show")["version"] == 1


def test_started_by_hand(cloud, desk, judge):
    empty = cloud.workflow("e1")
    assert (empty.outcome, empty.reasons) == ("insufficient", ["There are no sessions to judge."])
    cloud.log(40)
    before = desk.state()
    looked = cloud.workflow("e2", {"eval_only": True, "traffic_count": 5})

    assert looked.reasons == ["5 of 5 sessions were scored."]
    assert (desk.state(), cloud.started) == (before, [])
    with pytest.raises(InputError, match="did you mean 'traffic_count'"):
        cloud.workflow("e3", {"trafic_count": 5})
    assert cloud.tick().startswith("Started"), "a look neither uses up sessions nor starts the cooldown"
    assert len(cloud.judged) == 40


def test_a_claim_holds_until_its_holder_fails_or_its_time_is_up(cloud):
    store = Deployment(cloud.config).store
    with pytest.raises(KeyError), claims.claimed(store, "claim", 60):
        raise KeyError
    with claims.claimed(store, "claim", 60):
        with pytest.raises(claims.BusyError), claims.claimed(store, "claim", 60):
            pass
        cloud.later = timedelta(seconds=61)
        with claims.claimed(store, "claim", 60):
            pass


def pushed(data):
    return json.dumps({"message": {"data": base64.b64encode(data).decode()}})


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("", "Malformed"),
        ('{"message": {}}', "message.data"),
        (pushed(b"\xff secret"), "Malformed message"),
        (pushed(b'{"cycle_id": "../prompts/secret"}'), "cycle_id"),
        (pushed(b'{"cycle_id": "c", "format": 3}'), "newer"),
        (pushed(b"[" * 20_000), "Malformed message"),
        (pushed(b'{"cycle_id": "c"}'), "no batch"),
        (pushed(b"secret" * 20_000), "Oversized"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_message_is_logged_without_its_text_and_refused(cloud, monkeypatch, capsys, body, cause):
    monkeypatch.setattr(log, "handlers", [])
    response = Dispatcher(cloud.config).serve("judge", HttpRequest.from_values("/judge-batch", data=body))

    line = json.loads(capsys.readouterr().out)
    assert (response.status_code, line["severity"]) == (400, "ERROR")
    assert cause in line["message"]
    assert "secret" not in line["message"]


def test_the_tick_imports_neither_adk_nor_vertex_ai():
    heavy = ("google.adk", "google.genai", "google.cloud.aiplatform", "agentplatform", "sklearn")
    program = (
        "import sys, burnish.cloud.unattended.entry, burnish.cloud.unattended.tick\n"
        "import burnish.cloud.gcs, burnish.cloud.bigquery\n"
        f"print([name for name in {heavy} if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
