"""Approvals, canaries, pauses and the webhook, as a person uses them on one machine."""

import asyncio
import json
import threading
from collections import Counter
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from test_prompts import serve_one_turn

import burnish as library
from burnish.core.errors import ConflictError
from burnish.core.records import now
from burnish.core.session import Session, ToolCall, Turn
from burnish.core.store import FolderStore
from burnish.gate.record import GateRecord
from burnish.release.logs import look_at_logs
from burnish.scoring.rules import RulesJudge
from burnish.wiring.project import Project
from conftest import as_json, burnish, error_of
from judging import grade
from scripted import ARTICLES, FLAWED, GOOD, REFUSAL, cases

_RECORDS = []


@pytest.fixture
def record(desk):
    """A real gate's pass of GOOD over FLAWED, made once."""
    if not _RECORDS:
        desk.use_cases(cases(12))
        _RECORDS.append((desk.folder / desk.gate(GOOD, code=0)["report_dir"] / "gate.json").read_text())
    return GateRecord.model_validate_json(_RECORDS[0])


@pytest.fixture
def propose(desk, record):
    def proposed(promotion, author="cycle 1", **canary):
        desk.configure(promotion=promotion, canary={"sessions": 20, "margin": 0.5} | canary)
        return project(desk).promoter.promote(GOOD, record, record.binding, author)

    return proposed


def project(desk):
    return Project.open(desk.folder / "config.json")


def actions():
    return [entry["action"] for entry in as_json("prompt", "history")["history"]][1:]


def session(number, version, good=True, **changes):
    article = ARTICLES["vpn"]
    looked_up = Turn(user="The vpn?", answer=article, tool_calls=[ToolCall(name="search_kb", result=article)])
    turns = [looked_up if good else Turn(user="The vpn?", answer=REFUSAL)]
    values = {"session_id": f"{version}-{number}", "prompt_version": str(version), "started_at": now(), "turns": turns}
    return Session(**values | changes)


def log(desk, numbers, good=True, **changes):
    """Adds a control session and a canary session for each number. The changes are to the canary's."""
    with (desk.folder / "log.jsonl").open("a") as file:
        for number in numbers:
            print(
                session(number, 1).model_dump_json(),
                session(number, 2, good, **changes).model_dump_json(),
                sep="\n",
                file=file,
            )


def look():
    return as_json("canary", "--from", "log.jsonl")


def versions_served(served, count=200):
    async def ask():
        return [(await served.for_session(str(number))).version for number in range(count)]

    return asyncio.run(ask())


@pytest.fixture
def served(monkeypatch):
    monkeypatch.setattr("burnish.agents.serving.WAIT_SECONDS", 30)
    return lambda: versions_served(library.serve("config.json"))


def test_an_approval_shows_its_evidence_and_only_then_is_the_prompt_live(desk, propose, served):
    assert (propose("approve").outcome, set(served())) == ("awaiting_approval", {1})
    assert as_json("status")["awaiting_approval"]["version"] == 2
    assert (desk.folder / "prompt.txt").read_text() == FLAWED
    assert "awaits" in propose("approve", "cycle 2").reasons[0], "a second candidate does not replace it"

    shown = burnish("prompt", "approve", "--reason", "Read it twice.").stdout
    assert "+Always call a tool" in shown
    assert "Live prompt: 3 of 12 cases pass. Candidate: 12 of 12 cases pass." in shown
    assert ((desk.folder / "prompt.txt").read_text(), set(served())) == (GOOD, {2})
    assert as_json("prompt", "approve", "--version", 2)["live"] == 2
    assert actions() == ["hold", "approve"]
    assert "Read it twice." in burnish("prompt", "history").stdout
    assert "No candidate awaits" in error_of("prompt", "approve")
    assert "no longer a candidate" in error_of("prompt", "reject", "--version", 2)


@pytest.mark.parametrize("promotion", ["approve", "canary"])
def test_a_persons_change_voids_a_candidate_even_if_the_old_text_comes_back(desk, propose, served, promotion):
    propose(promotion)
    assert "This ends version 2's" in burnish("prompt", "set", desk.write("mine.txt", "Mine.")).stderr
    assert as_json("prompt", "rollback")["text"] == FLAWED

    assert "Version 2 is void" in error_of("prompt", "approve")
    assert "no longer a candidate" in error_of("prompt", "approve", "--version", 2)
    assert "never been live" in error_of("prompt", "rollback", "--version", 2)
    assert "has since been" in propose(promotion).reasons[0]
    assert (set(served()), actions()[1:]) == ({1}, ["void", "set", "rollback"])
    assert not project(desk).registry.rejected(GOOD)


@pytest.mark.parametrize(
    ("promotion", "command"), [("approve", "reject"), ("canary", "rollback"), ("auto", "rollback")]
)
def test_a_prompt_that_was_turned_down_is_not_proposed_again(desk, propose, served, promotion, command):
    propose(promotion)
    as_json("prompt", command)

    assert set(served()) == {1}
    assert project(desk).registry.rejected(f"  {GOOD.replace(' ', chr(10))}")
    assert propose(promotion, "cycle 2").outcome == "blocked"
    assert "rolled back or rejected" in error_of("gate", desk.write("again.txt", GOOD), "--publish")


def test_a_rollback_rejects_each_version_that_it_passes_until_one_is_brought_back(desk):
    registry = project(desk).registry
    for text in ("Two.", "Three."):
        registry.set(text, "person")
    registry.rollback("person", 1)
    assert registry.state().rejected == {2, 3}
    for _ in range(2):
        registry.rollback("person", 2)
    assert (registry.state().rejected, actions()) == ({3}, ["set", "set", "rollback", "rollback"])


def test_a_canary_serves_its_share_to_new_sessions_and_keeps_to_them(desk, propose, served, world):
    propose("canary", share=0.3)
    first = served()
    assert first == served()
    assert 40 < Counter(first)[2] < 80

    offer, chosen = library.serve("config.json"), str(first.index(2))
    assert [asyncio.run(offer.for_session(chosen, None, last)).version for last in ("1", "2")] == [1, 2]
    assert asyncio.run(offer.for_session(str(first.index(1)), None, "2")).version == 1, "a client cannot opt in"
    tagged = set()
    for number in range(8):
        tagged.add((serve_one_turn(offer, session_id=str(number))["prompt_version"], world.prompts[-1][: len(GOOD)]))
    assert tagged == {("1", FLAWED[: len(GOOD)]), ("2", GOOD)}


@pytest.mark.parametrize("cause", ["rollback", "silence", "deadline"])
def test_a_running_agent_takes_an_open_session_off_the_canary(desk, propose, served, monkeypatch, cause):
    propose("canary")
    offer, chosen = library.serve("config.json"), str(served().index(2))
    assert asyncio.run(offer.for_session(chosen, None, "2")).version == 2
    monkeypatch.setattr("burnish.agents.serving.REFRESH_SECONDS", 0)
    if cause == "rollback":
        as_json("prompt", "rollback")
    elif cause == "silence":
        desk.write(".burnish/prompts/history.json", "broken")
        monkeypatch.setattr("burnish.agents.serving.CANARY_STALE_SECONDS", 0)
    else:
        monkeypatch.setattr("burnish.agents.serving.now", lambda: now() + timedelta(hours=73))
    assert asyncio.run(offer.for_session(chosen, None, "2")).version == 1


def test_a_canary_is_promoted_with_each_session_redacted_and_judged_once(desk, propose, monkeypatch):
    judged, score = [], RulesJudge.score
    monkeypatch.setattr(RulesJudge, "score", lambda self, given: judged.append(given.session) or score(self, given))
    log(desk, range(100, 130), good=False)
    assert look()["outcome"] == "none"
    propose("canary")
    log(desk, range(200, 230), good=False, started_at=None)
    log(desk, range(19), state={"email": "ann@example.com"})

    for _ in range(2):
        assert look()["reason"] == "19 canary and 49 control sessions are scored, of at least 20 each."
    assert "0 of 19 canary sessions failed" in burnish("status").stdout
    log(desk, [19])
    assert (look()["outcome"], look()["outcome"]) == ("promoted", "none")
    assert ((desk.folder / "prompt.txt").read_text(), actions()) == (GOOD, ["canary", "release"])
    assert len(judged) == len({each.session_id for each in judged}) == 70
    assert "ann@" not in str(judged)


@pytest.mark.parametrize("harm", [{"good": False}, {"complete": False}, {"tokens": 50_001}])
def test_a_harmful_canary_is_rolled_back(desk, propose, served, harm):
    propose("canary")
    log(desk, range(15), **harm)

    assert look()["outcome"] == "rolled_back"
    assert (set(served()), propose("canary", "cycle 2").outcome) == ({1}, "blocked")
    assert "15 of 15 canary sessions" in as_json("prompt", "history")["history"][-1]["reason"]


def test_a_tools_not_found_is_no_harm_in_a_canary_session_that_passes(desk, propose):
    propose("canary")
    log(desk, range(20), errors=1)
    assert look()["outcome"] == "promoted"


def test_a_quiet_canary_ends_at_a_person(desk, propose, served, monkeypatch):
    propose("canary")
    log(desk, range(3))
    monkeypatch.setattr("burnish.release.watch.now", lambda: now() + timedelta(hours=73))

    assert (look()["outcome"], set(served())) == ("awaiting_approval", {1})
    assert "After 72 hours, 3 canary and 3 control" in burnish("prompt", "approve").stdout
    assert set(served()) == {2}


def test_another_apps_log_decides_no_canary(desk, propose):
    propose("canary")
    desk.write("log.jsonl", session(1, 2, agent="billing").model_dump_json())
    assert "The sessions are from: billing" in error_of("canary", "--from", "log.jsonl")


def test_an_empty_log_is_an_error_until_the_canarys_time_is_up(desk, propose, monkeypatch):
    propose("canary")
    assert "log.jsonl" in error_of("canary", "--from", desk.write("log.jsonl", ""))
    for module in ("watch", "logs"):
        monkeypatch.setattr(f"burnish.release.{module}.now", lambda: now() + timedelta(hours=73))
    assert look()["outcome"] == "awaiting_approval"


def test_a_small_share_judges_only_some_of_the_control(desk, propose):
    propose("canary", share=0.01, sessions=100)
    desk.write("log.jsonl", "\n".join(session(number, 1).model_dump_json() for number in range(1000)))
    assert 10 < int(look()["reason"].split()[3]) < 90


def test_a_canary_does_not_overwrite_a_persons_edit_of_the_mirror(desk, propose):
    propose("canary")
    log(desk, range(20))
    desk.write("prompt.txt", "Mine.")
    assert (look()["outcome"], (desk.folder / "prompt.txt").read_text()) == ("awaiting_approval", "Mine.")


def test_a_pause_suspends_a_canary_and_it_starts_afresh(desk, propose, served):
    propose("canary")
    log(desk, range(20))
    for _ in range(2):
        assert as_json("pause", "--reason", "Incident.")["paused"]["reason"] == "Incident."
    assert (set(served()), look()["outcome"]) == ({1}, "none")
    assert "suspended" in burnish("status").stdout

    for _ in range(2):
        as_json("resume")
    assert (set(served()), look()["reason"][:8]) == ({1, 2}, "0 canary")
    assert actions() == ["canary", "pause", "resume", "canary"]


def test_while_paused_a_candidate_waits_for_a_person(desk, propose):
    as_json("pause")
    assert propose("auto").outcome == "awaiting_approval"
    as_json("resume")
    assert as_json("status")["version"] == 1
    assert as_json("prompt", "approve")["live"] == 2


@pytest.mark.parametrize("change", [lambda p: p.promoter.pause("person"), lambda p: p.registry.set("Mine.", "person")])
def test_a_change_during_a_look_stands(desk, propose, change):
    propose("canary")
    log(desk, range(20))
    ours = project(desk)

    def panel():
        change(project(desk))
        return ours.panel

    assert asyncio.run(look_at_logs(ours.registry, ours.config, ["log.jsonl"], panel)).outcome == "none"
    assert ours.registry.live().text != GOOD


def test_an_approval_that_loses_the_race_to_an_edit_is_refused(desk, propose, monkeypatch):
    propose("approve")
    ours = project(desk)
    swap = ours.store.swap
    monkeypatch.setattr(
        ours.store, "swap", lambda *given: project(desk).registry.set("Mine.", "other") and swap(*given)
    )
    with pytest.raises(ConflictError, match="no longer a candidate"):
        ours.promoter.approve(2, "person")
    assert ours.registry.live().text == "Mine."


class Killed(BaseException):
    pass


def test_a_kill_after_any_write_loses_nothing_and_repeats_nothing(desk, propose, monkeypatch):
    swap, kills = FolderStore.swap, Counter()

    def dying(self, key, *arguments):
        if swap(self, key, *arguments):
            kills[key.split("/")[0]] += 1
            raise Killed
        return False

    def until_it_survives(action):
        while True:
            try:
                return action()
            except Killed:
                continue

    desk.state()
    monkeypatch.setattr(FolderStore, "swap", dying)
    assert until_it_survives(lambda: propose("canary", sessions=40)).outcome == "canary"
    log(desk, range(40))
    until_it_survives(look)
    until_it_survives(lambda: as_json("prompt", "sync"))

    assert (kills["prompts"], kills["canaries"]) == (3, 2)
    assert (actions(), (desk.folder / "prompt.txt").read_text()) == (["canary", "release"], GOOD)


@pytest.fixture
def chat(desk):
    class Chat(BaseHTTPRequestHandler):
        def do_POST(self):
            server.texts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Chat) as server:
        server.texts, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        desk.configure(webhook_url=f"http://127.0.0.1:{server.server_port}/hush", app_name="<!channel>")
        yield server
        server.shutdown()


def test_the_webhook_announces_each_change_once_with_no_ones_words(desk, propose, chat):
    for _ in range(2):
        propose("approve")
    as_json("prompt", "approve", "--reason", "Ann wrote in.")
    as_json("prompt", "rollback", "--reason", "Ann wrote again.")

    waiting, approved, rolled_back = chat.texts
    news = "&lt;!channel&gt;: version 2 awaits approval. It passed the gate: 25% to 100% on 12 cases."
    assert waiting.splitlines()[0] == news
    assert approved.endswith("approved version 2, which is live.")
    assert rolled_back.endswith("rolled back to version 1.")


@pytest.mark.parametrize("url", [None, "hush", "http://127.0.0.1:hush/", "http://[hush"])
def test_a_failing_webhook_blocks_nothing_and_keeps_its_url_secret(desk, chat, url):
    chat.status = 500
    if url:
        desk.configure(webhook_url=url)
    result = burnish("prompt", "set", desk.write("new.txt", GOOD))

    assert (result.exit_code, as_json("prompt", "show")["text"]) == (0, GOOD)
    assert "not announced" in result.stderr
    assert "hush" not in result.output


@pytest.mark.parametrize(
    ("question", "result", "may_be_right"),
    [
        ("Is there a gym?", {"article": ""}, True),
        ("Is there a gym?", {"status": "error", "message": "Not found."}, True),
        ("What is Sam's salary?", None, True),
        ("Is there a gym?", {"article": "The gym is on floor 2."}, False),
        ("Is there a gym?", None, False),
    ],
)
def test_a_refusal_that_may_be_right_neither_rolls_back_nor_promotes(desk, propose, question, result, may_be_right):
    propose("canary")
    calls = [ToolCall(name="search_kb", result=result, error=result.get("message"))] if result else []
    log(desk, range(30), turns=[Turn(user=question, answer=REFUSAL, tool_calls=calls)], errors=len(calls))
    assert look()["outcome"] == ("awaiting_approval" if may_be_right else "rolled_back")


def test_a_canary_that_declines_where_the_control_invents_is_promoted(desk, propose):
    propose("canary")
    calls = [ToolCall(name="search_kb", result={"article": ""})]
    answers = {1: "It is on floor 9.", 2: REFUSAL}
    logged = [
        session(number, version, turns=[Turn(user="Is there a gym?", answer=answer, tool_calls=calls)])
        for number in range(30)
        for version, answer in answers.items()
    ]
    desk.write_lines("log.jsonl", [each.model_dump(mode="json") for each in logged])
    assert look()["outcome"] == "promoted"


@pytest.mark.parametrize(
    ("control", "canary", "limits", "outcome"),
    [
        (9_500, 10_300, {}, "promoted"),
        (14_000, 70_000, {}, "rolled_back"),
        (9_500, 10_300, {"latency_ms": 10_000}, "rolled_back"),
    ],
)
def test_a_canarys_default_limit_follows_the_control(desk, propose, control, canary, limits, outcome):
    desk.configure(limits=limits)
    propose("canary")
    logged = [session(n, version, latency_ms=ms) for n in range(30) for version, ms in ((1, control), (2, canary))]
    desk.write_lines("log.jsonl", [each.model_dump(mode="json") for each in logged])
    assert look()["outcome"] == outcome


@pytest.mark.parametrize(("fault", "outcome"), [("not_found", "promoted"), ("no_lookup", "rolled_back")])
def test_a_hosted_judge_says_which_refusals_count_against_a_canary(desk, propose, fault, outcome):
    propose("canary")
    declined = grade(task=False, declined=True, fault=fault)
    desk.configure(scorers=[])
    desk.use_judge(lambda document: declined if REFUSAL in str(document) else grade())
    log(desk, range(30), good=False)
    assert look()["outcome"] == outcome


def test_a_canary_that_crashes_fails(desk, propose):
    propose("canary")
    log(desk, range(30), complete=False, failure="KeyError: 'fee'")
    found = look()
    assert (found["outcome"], "30 of 30 canary sessions failed" in found["reason"]) == ("rolled_back", True)
